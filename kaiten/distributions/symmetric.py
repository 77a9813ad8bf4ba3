"""The distributions of `loc + scale * z`, where `z` is symmetric about 0."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .. import random
from ..core.array import asarray
from ..functions import densities
from ..functions.densities import LOG_2, special
from ..support.types import ArrayLike, Value
from . import constraints
from .base import Distribution, of_a_chance, of_a_value

# ruff: noqa: RUF012


class _Located(Distribution):
    """Of a standard draw that is scaled, and then moved so that its mode is at `loc`."""

    arg_constraints = dict(loc=constraints.real, scale=constraints.positive)
    support, has_rsample = constraints.real, True
    loc: Value
    scale: Value

    def __init__(self, loc: ArrayLike, scale: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, loc=loc, scale=scale)

    @property
    def mode(self) -> Value:
        return self.loc

    def _standard(self, value: Value) -> Value:
        return (value - self.loc) / self.scale


class _Symmetric(_Located):
    @property
    def mean(self) -> Value:
        return self.loc


class Normal(_Symmetric):
    """With the mean `loc` and the standard deviation `scale`. `cdf` and `icdf` need SciPy."""

    @property
    def variance(self) -> Value:
        return self.scale**2

    @property
    def stddev(self) -> Value:
        return self.scale

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return self.loc + self.scale * random.standard_normal(self._extended_shape(sample_shape), self._dtype)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.normal(self._standard(value)) - np.log(self.scale)

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return special("ndtr")(self._standard(value))

    @of_a_chance
    def icdf(self, value: Value) -> Value:
        return self.loc + self.scale * special("ndtri")(value)

    def entropy(self) -> Value:
        return densities.NORMAL_ENTROPY + np.log(self.scale)


class Laplace(_Symmetric):
    """With a density that falls as `exp(-|x - loc| / scale)`."""

    @property
    def variance(self) -> Value:
        return 2 * self.scale**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return self.loc + self.scale * random.laplace(0, 1, self._extended_shape(sample_shape), self._dtype)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.laplace(self._standard(value)) - np.log(self.scale)

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return np.exp(densities.laplace_logcdf(self._standard(value)))

    @of_a_chance
    def icdf(self, value: Value) -> Value:
        return self.loc + self.scale * densities.laplace_quantile(value)

    def entropy(self) -> Value:
        return 1 + LOG_2 + np.log(self.scale)


class Cauchy(_Located):
    """With a density that falls as `1 / (1 + ((x - loc) / scale) ** 2)`, too slowly for it to have a mean."""

    @property
    def mean(self) -> Value:
        return asarray(np.full(self.batch_shape, np.nan, self._dtype))

    @property
    def variance(self) -> Value:
        return asarray(np.full(self.batch_shape, np.inf, self._dtype))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return self.icdf(random.random(self._extended_shape(sample_shape), self._dtype))

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return -densities.log1p_square(self._standard(value)) - np.log(math.pi * self.scale)

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return np.arctan(self._standard(value)) / math.pi + 0.5

    @of_a_chance
    def icdf(self, value: Value) -> Value:
        return self.loc + self.scale * np.tan(math.pi * (value - 0.5))

    def entropy(self) -> Value:
        return np.log(4 * math.pi * self.scale)


class StudentT(_Symmetric):
    """With `df` degrees of freedom. It needs SciPy, except to draw."""

    arg_constraints = dict(df=constraints.positive, **_Symmetric.arg_constraints)
    df: Value

    def __init__(
        self, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, validate_args: bool | None = None
    ) -> None:
        self._hold(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Value:
        return np.where(self.df > 1, self.loc, np.nan)

    @property
    def variance(self) -> Value:
        finite = self.scale**2 * (1 + 2 / np.where(self.df > 2, self.df - 2, 1))
        return np.where(self.df > 1, np.where(self.df > 2, finite, np.inf), np.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return self.loc + self.scale * random.standard_t(self.df, self._extended_shape(sample_shape))

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.student(self._standard(value), self.df) - np.log(self.scale)

    def entropy(self) -> Value:
        return densities.student_entropy(self.df).astype(self.df.dtype) + np.log(self.scale)
