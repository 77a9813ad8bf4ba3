"""Probability distributions, as PyTorch has them.

>>> from kaiten.distributions import Normal, kl_divergence
>>> mean = kt.array([0.0, 2.0], requires_grad=True)
>>> kl_divergence(Normal(mean, 1), Normal(0, 1)).sum().backward()
>>> mean.grad
array([0., 2.])
"""

from . import constraints
from .base import Distribution, Independent
from .continuous import Beta, Dirichlet, Gamma, MultivariateNormal, Normal, Uniform
from .discrete import Bernoulli, Categorical
from .divergences import kl_divergence, register_kl

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Dirichlet",
    "Distribution",
    "Gamma",
    "Independent",
    "MultivariateNormal",
    "Normal",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
]
