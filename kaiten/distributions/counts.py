"""The distributions of a count. A gradient reaches their parameters through `log_prob`, and not through a draw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import functions as F
from .. import random
from ..core.array import asarray
from ..core.recording import no_grad
from ..functions.densities import gammaln, log_choose, refuse, xlogy
from ..support.types import ArrayLike, Shape, Value
from . import constraints
from .base import Distribution, derived, of_a_value, spread

# ruff: noqa: RUF012


def clamped(probs: Value) -> Value:
    """As in PyTorch, a chance of 0 or 1 counts as one rounding away from that, and so has a finite logarithm."""
    least = np.finfo(probs.dtype).eps
    return np.where(probs < least, least, np.where(probs > 1 - least, 1 - least, probs))


def expectation(chances: Value, x: Value) -> Value:
    """`chances * x`, and 0 where the chance is, even if `x` is infinite."""
    return chances * np.where((chances == 0) & ~np.isfinite(x), 0, x)


def in_double(formula: Callable[..., Value], *xs: Value) -> Value:
    """For a log-chance of large counts, whose terms would cancel to nothing in float32."""
    return asarray(formula(*[asarray(x, np.float64) for x in xs]), np.result_type(*[x.dtype for x in xs]))


def every_value(count: int, dtype: Any, batch_shape: Shape, expand: bool) -> Value:
    values = asarray(np.arange(count, dtype=dtype)).reshape(-1, *[1] * len(batch_shape))
    return spread(values, (count, *batch_shape)) if expand else values


class _OfTrials(Distribution):
    """With the chance of a success given as `probs` or as `logits`."""

    has_enumerate_support = True

    @derived
    def probs(self) -> Value:
        return F.sigmoid(self.logits)

    @derived
    def logits(self) -> Value:
        probs = clamped(self.probs)
        return np.log(probs) - np.log1p(-probs)

    @property
    def param_shape(self) -> Shape:
        return self.batch_shape


class Bernoulli(_OfTrials):
    """Of floats that are 1 with the chance `probs`, or `sigmoid(logits)`, and otherwise 0."""

    arg_constraints = dict(probs=constraints.unit_interval, logits=constraints.real)
    support = constraints.boolean

    def __init__(self, probs: ArrayLike = None, logits: ArrayLike = None, validate_args: bool | None = None) -> None:
        self._hold(validate_args, **self._one_of(probs=probs, logits=logits))

    @property
    def mean(self) -> Value:
        return self.probs

    @property
    def mode(self) -> Value:
        probs = self.probs
        return asarray(np.where(probs == 0.5, np.nan, probs > 0.5), probs.dtype)

    @property
    def variance(self) -> Value:
        probs = self.probs
        return probs * (1 - probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Value:
        probs = self.probs
        return asarray(random.random(self._extended_shape(sample_shape)) < probs, probs.dtype)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        logits, value = np.broadcast_arrays(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Value:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def enumerate_support(self, expand: bool = True) -> Value:
        return every_value(2, self._dtype or np.float64, self.batch_shape, expand)


class Binomial(_OfTrials):
    """Of the number of successes in `total_count` trials, as a float. It needs SciPy, except to draw."""

    arg_constraints = dict(total_count=constraints.nonnegative_integer, **Bernoulli.arg_constraints)
    total_count: Value

    def __init__(
        self,
        total_count: ArrayLike = 1,
        probs: ArrayLike = None,
        logits: ArrayLike = None,
        validate_args: bool | None = None,
    ) -> None:
        self._hold(validate_args, total_count=total_count, **self._one_of(probs=probs, logits=logits))
        self._count = total_count if type(total_count) is int else None  # which sets a shape without reading an array

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Value:
        return self.total_count * self.probs

    @property
    def mode(self) -> Value:
        return np.minimum(np.floor((self.total_count + 1) * self.probs), self.total_count)

    @property
    def variance(self) -> Value:
        return self.mean * (1 - self.probs)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Value:
        n, probs = self.total_count.astype(np.int64), self.probs
        return random.binomial(n, probs, self._extended_shape(sample_shape), probs.dtype)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        def formula(k: Value, n: Value, logits: Value) -> Value:
            return log_choose(n, k) - expectation(k, F.softplus(-logits)) - expectation(n - k, F.softplus(logits))

        return in_double(formula, value, self.total_count, self.logits)

    def entropy(self) -> Value:
        logs = self.log_prob(self.enumerate_support(False))
        return -expectation(np.exp(logs), logs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Value:
        most = int(self.total_count.max()) if self._count is None else self._count
        if self._count is None and most != self.total_count.min():
            raise NotImplementedError("Binomial: cannot enumerate the support unless every total_count is the same")
        return every_value(most + 1, self._dtype or np.float64, self.batch_shape, expand)


class Geometric(_OfTrials):
    """Of the number of failures before the first success, as a float."""

    arg_constraints = Bernoulli.arg_constraints
    support, has_enumerate_support = constraints.nonnegative_integer, False

    def __init__(self, probs: ArrayLike = None, logits: ArrayLike = None, validate_args: bool | None = None) -> None:
        self._hold(validate_args, **self._one_of(probs=probs, logits=logits))
        if self._validate_args and probs is not None:
            refuse(self.probs <= 0, "Geometric: probs must be positive", self.probs)

    @property
    def mean(self) -> Value:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Value:
        return asarray(np.zeros(self.batch_shape, self._dtype))

    @property
    def variance(self) -> Value:
        return self.mean / self.probs

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Value:
        waits = random.exponential(1, self._extended_shape(sample_shape), self._dtype)
        return np.floor(waits / F.softplus(self.logits))

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        probs = self.probs
        return value * np.log1p(-np.where((probs == 1) & (value == 0), 0, probs)) + np.log(probs)

    def entropy(self) -> Value:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none") / self.probs


class Poisson(Distribution):
    """Of counts with the mean `rate`, as floats. `log_prob` needs SciPy."""

    arg_constraints = dict(rate=constraints.nonnegative)
    support = constraints.nonnegative_integer
    rate: Value

    def __init__(self, rate: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, rate=rate)

    @property
    def mean(self) -> Value:
        return self.rate

    @property
    def mode(self) -> Value:
        return np.floor(self.rate)

    @property
    def variance(self) -> Value:
        return self.rate

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Value:
        return random.poisson(self.rate, self._extended_shape(sample_shape), self.rate.dtype)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return in_double(lambda k, rate: xlogy(k, rate) - rate - gammaln(k + 1), value, self.rate)
