"""Layers that only rearrange their input."""

import math
from collections.abc import Sequence

from kaiten.core.array import NdArray, asarray
from kaiten.guards.arguments import axis_of, integer
from kaiten.support.torch_hints import advising
from kaiten.support.types import ArrayLike


@advising
def flatten(x: ArrayLike, start_axis: int = 0, end_axis: int = -1) -> NdArray:
    """Merge the axes from `start_axis` to `end_axis`, both included, into one."""
    array = asarray(x)
    shape = array.shape or (1,)
    start, end = axis_of("flatten", start_axis, shape), axis_of("flatten", end_axis, shape)
    if start > end:
        raise ValueError(f"flatten: start_axis {start_axis} comes after end_axis {end_axis} in shape {shape}")
    return array.reshape(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])


def transpose(x: ArrayLike, axes: Sequence[int]) -> NdArray:
    """MyCaffe's Transpose: output axis `i` is input axis `axes[i]`.

    Surplus trailing axes of length 1 are dropped first.

    >>> F.transpose(np.zeros((2, 3, 1)), [1, 0]).shape
    (3, 2)
    """
    array = asarray(x)
    order = [integer("transpose", "each of axes", axis) for axis in axes]
    if not order or sorted(order) != list(range(len(order))):
        raise ValueError(f"transpose: axes must be a permutation of 0, 1, ..., got {order}")
    if array.ndim < len(order) or any(length != 1 for length in array.shape[len(order) :]):
        raise ValueError(f"transpose: axes {order} do not fit shape {array.shape}")
    return array.reshape(array.shape[: len(order)]).transpose(order)
