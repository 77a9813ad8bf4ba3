"""When the method pays, and its launches. Images are (N, H, W, C), volumes (N, D, H, W, C), and both are contiguous."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.runtime.elementwise import apply_loop
from kaiten.runtime.kernels import holds_anywhere
from kaiten.runtime.layout import contiguous, total
from kaiten.runtime.planning import PerPart, constant, empty, launch, table
from kaiten.runtime.tile import ADJACENT_SHAPES, choose_shape, time_per_step
from kaiten.runtime.vectors import VECTOR_BYTES
from kaiten.support.types import Plain

from ..geometry import SINGLE, Axis, Geometry
from . import kernels

LANES = VECTOR_BYTES // 4
BLOCK = 48  # cells
# In vector multiply-adds: to transform a vector of a patch or of a cell, and to prepare and fetch one of the filters.
TRANSFORM_TIME, FILTER_TIME = 170, 400
MULTIPLY_ADDS_PER_COST = 16


def _whole(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def pays(geometry: Geometry, batch: int, dtype: np.dtype[Any]) -> bool:
    """Never in float64, which is where people look for the last digits."""
    (stack, rows, columns), (channels, filters, groups) = (SINGLE, *geometry.axes)[-3:], geometry[2:5]
    if dtype != np.float32 or groups > 1 or stack.stride > 1:
        return False
    if any(axis[1:4] != (3, 1, 1) or axis.before > 2 for axis in (rows, columns)):
        return False
    images, step = batch * stack.outputs, stack.kernel * channels * time_per_step(filters, 4)
    cells = images * -(-rows.outputs // 2) * -(-columns.outputs // 2)
    transforms = TRANSFORM_TIME * (stack.kernel * _whole(channels, LANES) + _whole(filters, LANES)) / LANES
    return (
        cells * (16 * step + transforms) + FILTER_TIME * step < 0.9 * 9 * images * rows.outputs * columns.outputs * step
    )


def taps(geometry: Geometry) -> Plain:
    """The cells of a flattened kernel, in the order that `transformed` wants."""
    return np.arange(np.prod(geometry.kernel)).reshape(-1, 9).T.ravel()


def _images(x: Plain) -> Plain:
    return x.reshape(-1, *x.shape[-3:])


def _grid(x: Plain, axes: Sequence[Axis]) -> tuple[tuple[Any, ...], int, int, int]:
    """The grid, the number of cells, the number of channels that each reads, and the room that those take."""
    (stack, rows, columns), channels = (SINGLE, *axes)[-3:], x.shape[-1]
    down, across = -(-rows.outputs // 2), -(-columns.outputs // 2)
    along = stack.length, stack.outputs, stack.kernel, stack.dilation, stack.before
    pitch = _whole((stack.kernel - 1) * channels + _whole(channels, LANES), LANES)
    cells = len(x) * stack.outputs * down * across
    return (down, across, rows.before, columns.before, along), cells, stack.kernel * channels, pitch


def _planes(size: int) -> PerPart:
    """They are an odd number of cache lines apart, or else the same element of each would compete for one set."""
    return PerPart((16, _whole(size, 32) + 16), np.float32)


def _steps(count: int, step: int = 1) -> Plain:
    return np.arange(count, dtype=np.int64) * step


def transformed(by_tap: Plain, weight: Plain) -> Plain:
    """The filters as `correlate` wants them, from the panels of the direct kernel.

    It declines a `weight` with a 0. That may be a mask, and what it hides would come through as rounding error.
    """
    is_zero = apply_loop(np.equal, 0, None, contiguous(weight), constant(0, weight.dtype)).reshape(-1)
    launch(holds_anywhere, is_zero.size, is_zero.size / 16, is_zero)
    panels, depth, columns = by_tap.shape
    packed = empty((16, panels, depth // 9 + 1, columns), by_tap.dtype)
    launch(kernels.transform_filters, packed[0].size // columns, packed.size / 2, by_tap, packed)
    return packed


def correlate(x: Plain, packed: Plain, axes: Sequence[Axis], y: Plain, finish: Any) -> None:
    (grid, cells, channels, pitch), (height, width, columns) = _grid(x, axes), choose_shape(y.shape[-1], 4)
    block, pitches = _whole(BLOCK, height), (pitch, packed.shape[1] * columns)
    tables = table((_steps(block, pitches[0]), _steps(channels), _steps(block, pitches[1])))
    scratch, cost = [_planes(block * pitch) for pitch in pitches], cells * packed.size / MULTIPLY_ADDS_PER_COST
    launch(
        kernels.correlate(height, width), cells, cost, _images(x), packed, grid, tables, *scratch, _images(y), finish
    )


def parameter_gradients(x: Plain, grad: Plain, axes: Sequence[Axis]) -> tuple[Plain, Plain]:
    """That of the weight is (3, 3, kd, channels, filters), where kd is 1 for images."""
    (grid, cells, channels, pitch), filters = _grid(x, axes), grad.shape[-1]
    height, width, columns = choose_shape(filters, 4)
    height = ADJACENT_SHAPES[1] if width == 1 else height
    # The last tile may read beyond a patch's channels. What that gives goes to rows of the sums that are never used.
    rows, pitches = _whole(channels, height), (pitch, _whole(filters, columns))
    tables = table((_steps(rows), _steps(BLOCK, pitches[0]), _steps(rows, pitches[1])))
    scratch, sums = [_planes(BLOCK * pitch) for pitch in pitches], PerPart((16 * rows + 2, pitches[1]), x.dtype)
    cost = cells * 16 * channels * filters / MULTIPLY_ADDS_PER_COST
    launch(kernels.accumulate(height, width), cells, cost, _images(x), _images(grad), grid, tables, *scratch, sums)
    weight, size = empty((3, 3, channels, filters), x.dtype), 16 * rows * pitches[1]
    launch(kernels.restore_filters, channels, size, total(sums, 0, size).reshape(16, rows, -1), weight)
    return weight.reshape(3, 3, -1, x.shape[-1], filters), total(sums, size, filters)
