"""`kaiten.distributions`, with Tensors in and out."""

from .._paths import alias as _alias
from .._paths import missing as _missing
from . import constraints, transforms, utils
from ._built_in import DISTRIBUTIONS as _DISTRIBUTIONS
from ._composed import Independent, MixtureSameFamily, TransformedDistribution
from .distribution import Distribution
from .kl import kl_divergence, register_kl

__all__ = ["Distribution", "Independent", "MixtureSameFamily", "TransformedDistribution"]
__all__.extend(_DISTRIBUTIONS.keys())
__all__ += transforms.__all__
__all__ += ["constraints", "kl_divergence", "register_kl", "transforms", "utils"]
__getattr__ = _missing(__name__)
globals().update(_DISTRIBUTIONS | {name: getattr(transforms, name) for name in transforms.__all__})

_PATHS = """bernoulli beta binomial categorical dirichlet exponential gamma independent laplace log_normal
    mixture_same_family multinomial multivariate_normal normal one_hot_categorical poisson studentT
    transformed_distribution uniform cauchy geometric gumbel half_cauchy half_normal relaxed_bernoulli
    relaxed_categorical"""
_alias(" ".join(f"distributions.{path}" for path in _PATHS.split()), __name__)
