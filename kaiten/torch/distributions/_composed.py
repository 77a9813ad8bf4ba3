"""Distributions that are made of others, which may be a program's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import distributions
from ...core.recording import no_grad
from .._tensor import Size
from . import constraints
from .distribution import Distribution
from .transforms import ComposeTransform, Transform
from .utils import _sum_rightmost


class Independent(distributions.Independent, Distribution):
    base_dist: Any

    @property
    def support(self) -> Any:
        inner = self.base_dist.support
        return inner and constraints.independent(inner, self.reinterpreted_batch_ndims)

    def log_prob(self, value: Any) -> Any:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Any:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def expand(self, batch_shape: Sequence[int]) -> Any:
        count = self.reinterpreted_batch_ndims
        return Independent(self.base_dist.expand(Size(batch_shape) + self.event_shape[:count]), count)


class TransformedDistribution(Distribution):
    """Of draws from `base_distribution` that have passed through `transforms`, which must keep their shape."""

    def __init__(self, base_distribution: Any, transforms: Any, validate_args: bool | None = None) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        base = base_distribution
        settings = [getattr(each, name, 0) for each in self.transforms for name in ("loc", "scale")]
        shape = np.broadcast_shapes(base.batch_shape + base.event_shape, *[getattr(x, "shape", ()) for x in settings])
        if (batch := shape[: len(shape) - len(base.event_shape)]) != base.batch_shape:
            base = base.expand(batch)
        more = ComposeTransform(self.transforms).event_dim - len(base.event_shape)
        self.base_dist = base = Independent(base, more) if more > 0 else base
        self.has_rsample = base.has_rsample
        super().__init__(base.batch_shape, base.event_shape, validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Any:
        with no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Any:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Any) -> Any:
        total = 0
        for each in self.transforms[::-1]:
            after, value = value, each.inv(value)
            total = total + _sum_rightmost(
                each.log_abs_det_jacobian(value, after), len(self.event_shape) - each.event_dim
            )
        return self.base_dist.log_prob(value) - total


class MixtureSameFamily(Distribution):
    """A `Categorical` picks among the distributions along the last axis of the components' batch."""

    def __init__(
        self, mixture_distribution: Any, component_distribution: Any, validate_args: bool | None = None
    ) -> None:
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution
        *batch, count = component_distribution.batch_shape
        if mixture_distribution.param_shape[-1] != count:
            raise ValueError(f"MixtureSameFamily: has {mixture_distribution.param_shape[-1]} weights for {count} parts")
        super().__init__(batch, component_distribution.event_shape, validate_args)
        self._axis, self._ones = -1 - len(self.event_shape), (1,) * len(self.event_shape)

    def _weighted(self, x: Any) -> Any:
        weights = self.mixture_distribution.probs
        return (weights.reshape(weights.shape + self._ones) * x).sum(self._axis)

    @property
    def mean(self) -> Any:
        return self._weighted(self.component_distribution.mean)

    @property
    def variance(self) -> Any:
        parts = self.component_distribution
        return self._weighted(parts.variance + (parts.mean - self.mean.unsqueeze(self._axis)) ** 2)

    def sample(self, sample_shape: Sequence[int] = ()) -> Any:
        picks = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        places = picks.reshape(*picks.shape, 1, *self._ones).expand(*picks.shape, 1, *self.event_shape)
        return self.component_distribution.sample(sample_shape).gather(self._axis, places).squeeze(self._axis)

    def log_prob(self, value: Any) -> Any:
        each = self.component_distribution.log_prob(value.unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)
