"""Normalisation layers."""

from collections.abc import Sequence

import numpy as np

from .. import functions as F
from ..core.array import NdArray
from ..core.interpreter import composite
from ..guards.arguments import integer
from ..support.types import ArrayLike
from ..transforms.recomputation import update_statistic
from .common import Stateless, cast
from .module import Module, Parameter


def _scale_and_shift(shape: Sequence[int], affine: bool, bias: bool) -> tuple[Parameter | None, Parameter | None]:
    weight = Parameter(np.ones(shape, np.float32)) if affine else None
    return weight, Parameter(np.zeros(shape, np.float32)) if affine and bias else None


@composite
def _count_batch(count: NdArray) -> None:
    update_statistic(count, count.data + 1)


class _BatchNorm(Module):
    ranks: tuple[int, ...]
    running_mean: NdArray | None
    running_var: NdArray | None
    num_batches_tracked: NdArray | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features = integer(type(self).__name__, "num_features", num_features, 1)
        self.eps, self.momentum, self.affine, self.track_running_stats = eps, momentum, affine, track_running_stats
        self.weight, self.bias = _scale_and_shift([num_features], affine, bias)
        zeros = np.zeros(num_features, np.float32)
        for name, start in dict(running_mean=zeros, running_var=zeros + 1, num_batches_tracked=np.int64(0)).items():
            self.register_buffer(name, start if track_running_stats else None)

    def forward(self, x: ArrayLike) -> NdArray:
        x = cast(x, self.running_mean if self.weight is None else self.weight)
        if x.ndim not in self.ranks or x.shape[1] != self.num_features:
            ranks = " or ".join(map(str, self.ranks))
            raise ValueError(f"needs an input with {ranks} axes, shaped (N, {self.num_features}, ...), got {x.shape}")
        training, count = self.training or self.running_mean is None, self.num_batches_tracked
        if training and not (self.training and self.track_running_stats and count is not None):
            return F.batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        assert count is not None
        momentum = 1 / (count.item() + 1) if self.momentum is None else self.momentum
        y = F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, training, momentum, self.eps)
        if training:
            _count_batch(count)
        return y


class BatchNorm1d(_BatchNorm):
    """`F.batch_norm` as a layer, for (N, C) or (N, C, L).

    With `momentum=None` the running statistics are plain means.
    """

    ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`F.batch_norm` as a layer, for (N, C, H, W). With `momentum=None` the running statistics are plain means."""

    ranks = (4,)


class LayerNorm(Module):
    """`F.layer_norm` as a layer."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape = tuple(
            integer("LayerNorm", "normalized_shape", n, 1) for n in np.ravel(normalized_shape)
        )
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight, self.bias = _scale_and_shift(self.normalized_shape, elementwise_affine, bias)

    def forward(self, x: ArrayLike) -> NdArray:
        return F.layer_norm(cast(x, self.weight), self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(Module):
    """`F.group_norm` as a layer."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, *, bias: bool = True
    ) -> None:
        if integer("GroupNorm", "num_channels", num_channels, 1) % integer("GroupNorm", "num_groups", num_groups, 1):
            raise ValueError(f"GroupNorm: {num_channels} channels do not divide into {num_groups} groups")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self.weight, self.bias = _scale_and_shift([num_channels], affine, bias)

    def forward(self, x: ArrayLike) -> NdArray:
        return F.group_norm(cast(x, self.weight), self.num_groups, self.weight, self.bias, self.eps)


class LocalResponseNorm(Stateless, function=F.local_response_norm, settings="size alpha beta k"):
    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k
