"""Convolution layers."""

import math
from typing import Any

import numpy as np

from .. import functions as F
from ..core.array import NdArray
from ..guards.arguments import Size, choice, integer, sizes
from ..support.types import ArrayLike
from .common import cast, uniform_parameter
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

    def forward(self, x: ArrayLike) -> NdArray:
        x, padding = cast(x, self.weight), self.padding
        if self.padding_mode != "zeros" and padding != "valid" and x.ndim > self.rank:
            same = [(k - 1) * d for k, d in zip(self.kernel_size, self.dilation)]
            totals = same if padding == "same" else [2 * p for p in padding]
            widths = [(0, 0)] * (x.ndim - self.rank) + [(t // 2, t - t // 2) for t in totals]
            x, padding = np.pad(x, widths, PAD_MODES[self.padding_mode]), 0
        convolve = F.conv2d if self.rank == 2 else F.conv1d
        return convolve(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class Conv2d(_Convolution):
    """`F.conv2d` as a layer, with a weight (out_channels, in_channels / groups, kh, kw).

    >>> nn.Conv2d(3, 8, 3, stride=2, padding=1)(np.zeros((1, 3, 10, 10))).shape
    (1, 8, 5, 5)
    """


class Conv1d(_Convolution):
    """`F.conv1d` as a layer, with a weight (out_channels, in_channels / groups, k)."""

    rank = 1


class ConvTranspose2d(_Convolution):
    """`F.conv_transpose2d` as a layer, with a weight (in_channels, out_channels / groups, kh, kw)."""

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
        padding = sizes("ConvTranspose2d", "padding", padding, 0)
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode)
        self.output_padding = sizes("ConvTranspose2d", "output_padding", output_padding, 0)

    def forward(self, x: ArrayLike) -> NdArray:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return F.conv_transpose2d(cast(x, self.weight), self.weight, self.bias, *settings)
