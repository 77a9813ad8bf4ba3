"""Layers that only rearrange their input."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import composite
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


@advising
def unflatten(x: ArrayLike, axis: int, sizes: Sequence[int]) -> NdArray:
    """Split one axis into several, of `sizes`. One of those may be -1, for whatever is left.

    >>> F.unflatten(np.zeros((5, 12)), 1, (3, -1)).shape
    (5, 3, 4)
    """
    array = asarray(x)
    at = axis_of("unflatten", axis, array.shape)
    given, length = integers("unflatten", "sizes", sizes, -1), array.shape[at]
    known = math.prod(n for n in given if n != -1)
    new = [length // known if n == -1 and known else n for n in given]
    if not given or given.count(-1) > 1 or -1 in new or math.prod(new) != length:
        raise ValueError(f"unflatten: sizes {given} do not make up axis {axis} of shape {array.shape}")
    return array.reshape(*array.shape[:at], *new, *array.shape[at + 1 :])


def _regrouped(x: NdArray, split: Sequence[int], order: Sequence[int], merged: Sequence[int]) -> NdArray:
    """The last three axes of `x`, split into five, put in `order`, and merged again."""
    others, first = x.shape[:-3], x.ndim - 3
    return x.reshape(*others, *split).transpose(*range(first), *[first + k for k in order]).reshape(*others, *merged)


@composite
def pixel_shuffle(x: ArrayLike, upscale_factor: int) -> NdArray:
    """(..., C * r², H, W) to (..., C, H * r, W * r): each r² channels of a pixel become a block of r × r pixels.

    >>> F.pixel_shuffle(np.arange(4.0).reshape(4, 1, 1), 2)[0]
    NdArray([[0., 1.],
             [2., 3.]])
    """
    x, r = asarray(x), integer("pixel_shuffle", "upscale_factor", upscale_factor, 1)
    if x.ndim < 3 or x.shape[-3] % r**2:
        raise ValueError(f"pixel_shuffle: a factor of {r} needs an input shaped (..., C * {r**2}, H, W), got {x.shape}")
    c, h, w = x.shape[-3] // r**2, x.shape[-2], x.shape[-1]
    return _regrouped(x, (c, r, r, h, w), (0, 3, 1, 4, 2), (c, h * r, w * r))


def pixel_unshuffle(x: ArrayLike, downscale_factor: int) -> NdArray:
    """The inverse of `pixel_shuffle`."""
    x, r = asarray(x), integer("pixel_unshuffle", "downscale_factor", downscale_factor, 1)
    if x.ndim < 3 or x.shape[-2] % r or x.shape[-1] % r:
        raise ValueError(f"pixel_unshuffle: needs an input shaped (..., C, H * {r}, W * {r}), got {x.shape}")
    c, h, w = x.shape[-3], x.shape[-2] // r, x.shape[-1] // r
    return _regrouped(x, (c, h, r, w, r), (0, 2, 4, 1, 3), (c * r**2, h, w))


def integers(op: str, name: str, values: Any, least: int | None = None) -> tuple[int, ...]:
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(f"{op}: {name} must be a sequence of integers, got {values!r}")
    return tuple([integer(op, f"each of {name}", value, least) for value in values])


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
