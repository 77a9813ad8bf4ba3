"""The continuous distributions of a number that has a bound."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import random
from ..core.array import asarray
from ..functions import densities
from ..functions.densities import refuse, special
from ..support.types import ArrayLike, Value
from . import constraints
from .base import Distribution, inside, of_a_chance, of_a_value
from .symmetric import Normal
from .vectors import mode_on_simplex

# ruff: noqa: RUF012


class Uniform(Distribution):
    """On [low, high)."""

    arg_constraints = dict(low=constraints.real, high=constraints.real)
    has_rsample = True
    low: Value
    high: Value

    def __init__(self, low: ArrayLike, high: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, low=low, high=high)
        if self._validate_args:
            refuse(self.low >= self.high, "Uniform: low must be less than high", self.low)

    @property
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Value:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Value:
        return np.nan * self.high

    @property
    def variance(self) -> Value:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return self.icdf(random.random(self._extended_shape(sample_shape), self._dtype))

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return np.where((self.low <= value) & (value < self.high), -self.entropy(), -np.inf)

    @of_a_value
    def cdf(self, value: Value) -> Value:
        share = (value - self.low) / (self.high - self.low)
        return np.where(share < 0, 0, np.where(share > 1, 1, share))

    @of_a_chance
    def icdf(self, value: Value) -> Value:
        return self.low + (self.high - self.low) * value

    def entropy(self) -> Value:
        return np.log(self.high - self.low)


class Exponential(Distribution):
    """Of waiting times, with the mean `1 / rate`."""

    arg_constraints = dict(rate=constraints.positive)
    support, has_rsample = constraints.nonnegative, True
    rate: Value

    def __init__(self, rate: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, rate=rate)

    @property
    def mean(self) -> Value:
        return 1 / self.rate

    @property
    def mode(self) -> Value:
        return asarray(np.zeros(self.batch_shape, self._dtype))

    @property
    def variance(self) -> Value:
        return self.rate**-2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return random.exponential(1, self._extended_shape(sample_shape), self._dtype) / self.rate

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return np.log(self.rate) - self.rate * value

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return -np.expm1(-self.rate * value)

    @of_a_chance
    def icdf(self, value: Value) -> Value:
        return -np.log1p(-value) / self.rate

    def entropy(self) -> Value:
        return 1 - np.log(self.rate)


class LogNormal(Distribution):
    """Of the exponential of `Normal(loc, scale)`. `cdf` and `icdf` need SciPy."""

    arg_constraints = Normal.arg_constraints
    support, has_rsample = constraints.positive, True
    loc: Value
    scale: Value

    def __init__(self, loc: ArrayLike, scale: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, loc=loc, scale=scale)

    @property
    def base_dist(self) -> Normal:
        return Normal(self.loc, self.scale, validate_args=False)

    @property
    def mean(self) -> Value:
        return np.exp(self.loc + self.scale**2 / 2)

    @property
    def mode(self) -> Value:
        return np.exp(self.loc - self.scale**2)

    @property
    def variance(self) -> Value:
        return np.expm1(self.scale**2) * self.mean**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return inside(np.exp(self.base_dist.rsample(sample_shape)))

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        log = np.log(value)
        return self.base_dist.log_prob(log) - log

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return self.base_dist.cdf(np.log(value))

    @of_a_chance
    def icdf(self, value: Value) -> Value:
        return np.exp(self.base_dist.icdf(value))

    def entropy(self) -> Value:
        return self.base_dist.entropy() + self.loc


class Gamma(Distribution):
    """With a density that goes as `x ** (concentration - 1) * exp(-rate * x)`. It needs SciPy, except to draw."""

    arg_constraints = dict(concentration=constraints.positive, rate=constraints.positive)
    support, has_rsample = constraints.nonnegative, True
    concentration: Value
    rate: Value

    def __init__(self, concentration: ArrayLike, rate: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Value:
        return self.concentration / self.rate

    @property
    def mode(self) -> Value:
        return np.where(self.concentration < 1, 0, (self.concentration - 1) / self.rate)

    @property
    def variance(self) -> Value:
        return self.concentration / self.rate**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return inside(random.gamma(self.concentration, size=self._extended_shape(sample_shape)) / self.rate)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.gamma(value, self.concentration, self.rate)

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return special("gammainc")(self.concentration, self.rate * value)

    def entropy(self) -> Value:
        return densities.gamma_entropy(self.concentration) - np.log(self.rate)


class Beta(Distribution):
    """With a density that goes as `x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)`. It needs SciPy, except
    to draw."""

    arg_constraints = dict(concentration1=constraints.positive, concentration0=constraints.positive)
    support, has_rsample = constraints.unit_interval, True
    concentration1: Value
    concentration0: Value

    def __init__(self, concentration1: ArrayLike, concentration0: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, concentration1=concentration1, concentration0=concentration0)

    @property
    def _alpha(self) -> Value:
        return np.stack([self.concentration1, self.concentration0], -1)

    @property
    def mean(self) -> Value:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def mode(self) -> Value:
        return mode_on_simplex(self._alpha)[..., 0]

    @property
    def variance(self) -> Value:
        return densities.dirichlet_variance(self._alpha)[..., 0]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return inside(random.beta(self.concentration1, self.concentration0, self._extended_shape(sample_shape)), 1)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.beta(value, self.concentration1, self.concentration0)

    def entropy(self) -> Value:
        return densities.beta_entropy(self.concentration1, self.concentration0)
