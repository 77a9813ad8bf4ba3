"""Convolution layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import functions as F
from ..core.array import NdArray
from ..guards.arguments import Size, choice, integer, sizes
from ..support.types import ArrayLike, Shape
from .common import Stateless, cast, redraw, uniform_parameter
from .lazy import Lazy
from .module import Module

PAD_MODES: dict[str, Any] = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Convolution(Module):
    rank = 2
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        op = type(self).__name__
        self.in_channels = integer(op, "in_channels", in_channels, 1)
        self.out_channels = integer(op, "out_channels", out_channels, 1)
        self.kernel_size = sizes(op, "kernel_size", kernel_size, 1, self.rank)
        self.stride = sizes(op, "stride", stride, 1, self.rank)
        self.dilation = sizes(op, "dilation", dilation, 1, self.rank)
        self.padding: Any
        if isinstance(padding, str):
            self.padding = choice(op, "padding", padding, ("valid", "same") if max(self.stride) == 1 else ("valid",))
        else:
            self.padding = sizes(op, "padding", padding, 0, self.rank)
        self.padding_mode = choice(op, "padding_mode", padding_mode, ["zeros"] if self.transposed else PAD_MODES)
        self.groups = integer(op, "groups", groups, 1)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{op}: groups={groups} must divide in_channels={in_channels} and out_channels={out_channels}"
            )
        first, second = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        shape = first, second // groups, *self.kernel_size
        self.weight = uniform_parameter(shape, math.prod(shape[1:]))
        self.bias = uniform_parameter((out_channels,), math.prod(shape[1:])) if bias else None

    def reset_parameters(self) -> None:
        redraw(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def forward(self, x: ArrayLike) -> NdArray:
        x, padding = cast(x, self.weight), self.padding
        if self.padding_mode != "zeros" and padding != "valid" and x.ndim > self.rank:
            same = [(k - 1) * d for k, d in zip(self.kernel_size, self.dilation)]
            totals = same if padding == "same" else [2 * p for p in padding]
            widths = [(0, 0)] * (x.ndim - self.rank) + [(t // 2, t - t // 2) for t in totals]
            x, padding = np.pad(x, widths, PAD_MODES[self.padding_mode]), 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self.rank - 1]
        return convolve(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class Conv2d(_Convolution):
    """`F.conv2d` as a layer, with a weight (out_channels, in_channels / groups, kh, kw).

    >>> nn.Conv2d(3, 8, 3, stride=2, padding=1)(np.zeros((1, 3, 10, 10))).shape
    (1, 8, 5, 5)
    """


class Conv1d(_Convolution):
    """`F.conv1d` as a layer, with a weight (out_channels, in_channels / groups, k)."""

    rank = 1


class Conv3d(_Convolution):
    """`F.conv3d` as a layer, with a weight (out_channels, in_channels / groups, kd, kh, kw)."""

    rank = 3


class _LazyConvolution(Lazy, _Convolution):
    _size = "in_channels"

    def __init__(
        self,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        least = integer(type(self).__name__, "groups", groups, 1)
        self._defer(least, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode)

    def _size_for(self, shape: Shape) -> int:
        if len(shape) - self.rank not in (1, 2):
            raise ValueError(
                f"needs an input with {self.rank + 2} axes, or {self.rank + 1} for one sample, got {shape}"
            )
        return shape[-self.rank - 1]

    def _size_in(self, name: str, shape: Shape) -> int | None:
        return shape[1] * self.groups if name == "weight" and len(shape) == self.rank + 2 else None


class LazyConv2d(_LazyConvolution, Conv2d):
    """It turns into a `Conv2d` at its first call, or when a `state_dict` is loaded, and takes `in_channels` from that.

    >>> layer = nn.LazyConv2d(8, 3)
    >>> layer(np.zeros((1, 5, 10, 10))).shape, layer
    ((1, 8, 8, 8), Conv2d(in_channels=5, out_channels=8, kernel_size=(3, 3)))
    """


class LazyConv1d(_LazyConvolution, Conv1d):
    """As `LazyConv2d`, for a `Conv1d`."""


class LazyConv3d(_LazyConvolution, Conv3d):
    """As `LazyConv2d`, for a `Conv3d`."""


class _Transposed(_Convolution):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
    ) -> None:
        op = type(self).__name__
        padding = sizes(op, "padding", padding, 0, self.rank)
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode)
        self.output_padding = sizes(op, "output_padding", output_padding, 0, self.rank)

    def _padding_for(self, shape: Shape, output_size: Sequence[int]) -> list[int]:
        """The `output_padding` that gives an input of this shape that `output_size`."""
        wanted = np.ravel(output_size).tolist()
        if len(shape) - self.rank not in (1, 2) or len(wanted) not in (self.rank, len(shape)):
            raise ValueError(
                f"needs an input with {self.rank + 2} axes, or {self.rank + 1} for one sample, and an output_size with "
                f"as many or {self.rank}; got input {shape} and output_size {output_size}"
            )
        settings = zip(shape[-self.rank :], self.kernel_size, self.stride, self.padding, self.dilation)
        least = tuple((n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in settings)
        most = tuple(n + s - 1 for n, s in zip(least, self.stride))
        if not all(low <= n <= high for low, n, high in zip(least, wanted[-self.rank :], most)):
            raise ValueError(f"input {shape} allows an output_size from {least} to {most}, got {output_size}")
        return [n - low for n, low in zip(wanted[-self.rank :], least)]

    def forward(self, x: ArrayLike, output_size: Sequence[int] | None = None) -> NdArray:
        x, stamp = cast(x, self.weight), (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self.rank - 1]
        extra = self.output_padding if output_size is None else self._padding_for(x.shape, output_size)
        return stamp(x, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)


class ConvTranspose2d(_Transposed):
    """`F.conv_transpose2d` as a layer, with a weight (in_channels, out_channels / groups, kh, kw).

    A strided convolution takes several sizes to the same one. `output_size` says which of those to go back to.

    >>> nn.ConvTranspose2d(8, 3, 3, stride=2, padding=1)(np.zeros((1, 8, 5, 5)), output_size=(9, 10)).shape
    (1, 3, 9, 10)
    """


class ConvTranspose1d(_Transposed):
    """`F.conv_transpose1d` as a layer, with a weight (in_channels, out_channels / groups, k)."""

    rank = 1


class ConvTranspose3d(_Transposed):
    """`F.conv_transpose3d` as a layer, with a weight (in_channels, out_channels / groups, kd, kh, kw)."""

    rank = 3


class Unfold(Stateless, function=F.unfold, settings="kernel_size dilation padding stride"):
    def __init__(self, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1) -> None:
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride


class Fold(Stateless, function=F.fold, settings="output_size kernel_size dilation padding stride"):
    def __init__(
        self, output_size: Size, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
    ) -> None:
        self.output_size, self.kernel_size = output_size, kernel_size
        self.dilation, self.padding, self.stride = dilation, padding, stride
