"""The distributions of a choice among classes, whose chances lie along the last axis of `probs` or `logits`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import functions as F
from .. import random
from ..core.array import asarray
from ..functions.densities import gammaln, log_orders, refuse
from ..guards.arguments import class_labels, integer
from ..support.interrupts import errstate
from ..support.types import ArrayLike, Shape, Value
from . import constraints
from .base import Distribution, derived, of_a_value
from .counts import Binomial, clamped, every_value, expectation, in_double

# ruff: noqa: RUF012


class _OfClasses(Distribution):
    arg_constraints = dict(probs=constraints.simplex, logits=constraints.real_vector)

    def __init__(self, probs: ArrayLike = None, logits: ArrayLike = None, validate_args: bool | None = None) -> None:
        self._hold(validate_args, **self._one_of(probs=probs, logits=logits))
        (self._num_events,) = self._event_shape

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
        return np.log(clamped(self.probs))

    @property
    def param_shape(self) -> Shape:
        return *self.batch_shape, self._num_events

    def entropy(self) -> Value:
        return -expectation(self.probs, self.logits).sum(-1)

    def _picks(self, sample_shape: Sequence[int]) -> Value:
        probs = self.probs.detach()
        refuse(~(probs >= 0), f"{self._title}: cannot draw unless each chance is 0 or more", probs)
        cdf = np.cumsum(probs, -1, np.float64)
        places = random.random(self._sizes("sample_shape", sample_shape) + self.batch_shape) * cdf[..., -1]
        if not self.batch_shape and sample_shape:  # many draws from many classes need no table of them all
            return asarray(np.searchsorted(cdf, places, "right"))
        return asarray((cdf <= places[..., None]).sum(-1))


class Categorical(_OfClasses):
    """Of indices into the last axis of `probs` or `logits`, which are normalised. A logit of -inf rules an index out.

    >>> Categorical([1, 3]).log_prob(1).item() == np.log(0.75).item()
    True
    """

    has_enumerate_support = True

    def __init__(self, probs: ArrayLike = None, logits: ArrayLike = None, validate_args: bool | None = None) -> None:
        super().__init__(probs, logits, validate_args)
        self._event_shape = ()

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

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
        return self._picks(sample_shape)

    def log_prob(self, value: ArrayLike) -> Value:
        labels = asarray(value)
        if self._validate_args:
            self._validate_sample(labels)
        labels = class_labels("Categorical", labels.astype(np.intp), self._num_events, noun="value")
        rows = np.arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        return self.logits.reshape(rows.size, self._num_events)[rows, labels]

    def enumerate_support(self, expand: bool = True) -> Value:
        return every_value(self._num_events, np.int64, self.batch_shape, expand)


class OneHotCategorical(_OfClasses):
    """`Categorical`, of vectors of floats with a 1 at the index and 0 elsewhere."""

    support, has_enumerate_support = constraints.one_hot, True

    @property
    def mean(self) -> Value:
        return self.probs

    @property
    def mode(self) -> Value:
        return self._encoded(self.probs.argmax(-1))

    @property
    def variance(self) -> Value:
        probs = self.probs
        return probs * (1 - probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Value:
        return self._encoded(self._picks(sample_shape))

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return expectation(value, self.logits).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Value:
        return self._encoded(every_value(self._num_events, np.int64, self.batch_shape, expand))

    def _encoded(self, labels: Value) -> Value:
        return F.one_hot(labels, self._num_events).astype(self._dtype or np.float64)


class Multinomial(_OfClasses):
    """Of how often each class comes up in `total_count` trials, as floats. It needs SciPy, except to draw.

    As in PyTorch, `log_prob` takes the number of trials from its value, which may hold fewer.
    """

    def __init__(
        self, total_count: int = 1, probs: ArrayLike = None, logits: ArrayLike = None, validate_args: bool | None = None
    ) -> None:
        self.total_count = integer("Multinomial", "total_count", total_count, 0)
        super().__init__(probs, logits, validate_args)

    @property
    def support(self) -> Any:
        n = self.total_count
        what = f"counts that sum to at most {n}"
        return constraints.Constraint(what, lambda x: (x >= 0).all(-1) & (x.sum(-1) <= n), 1, is_discrete=True)

    @property
    def mean(self) -> Value:
        return self.total_count * self.probs

    @property
    def variance(self) -> Value:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Value:
        probs, size = self.probs.detach().astype(np.float64), self._extended_shape(sample_shape)[:-1]
        return random.multinomial(self.total_count, probs / probs.sum(-1, keepdims=True), size, self._dtype or float)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return in_double(lambda k, logits: log_orders(k) + expectation(k, logits).sum(-1), value, self.logits)

    def entropy(self) -> Value:
        each = Binomial(n := self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        repeats = (np.exp(each.log_prob(counts)) * gammaln(counts + 1)).sum((0, -1))
        return n * super().entropy() - math.lgamma(n + 1) + repeats
