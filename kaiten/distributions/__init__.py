"""Probability distributions, as PyTorch has them.

>>> from kaiten.distributions import Normal, kl_divergence
>>> mean = kt.array([0.0, 2.0], requires_grad=True)
>>> kl_divergence(Normal(mean, 1), Normal(0, 1)).sum().backward()
>>> mean.grad
array([0., 2.])
"""

from . import constraints
from .base import Distribution, Independent
from .bounded import Beta, Exponential, Gamma, LogNormal, Uniform
from .classes import Categorical, Multinomial, OneHotCategorical
from .counts import Bernoulli, Binomial, Geometric, Poisson
from .divergences import kl_divergence, register_kl
from .relaxed import OneHotCategoricalStraightThrough, RelaxedBernoulli, RelaxedOneHotCategorical
from .symmetric import Cauchy, Laplace, Normal, StudentT
from .tails import Gumbel, HalfCauchy, HalfNormal
from .vectors import Dirichlet, MultivariateNormal

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "Laplace",
    "LogNormal",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "StudentT",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
]
