"""The memory layouts that kernels want, for planned functions.

Shapes are always (N, C, H, W), but image kernels read and write memory in the order (N, H, W, C), where the channels of
a pixel fill a vector. They return transposed views of it, so a chain of kernels never has to copy.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..support.types import Plain
from . import buffers, kernels
from .elementwise import assign
from .planning import PerPart, empty, in_place_of, launch, planned


def contiguous(a: Plain) -> Plain:
    """`a`, or a copy of it, as the one kind of array that kernels are compiled for."""
    return a if a.flags.c_contiguous else assign(empty(a.shape, a.dtype), a)


def channels_last(images: Plain) -> Plain:
    """A contiguous (N, ..., C) array of (N, C, ...) images or volumes."""
    return contiguous(np.moveaxis(images, 1, -1))


def channels_first(images: Plain) -> Plain:
    """An (N, C, ...) view of (N, ..., C) images or volumes."""
    return np.moveaxis(images, -1, 1)


def map_elements(
    kernel: Callable[..., Any], arrays: list[Plain], *args: Any, cost: float = 0.5, reuse: bool = False
) -> Plain:
    """Launch `kernel(start, stop, y, *arrays, *args)` on flat memory, and return `y` laid out as the first array.

    With `reuse`, the last array may be overwritten.
    """
    first = arrays[0]
    order = list(range(first.ndim)) if first.flags.c_contiguous else buffers.memory_order(first)
    dense = [contiguous(a.transpose(order)) for a in arrays]
    y = dense[-1] if reuse else empty(dense[0].shape, first.dtype)
    launch(kernel, y.size, y.size * cost, *[a.reshape(-1) for a in (y, *dense)], *args)
    return buffers.undo_order(in_place_of(y, *dense), order)


def map_rows(kernel: Callable[..., Any], *arrays: Plain) -> Plain:
    """Launch `kernel(start, stop, *arrays, y)` on matrices whose rows lie along the last axis, and return `y`."""
    y = empty(arrays[0].shape, arrays[0].dtype)
    matrices = [contiguous(a).reshape(-1, y.shape[-1]) for a in (*arrays, y)]
    launch(kernel, len(matrices[0]), 2 * y.size, *matrices)
    return y


def finishing(y: Plain, addend: Plain | None = None, slopes: Plain | None = None, high: float | None = None) -> Any:
    """What `kernels.finished` takes, for a result whose last axis is its channels."""
    none = np.empty(0, y.dtype)
    addend = none if addend is None else contiguous(addend).reshape(-1)
    slopes = none if slopes is None else contiguous(np.broadcast_to(contiguous(slopes).reshape(-1), y.shape[-1]))
    return addend, slopes, *((math.nan, math.nan) if high is None else (0.0, high))


def total(parts: PerPart, start: int, count: int) -> Plain:
    """A range of the flat sum of what the parts of a launch have left in `parts`."""
    y = empty((count,), parts.dtype)
    launch(kernels.add_parts, count, count * len(parts.rows) / 2, parts.rows, start, y)
    return y


@planned
def sum_rows(matrix: Plain) -> Plain:
    """`matrix.sum(0)`, as the gradient of a bias is."""
    sums = PerPart(matrix.shape[1:], matrix.dtype)
    launch(kernels.sum_rows, len(matrix), matrix.size / 2, contiguous(matrix), sums)
    return total(sums, 0, matrix.shape[1])
