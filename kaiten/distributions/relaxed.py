"""Stand-ins for discrete choices, through whose draws a gradient passes (Maddison et al., Jang et al.)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .. import functions as F
from .. import random
from ..core.array import asarray
from ..support.types import ArrayLike, Value
from . import constraints
from .base import inside, of_a_value
from .classes import OneHotCategorical, _OfClasses
from .counts import Bernoulli, _OfTrials

# ruff: noqa: RUF012


class RelaxedBernoulli(_OfTrials):
    """Of `sigmoid((logits + logistic noise) / temperature)`, which nears `Bernoulli` as the temperature falls."""

    arg_constraints = dict(temperature=constraints.positive, **Bernoulli.arg_constraints)
    support, has_rsample, has_enumerate_support = constraints.unit_interval, True, False
    temperature: Value

    def __init__(
        self,
        temperature: ArrayLike,
        probs: ArrayLike = None,
        logits: ArrayLike = None,
        validate_args: bool | None = None,
    ) -> None:
        self._hold(validate_args, temperature=temperature, **self._one_of(probs=probs, logits=logits))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        noise = random.logistic(0, 1, self._extended_shape(sample_shape), self._dtype)
        return inside(F.sigmoid((self.logits + noise) / self.temperature), 1)

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        value = inside(value, 1)
        log, log_of_rest = np.log(value), np.log1p(-value)
        noise = self.temperature * (log - log_of_rest) - self.logits
        return np.log(self.temperature) + F.logsigmoid(noise) + F.logsigmoid(-noise) - log - log_of_rest


class RelaxedOneHotCategorical(_OfClasses):
    """Of `softmax((logits + Gumbel noise) / temperature)`. One temperature serves the whole batch."""

    support, has_rsample = constraints.simplex, True

    def __init__(
        self,
        temperature: ArrayLike,
        probs: ArrayLike = None,
        logits: ArrayLike = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        if (given := asarray(temperature, self._dtype or np.float64)).size != 1:
            raise ValueError(f"{self._title}: temperature must be one number, got shape {given.shape}")
        self.temperature: Value = given.reshape(())
        if self._validate_args:
            self._check("temperature", constraints.positive, given)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        noise = random.gumbel(0, 1, self._extended_shape(sample_shape), self._dtype)
        return inside(F.softmax((self.logits + noise) / self.temperature, -1))

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        log, count = np.log(value), self._num_events
        terms = F.log_softmax(self.logits - self.temperature * log, -1) - log
        return terms.sum(-1) + (count - 1) * np.log(self.temperature) + math.lgamma(count)

    def entropy(self) -> Value:
        raise self._lacks("entropy")


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its draws are one-hot, and have the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        probs = self.probs
        return self.sample(sample_shape) + (probs - probs.detach())
