"""Layers that only rearrange their input."""

from collections.abc import Sequence

from .. import functions as F
from ..core.array import NdArray, asarray
from ..functions.reshaping import integers
from ..support.types import ArrayLike
from .common import Stateless
from .module import Module


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def forward(self, x: ArrayLike) -> NdArray:
        return asarray(x)


class Flatten(Stateless, function=F.flatten, settings="start_axis end_axis"):
    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        self.start_axis, self.end_axis = start_axis, end_axis


class Unflatten(Module):
    """`F.unflatten` as a layer."""

    def __init__(self, axis: int, unflattened_size: Sequence[int]) -> None:
        self.axis, self.unflattened_size = axis, integers("Unflatten", "unflattened_size", unflattened_size, -1)

    def forward(self, x: ArrayLike) -> NdArray:
        return F.unflatten(x, self.axis, self.unflattened_size)


class PixelShuffle(Stateless, function=F.pixel_shuffle, settings="upscale_factor"):
    def __init__(self, upscale_factor: int) -> None:
        self.upscale_factor = upscale_factor


class PixelUnshuffle(Stateless, function=F.pixel_unshuffle, settings="downscale_factor"):
    def __init__(self, downscale_factor: int) -> None:
        self.downscale_factor = downscale_factor


class Transpose(Stateless, function=F.transpose, settings="axes"):
    def __init__(self, axes: Sequence[int]) -> None:
        self.axes = tuple(axes)
