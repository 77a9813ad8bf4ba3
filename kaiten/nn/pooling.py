"""Layers that pool, unpool and resize."""

from collections.abc import Sequence
from typing import Any

from .. import functions as F
from ..core.random import Seed
from ..guards.arguments import Size
from ..support.types import ArrayLike
from .common import Stateless, own_generator

_WINDOW = "kernel_size stride padding ceil_mode"


class _MaxPool(Stateless):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size | str = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding
        self.dilation, self.return_indices, self.ceil_mode = dilation, return_indices, ceil_mode


class MaxPool1d(_MaxPool, function=F.max_pool1d, settings=f"{_WINDOW} dilation return_indices"):
    pass


class MaxPool2d(_MaxPool, function=F.max_pool2d, settings=f"{_WINDOW} dilation return_indices"):
    pass


class MaxPool3d(_MaxPool, function=F.max_pool3d, settings=f"{_WINDOW} dilation return_indices"):
    pass


class _AvgPool(Stateless):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size | str = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad


class AvgPool1d(_AvgPool, function=F.avg_pool1d, settings=f"{_WINDOW} count_include_pad"):
    pass


class AvgPool2d(_AvgPool, function=F.avg_pool2d, settings=f"{_WINDOW} count_include_pad divisor_override activation"):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size | str = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        activation: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        self.divisor_override, self.activation = divisor_override, activation


class AvgPool3d(_AvgPool, function=F.avg_pool3d, settings=f"{_WINDOW} count_include_pad divisor_override"):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size | str = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        self.divisor_override = divisor_override


class StochasticPool2d(Stateless, function=F.stochastic_pool2d, settings="kernel_size stride training rng"):
    def __init__(self, kernel_size: Size, stride: Size | None = None, *, rng: Seed = None) -> None:
        self.kernel_size, self.stride, self.rng = kernel_size, stride, own_generator(rng)


class _FractionalPool(Stateless):
    def __init__(
        self,
        ratio: float | Sequence[float],
        pseudo_random: bool = False,
        overlapping: bool = False,
        *,
        rng: Seed = None,
    ) -> None:
        self.ratio, self.pseudo_random, self.overlapping, self.rng = (
            ratio,
            pseudo_random,
            overlapping,
            own_generator(rng),
        )


class FractionalMaxPool2d(
    _FractionalPool, function=F.fractional_max_pool2d, settings="ratio pseudo_random overlapping rng"
):
    """`F.fractional_max_pool2d` as a layer. It draws new windows at every call, in eval mode too."""


class FractionalAvgPool2d(
    _FractionalPool, function=F.fractional_avg_pool2d, settings="ratio pseudo_random overlapping rng"
):
    """`F.fractional_avg_pool2d` as a layer. It draws new windows at every call, in eval mode too."""


class _AdaptiveAvgPool(Stateless):
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptiveAvgPool, function=F.adaptive_avg_pool1d, settings="output_size"):
    pass


class AdaptiveAvgPool2d(_AdaptiveAvgPool, function=F.adaptive_avg_pool2d, settings="output_size"):
    pass


class AdaptiveAvgPool3d(_AdaptiveAvgPool, function=F.adaptive_avg_pool3d, settings="output_size"):
    pass


class _AdaptiveMaxPool(Stateless):
    def __init__(self, output_size: int | Sequence[int | None], return_indices: bool = False) -> None:
        self.output_size, self.return_indices = output_size, return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPool, function=F.adaptive_max_pool1d, settings="output_size return_indices"):
    pass


class AdaptiveMaxPool2d(_AdaptiveMaxPool, function=F.adaptive_max_pool2d, settings="output_size return_indices"):
    pass


class AdaptiveMaxPool3d(_AdaptiveMaxPool, function=F.adaptive_max_pool3d, settings="output_size return_indices"):
    pass


class _MaxUnpool(Stateless):
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding

    def forward(self, x: ArrayLike, indices: ArrayLike, output_size: Sequence[int] | None = None) -> Any:
        return super().forward(x, indices, output_size=output_size)


class MaxUnpool1d(_MaxUnpool, function=F.max_unpool1d, settings="kernel_size stride padding"):
    pass


class MaxUnpool2d(_MaxUnpool, function=F.max_unpool2d, settings="kernel_size stride padding"):
    pass


class MaxUnpool3d(_MaxUnpool, function=F.max_unpool3d, settings="kernel_size stride padding"):
    pass


class Upsample(
    Stateless, function=F.interpolate, settings="size scale_factor mode align_corners recompute_scale_factor"
):
    recompute_scale_factor: bool | None = None  # older pickles lack it

    def __init__(
        self,
        size: Size | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        self.size, self.scale_factor, self.mode, self.align_corners = size, scale_factor, mode, align_corners
        self.recompute_scale_factor = recompute_scale_factor
