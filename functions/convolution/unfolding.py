"""A convolution's windows without its filters: copying them out of images, and adding them back up."""

import math
from typing import Any

from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import composite
from kaiten.core.kinds import Selecting
from kaiten.core.tape import Call
from kaiten.guards.arguments import Size, sizes
from kaiten.support.types import ArrayLike, Plain, Shape, Value

from .api import axes_over
from .geometry import Geometry
from .reference import col2im, im2col


class Unfold(Selecting):
    """Copies each window into a column. A stride can step over cells."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry

    def forward(self, call: Call, x: Plain) -> Any:
        return im2col(x, self.geometry)[:, 0]

    def backward(self, call: Call, grad: Value) -> Any:
        """each cell gets the sum of g over its copies"""
        return Fold(self.geometry)(grad)


class Fold(Selecting):
    """Adds each column to the window that it stands for. What falls on the padding is dropped."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry

    def forward(self, call: Call, columns: Plain) -> Any:
        return col2im(columns, self.geometry)

    def backward(self, call: Call, grad: Value) -> Any:
        """each column gets its window of g"""
        return Unfold(self.geometry)(grad)


def _geometry(op: str, size: Shape, kernel_size: Size, dilation: Size, padding: Size, stride: Size) -> Geometry:
    kernel, pads = sizes(op, "kernel_size", kernel_size, 1), sizes(op, "padding", padding, 0)
    return Geometry.along(axes_over(op, size, kernel, stride, pads, dilation), 1, 1, 1)


@composite
def unfold(x: ArrayLike, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1) -> NdArray:
    """The windows that `conv2d` would meet in (N, C, H, W) images or one (C, H, W), as columns: (N, C * kh * kw, L).

    So a convolution is a matrix product, `weight.reshape(len(weight), -1) @ F.unfold(x, weight.shape[2:])`.

    >>> F.unfold([[[1.0, 2.0, 3.0]]], (1, 2))
    NdArray([[1., 2.],
             [2., 3.]])
    """
    x = asarray(x)
    if x.ndim not in (3, 4) or 0 in x.shape[-3:]:
        raise ValueError(f"unfold: needs (N, C, H, W) or (C, H, W), of which only N may be 0, got {x.shape}")
    geometry = _geometry("unfold", x.shape[-2:], kernel_size, dilation, padding, stride)
    op = Unfold(geometry._replace(channels=x.shape[-3]))
    return op(x) if x.ndim == 4 else op(x[None])[0]


@composite
def fold(
    x: ArrayLike, output_size: Size, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
) -> NdArray:
    """Add columns (N, C * kh * kw, L), or one sample of them, up into images of `output_size`.

    It is the gradient of `unfold`, and undoes that only where windows do not overlap.

    >>> F.fold([[1.0, 2.0], [2.0, 3.0]], (1, 3), (1, 2))
    NdArray([[[1., 4., 3.]]])
    """
    x, size = asarray(x), sizes("fold", "output_size", output_size, 1)
    geometry = _geometry("fold", size, kernel_size, dilation, padding, stride)
    taps, windows = math.prod(geometry.kernel), math.prod(geometry.outputs)
    if x.ndim not in (2, 3) or not x.shape[-2] or x.shape[-2] % taps or x.shape[-1] != windows:
        raise ValueError(
            f"fold: output_size {size} has {geometry.outputs} windows of {geometry.kernel}, which needs an input "
            f"shaped (N, C * {taps}, {windows}) or (C * {taps}, {windows}), got {x.shape}"
        )
    op = Fold(geometry._replace(channels=x.shape[-2] // taps))
    return op(x) if x.ndim == 3 else op(x[None])[0]
