"""Normalisation layers."""

import warnings
from collections.abc import Sequence

import numpy as np

from .. import functions as F
from ..core.array import NdArray
from ..core.interpreter import composite
from ..guards.arguments import integer
from ..support.types import ArrayLike, Shape
from ..transforms.recomputation import update_statistic
from . import init
from .common import Stateless, cast
from .lazy import Lazy
from .module import Module, Parameter


def _scale_and_shift(shape: Sequence[int], affine: bool, bias: bool) -> tuple[Parameter | None, Parameter | None]:
    weight = Parameter(np.ones(shape, np.float32)) if affine else None
    return weight, Parameter(np.zeros(shape, np.float32)) if affine and bias else None


@composite
def _count_batch(count: NdArray) -> None:
    update_statistic(count, count.data + 1)


class _Affine(Module):
    """A norm that may end with a weight and a bias, which start as ones and zeros."""

    weight: Parameter | None
    bias: Parameter | None

    def reset_parameters(self) -> None:
        for p, start in (self.weight, 1), (self.bias, 0):
            if p is not None:
                init.constant_(p, start)


class _ChannelNorm(_Affine):
    """One that may keep running statistics of each channel."""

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

    def reset_running_stats(self) -> None:
        for statistic, start in (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0):
            if statistic is not None:
                init.constant_(statistic, start)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()


class _BatchNorm(_ChannelNorm):
    ranks: tuple[int, ...]

    def forward(self, x: ArrayLike) -> NdArray:
        x = cast(x, self.running_mean if self.weight is None else self.weight)
        if x.ndim not in self.ranks or x.shape[1] != self.num_features:
            ranks = " or ".join(map(str, self.ranks))
            raise ValueError(f"needs an input with {ranks} axes, shaped (N, {self.num_features}, ...), got {x.shape}")
        training, count = self.training or self.running_mean is None, self.num_batches_tracked
        if training and not (self.training and self.track_running_stats and count is not None):
            return F.batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        assert count is not None
        momentum = 1 / (count.item() + 1) if training and self.momentum is None else self.momentum or 0.0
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


class BatchNorm3d(_BatchNorm):
    """`F.batch_norm` as a layer, for (N, C, D, H, W). With `momentum=None` the running statistics are plain means."""

    ranks = (5,)


class _LazyBatchNorm(Lazy, _BatchNorm):
    _size = "num_features"

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
    ) -> None:
        self._defer(1, eps, momentum, affine, track_running_stats, bias=bias)

    def _size_for(self, shape: Shape) -> int:
        if len(shape) not in self.ranks:
            raise ValueError(f"needs an input with {' or '.join(map(str, self.ranks))} axes, got {shape}")
        return shape[1]

    def _size_in(self, name: str, shape: Shape) -> int | None:
        return shape[0] if len(shape) == 1 else None


class LazyBatchNorm2d(_LazyBatchNorm, BatchNorm2d):
    """It turns into a `BatchNorm2d` at its first call or `load_state_dict`, and takes `num_features` from that."""


class LazyBatchNorm1d(_LazyBatchNorm, BatchNorm1d):
    """As `LazyBatchNorm2d`, for a `BatchNorm1d`."""


class LazyBatchNorm3d(_LazyBatchNorm, BatchNorm3d):
    """As `LazyBatchNorm2d`, for a `BatchNorm3d`."""


class _InstanceNorm(_ChannelNorm):
    rank: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, bias=bias)

    def forward(self, x: ArrayLike) -> NdArray:
        x, rank = cast(x, self.running_mean if self.weight is None else self.weight), self.rank
        if x.ndim - rank not in (1, 2):
            raise ValueError(f"needs an input with {rank + 2} axes, or {rank + 1} for one sample, got {x.shape}")
        if x.shape[-rank - 1] != self.num_features:
            problem = f"input {x.shape} has {x.shape[-rank - 1]} channels, but num_features is {self.num_features}"
            if self.weight is not None or self.running_mean is not None:
                raise ValueError(problem)
            warnings.warn(f"{type(self).__name__}: {problem}", stacklevel=2)  # nothing here has that size
        own = self.training or not self.track_running_stats
        settings = self.running_mean, self.running_var, self.weight, self.bias, own, self.momentum or 0.0, self.eps
        return F.instance_norm(x, *settings) if x.ndim == rank + 2 else F.instance_norm(x[None], *settings)[0]


class InstanceNorm2d(_InstanceNorm):
    """`F.instance_norm` as a layer, for (N, C, H, W) or (C, H, W).

    By default it has no weights, and does the same in eval mode. As in PyTorch, batches are never counted, and
    `momentum=None` leaves the running statistics where they are.
    """

    rank = 2


class InstanceNorm1d(_InstanceNorm):
    """`InstanceNorm2d` for (N, C, L) or (C, L)."""

    rank = 1


class InstanceNorm3d(_InstanceNorm):
    """`InstanceNorm2d` for (N, C, D, H, W) or (C, D, H, W)."""

    rank = 3


class LayerNorm(_Affine):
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


class GroupNorm(_Affine):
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
