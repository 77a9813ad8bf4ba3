"""The discrete distributions. A gradient reaches their parameters through `log_prob`, and not through a draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import functions as F
from .. import random
from ..core.array import asarray
from ..functions.densities import refuse
from ..guards.arguments import class_labels
from ..support.interrupts import errstate
from ..support.types import ArrayLike, Shape, Value
from . import constraints
from .base import Distribution, derived, of_a_value, spread


def _clamped(probs: Value) -> Value:
    """As in PyTorch, a chance of 0 or 1 counts as one rounding away from that, and so has a finite logarithm."""
    least = np.finfo(probs.dtype).eps
    return np.where(probs < least, least, np.where(probs > 1 - least, 1 - least, probs))


def expectation(chances: Value, x: Value) -> Value:
    """`chances * x`, and 0 where the chance is, even if `x` is infinite."""
    return chances * np.where((chances == 0) & ~np.isfinite(x), 0, x)


def _every_value(count: int, dtype: Any, batch_shape: Shape, expand: bool) -> Value:
    values = asarray(np.arange(count, dtype=dtype)).reshape(-1, *[1] * len(batch_shape))
    return spread(values, (count, *batch_shape)) if expand else values


class Bernoulli(Distribution):
    """Of floats that are 1 with the chance `probs`, or `sigmoid(logits)`, and otherwise 0."""

    arg_constraints = dict(probs=constraints.unit_interval, logits=constraints.real)
    support, has_enumerate_support = constraints.boolean, True

    def __init__(self, probs: ArrayLike = None, logits: ArrayLike = None, validate_args: bool | None = None) -> None:
        self._hold(validate_args, **self._one_of(probs=probs, logits=logits))

    @derived
    def probs(self) -> Value:
        return F.sigmoid(self.logits)

    @derived
    def logits(self) -> Value:
        probs = _clamped(self.probs)
        return np.log(probs) - np.log1p(-probs)

    @property
    def param_shape(self) -> Shape:
        return self.batch_shape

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
        return _every_value(2, self._dtype or np.float64, self.batch_shape, expand)


class Categorical(Distribution):
    """Of indices into the last axis of `probs` or `logits`, which are normalised. A logit of -inf rules an index out.

    >>> Categorical([1, 3]).log_prob(1).item() == np.log(0.75).item()
    True
    """

    arg_constraints = dict(probs=constraints.simplex, logits=constraints.real_vector)
    has_enumerate_support = True

    def __init__(self, probs: ArrayLike = None, logits: ArrayLike = None, validate_args: bool | None = None) -> None:
        self._hold(validate_args, **self._one_of(probs=probs, logits=logits))
        (self._num_events,), self._event_shape = self._event_shape, ()

    def _prepare(self) -> None:
        with errstate(invalid="ignore"):  # the check that follows will name a NaN
            if "probs" in vars(self):
                self.probs = self.probs / self.probs.sum(-1, keepdims=True, dtype=np.float64).astype(self._dtype)
            else:
                self.logits = F.log_softmax(self.logits, -1)

    @derived
    def probs(self) -> Value:
        return np.exp(self.logits)

    @derived
    def logits(self) -> Value:
        return np.log(_clamped(self.probs))

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def param_shape(self) -> Shape:
        return *self.batch_shape, self._num_events

    @property
    def mean(self) -> Value:
        return asarray(np.full(self.batch_shape, np.nan, self._dtype))

    @property
    def variance(self) -> Value:
        return self.mean

    @property
    def mode(self) -> Value:
        return asarray(self.probs.argmax(-1))

    def sample(self, sample_shape: Sequence[int] = ()) -> Value:
        probs = self.probs.detach()
        refuse(~(probs >= 0), "Categorical: cannot draw unless each chance is 0 or more", probs)
        cdf = np.cumsum(probs, -1, np.float64)
        places = random.random(self._extended_shape(sample_shape)) * cdf[..., -1]
        if not self.batch_shape and sample_shape:  # many draws from many classes need no table of them all
            return asarray(np.searchsorted(cdf, places, "right"))
        return asarray((cdf <= places[..., None]).sum(-1))

    def log_prob(self, value: ArrayLike) -> Value:
        labels = asarray(value)
        if self._validate_args:
            self._validate_sample(labels)
        labels = class_labels("Categorical", labels.astype(np.intp), self._num_events, noun="value")
        rows = np.arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        return self.logits.reshape(rows.size, self._num_events)[rows, labels]

    def entropy(self) -> Value:
        return -expectation(self.probs, self.logits).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Value:
        return _every_value(self._num_events, np.int64, self.batch_shape, expand)
