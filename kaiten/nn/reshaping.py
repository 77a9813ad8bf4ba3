"""Layers that only rearrange their input."""

from collections.abc import Sequence

from .. import functions as F
from ..core.array import NdArray, asarray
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


class Transpose(Stateless, function=F.transpose, settings="axes"):
    def __init__(self, axes: Sequence[int]) -> None:
        self.axes = tuple(axes)
