"""The distributions of an extreme, and of the size of a symmetric draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from .. import random
from ..core.array import asarray
from ..support.types import ArrayLike, Value
from . import constraints
from .base import Distribution, of_a_chance, of_a_value
from .symmetric import Cauchy, Normal, _Located

# ruff: noqa: RUF012


class Gumbel(_Located):
    """Of the largest of many draws. Its cdf is `exp(-exp(-(x - loc) / scale))`."""

    @property
    def mean(self) -> Value:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Value:
        return (math.pi * self.scale) ** 2 / 6

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return self.loc + self.scale * random.gumbel(0, 1, self._extended_shape(sample_shape), self._dtype)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        below = -self._standard(value)
        return below - np.exp(below) - np.log(self.scale)

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return np.exp(-np.exp(-self._standard(value)))

    @of_a_chance
    def icdf(self, value: Value) -> Value:
        return self.loc - self.scale * np.log(-np.log(value))

    def entropy(self) -> Value:
        return np.log(self.scale) + (1 + np.euler_gamma)


class _Half(Distribution):
    arg_constraints = dict(scale=constraints.positive)
    support, has_rsample = constraints.nonnegative, True
    scale: Value
    _whole: ClassVar[Any]

    def __init__(self, scale: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, scale=scale)

    @property
    def base_dist(self) -> Any:
        return self._whole(0, self.scale, validate_args=False)

    @property
    def mode(self) -> Value:
        return asarray(np.zeros(self.batch_shape, self._dtype))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return abs(self.base_dist.rsample(sample_shape))

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return np.where(value >= 0, self.base_dist.log_prob(value) + math.log(2), -np.inf)

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return np.where(value >= 0, 2 * self.base_dist.cdf(value) - 1, 0)

    @of_a_chance
    def icdf(self, value: Value) -> Value:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Value:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Half):
    """Of the size of `Normal(0, scale)`. `cdf` and `icdf` need SciPy."""

    _whole = Normal

    @property
    def mean(self) -> Value:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Value:
        return self.scale**2 * (1 - 2 / math.pi)


class HalfCauchy(_Half):
    """Of the size of `Cauchy(0, scale)`."""

    _whole = Cauchy

    @property
    def mean(self) -> Value:
        return asarray(np.full(self.batch_shape, np.inf, self._dtype))

    @property
    def variance(self) -> Value:
        return self.mean
