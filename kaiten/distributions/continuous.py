"""The continuous distributions. Their densities are those of `kaiten.scipy.stats`, from `functions/densities.py`."""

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
from .base import Distribution, derived, of_a_value, spread


def _inside(x: Value, most: float = np.inf) -> Value:
    """A draw that has rounded to an end of its support is moved just inside, where its density is finite."""
    kind = np.finfo(x.dtype)
    return np.clip(x, kind.tiny, most * (1 - kind.epsneg))


class Normal(Distribution):
    """With the mean `loc` and the standard deviation `scale`. `cdf` and `icdf` need SciPy."""

    arg_constraints = dict(loc=constraints.real, scale=constraints.positive)
    support, has_rsample = constraints.real, True
    loc: Value
    scale: Value

    def __init__(self, loc: ArrayLike, scale: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, loc=loc, scale=scale)

    @property
    def mean(self) -> Value:
        return self.loc

    @property
    def mode(self) -> Value:
        return self.loc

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
        return densities.normal((value - self.loc) / self.scale) - np.log(self.scale)

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return special("ndtr")((value - self.loc) / self.scale)

    def icdf(self, value: ArrayLike) -> Value:
        q = self._as_floats(value)
        return self._in_dtype_of(q, self.loc + self.scale * special("ndtri")(q))

    def entropy(self) -> Value:
        return densities.NORMAL_ENTROPY + np.log(self.scale)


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

    def icdf(self, value: ArrayLike) -> Value:
        q = self._as_floats(value)
        return self._in_dtype_of(q, self.low + (self.high - self.low) * q)

    def entropy(self) -> Value:
        return np.log(self.high - self.low)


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
        return _inside(random.gamma(self.concentration, size=self._extended_shape(sample_shape)) / self.rate)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.gamma(value, self.concentration, self.rate)

    @of_a_value
    def cdf(self, value: Value) -> Value:
        return special("gammainc")(self.concentration, self.rate * value)

    def entropy(self) -> Value:
        return densities.gamma_entropy(self.concentration) - np.log(self.rate)


def _mode_on_simplex(alpha: Value) -> Value:
    """Where the density is infinite at every corner, PyTorch takes the first."""
    excess = np.where(alpha < 1, 0, alpha - 1)
    excess = np.where((alpha < 1).all(-1, keepdims=True), np.eye(alpha.shape[-1], dtype=alpha.dtype)[0], excess)
    total = excess.sum(-1, keepdims=True)
    return excess / np.where(total == 0, np.nan, total)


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
        return _mode_on_simplex(self._alpha)[..., 0]

    @property
    def variance(self) -> Value:
        return densities.dirichlet_variance(self._alpha)[..., 0]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        return _inside(random.beta(self.concentration1, self.concentration0, self._extended_shape(sample_shape)), 1)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.beta(value, self.concentration1, self.concentration0)

    def entropy(self) -> Value:
        return densities.beta_entropy(self.concentration1, self.concentration0)


class Dirichlet(Distribution):
    """Of chances along the last axis, with a density that goes as `prod(x ** (concentration - 1))`. It needs SciPy,
    except to draw."""

    arg_constraints = dict(concentration=constraints.independent(constraints.positive, 1))
    support, has_rsample = constraints.simplex, True
    concentration: Value

    def __init__(self, concentration: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, concentration=concentration)

    @property
    def mean(self) -> Value:
        return self.concentration / self.concentration.sum(-1, keepdims=True)

    @property
    def mode(self) -> Value:
        return _mode_on_simplex(self.concentration)

    @property
    def variance(self) -> Value:
        return densities.dirichlet_variance(self.concentration)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        drawn = random.dirichlet(self.concentration, self._extended_shape(sample_shape)[:-1], np.float64)
        return _inside(asarray(drawn, self._dtype), 1)  # rounded only once, so that a long vector still sums to 1

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.dirichlet(value, self.concentration)

    def entropy(self) -> Value:
        return densities.dirichlet_entropy(self.concentration)


class MultivariateNormal(Distribution):
    """Of vectors with the mean `loc`. Give one of the covariance, its inverse, and its Cholesky factor."""

    arg_constraints = dict(
        loc=constraints.real_vector,
        covariance_matrix=constraints.positive_definite,
        precision_matrix=constraints.positive_definite,
        scale_tril=constraints.lower_cholesky,
    )
    support, has_rsample = constraints.real_vector, True
    loc: Value

    def __init__(
        self,
        loc: ArrayLike,
        covariance_matrix: ArrayLike = None,
        precision_matrix: ArrayLike = None,
        scale_tril: ArrayLike = None,
        validate_args: bool | None = None,
    ) -> None:
        given = self._one_of(
            covariance_matrix=covariance_matrix, precision_matrix=precision_matrix, scale_tril=scale_tril
        )
        self._hold(validate_args, loc=loc, **given)
        a = asarray(*given.values(), self._dtype)  # type: ignore[call-arg]
        if scale_tril is not None:
            self._factor = a  # not broadcast, so that a matrix which the batch shares is solved for once
        elif covariance_matrix is not None:  # each triangle gets half of the gradient, as in PyTorch
            self._factor = np.linalg.cholesky((a + a.mT) / 2)
        else:  # with its rows and columns reversed, a matrix has an upper factor
            upper = np.linalg.cholesky((a + a.mT)[..., ::-1, ::-1] / 2)[..., ::-1, ::-1]
            self._factor = np.tril(np.linalg.inv(upper).mT)

    def _for_each(self, matrix: Value) -> Value:
        return spread(matrix, self.batch_shape + 2 * self.event_shape)

    @derived
    def scale_tril(self) -> Value:
        return self._for_each(self._factor)

    @derived
    def covariance_matrix(self) -> Value:
        return self._for_each(self._factor @ self._factor.mT)

    @derived
    def precision_matrix(self) -> Value:
        inverse = np.linalg.inv(np.tril(self._factor))
        return self._for_each(inverse.mT @ inverse)

    @property
    def mean(self) -> Value:
        return self.loc

    @property
    def mode(self) -> Value:
        return self.loc

    @property
    def variance(self) -> Value:
        return spread((self._factor**2).sum(-1), self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        noise: Value = random.standard_normal(self._extended_shape(sample_shape), self._dtype)
        is_shared = self._factor.ndim == 2
        return self.loc + (noise @ self._factor.T if is_shared else (self._factor @ noise[..., None])[..., 0])

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.multivariate_normal(value - self.loc, np.tril(self._factor))

    def entropy(self) -> Value:
        return spread(densities.multivariate_normal_entropy(self._factor), self.batch_shape)
