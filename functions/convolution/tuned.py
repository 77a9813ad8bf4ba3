"""Convolution on the Numba kernels. The three functions here have the signatures of those in `reference`."""

from typing import Any

import numpy as np

from kaiten.runtime import gemm
from kaiten.runtime.elementwise import assign, constant, zeros
from kaiten.runtime.layout import channels_first, channels_last, contiguous, total
from kaiten.runtime.planning import PerPart, empty, launch, planned, table
from kaiten.runtime.threads import get_num_threads
from kaiten.runtime.tile import ADJACENT_SHAPES, choose_shape, time_per_step
from kaiten.support.types import Plain

from . import kernels, plans
from .geometry import Geometry
from .plans import Plan

BLOCK_BYTES = 24 << 10  # the part of the right matrix that tiles share should stay in the first-level cache
MOST_BLOCK_PIXELS = 128  # for the weight gradient, whose left matrix must fit beside it
FOLD_BYTES = 512 << 10
FOLD_STEPS = 24  # storing a window and adding it in cost about as much as this many more filters
MULTIPLY_ADDS_PER_COST = 16


def _sweep(kernel: Any, cost: float, plan: Plan, x: Plain, other: Plain, *args: Any) -> None:
    scratch = PerPart([plan.scratch_size], x.dtype) if plan.scratch_size else x.reshape(-1)
    launch(kernel, len(x) * plan.rows, cost, scratch, x.reshape(-1), other.reshape(-1), table(plan.tables), *args)


def _packed(weight: Plain, offsets: Plain, step: int, panels: Plain, bias: Plain, columns: int) -> Plain:
    packed = empty((len(panels), len(offsets) + 1, columns), weight.dtype)
    launch(
        kernels.pack, len(panels), packed.size, weight.reshape(-1), table(offsets), step, table(panels), bias, packed
    )
    return packed


def _is_depthwise(geometry: Geometry) -> bool:
    return geometry.channels == geometry.filters == geometry.groups


def _correlate(
    x: Plain, weight: Plain, bias: Plain, y: Plain, plan: Plan, geometry: Geometry, transposed: bool
) -> None:
    """Fill the cells of `y` that `plan` covers. If `transposed`, filters are read and channels written."""
    groups, cells = geometry.groups, geometry.rows.kernel * geometry.columns.kernel
    sources, targets = x.shape[3] // groups, y.shape[3] // groups
    work = len(x) * plan.rows * plan.tables[0][1] * y.shape[3] * sources * len(plan.taps)
    if _is_depthwise(geometry):
        whole = np.array([[0, 0, groups, 0]], np.int64)  # as one panel
        by_tap = _packed(weight, plan.taps.astype(np.int64), cells, whole, bias, groups)
        _sweep(kernels.correlate_depthwise, work / 4, plan, x, y, by_tap, bias)
        return
    height, width, columns = choose_shape(targets, x.itemsize)
    source_step, target_step = (targets * cells, cells) if transposed else (cells, sources * cells)
    panels = plans.panels(groups, sources, targets, columns, sources * targets * cells, target_step)
    offsets = plans.weight_offsets(plan.taps, sources, source_step)
    packed = _packed(weight, offsets, target_step, panels, bias, columns)
    blocks = -(-len(offsets) * columns * x.itemsize // BLOCK_BYTES)
    arguments = plan, x, y, packed.reshape(-1), table(panels), -(-len(offsets) // blocks)
    _sweep(kernels.correlate(height, width), work / MULTIPLY_ADDS_PER_COST, *arguments)


@planned
def forward(x: Plain, weight: Plain, bias: Plain | None, geometry: Geometry) -> Plain:
    y = empty((len(x), geometry.rows.outputs, geometry.columns.outputs, geometry.filters), x.dtype)
    bias = zeros([geometry.filters], x.dtype) if bias is None else contiguous(bias)
    _correlate(channels_last(x), contiguous(weight), bias, y, plans.forward(geometry, x.itemsize), geometry, False)
    return channels_first(y)


def _folds(geometry: Geometry, itemsize: int) -> bool:
    """Whether the input gradient is cheaper as each window's gradient, added up, than as a correlation.

    A correlation wastes lanes where there are few channels, and multiplies zeros where the images are small.
    """
    rows, columns, channels, filters, groups = geometry
    if groups > 1 or columns.dilation > 1:
        return False
    taps = rows.kernel * columns.kernel
    correlated = (
        rows.length
        * columns.length
        * taps
        / (rows.stride * columns.stride)
        * filters
        * time_per_step(channels, itemsize)
    )
    return (
        rows.outputs * columns.outputs * (filters + FOLD_STEPS) * time_per_step(taps * channels, itemsize) < correlated
    )


def _fold(grad: Plain, weight: Plain, geometry: Geometry, result: Plain) -> None:
    chunk = max(FOLD_BYTES // (grad[0].nbytes // len(weight) * weight.shape[1]), 1) * get_num_threads()
    rows, columns = ((axis.stride, axis.dilation, axis.before) for axis in geometry[:2])
    for part in (slice(i, i + chunk) for i in range(0, len(grad), chunk)):
        windows = gemm.matmul(grad[part].reshape(-1, len(weight)), weight)
        windows = windows.reshape(*grad[part].shape[:3], geometry.rows.kernel, -1)
        launch(kernels.fold, len(windows), windows.size, windows, rows, columns, result[part])


@planned
def input_gradient(grad: Plain, weight: Plain, geometry: Geometry) -> Plain:
    result = empty((len(grad), geometry.rows.length, geometry.columns.length, geometry.channels), grad.dtype)
    if _folds(geometry, grad.itemsize):
        by_window = contiguous(weight.transpose(0, 2, 3, 1)).reshape(geometry.filters, -1)
        _fold(channels_last(grad), by_window, geometry, result)
        return channels_first(result)
    phases, has_gaps = plans.backward(geometry, grad.itemsize)
    if has_gaps:
        assign(result, constant(0, grad.dtype))
    grad, weight, no_bias = channels_last(grad), contiguous(weight), zeros([geometry.channels], grad.dtype)
    for plan in phases:
        _correlate(grad, weight, no_bias, result, plan, geometry, True)
    return channels_first(result)


@planned
def parameter_gradients(x: Plain, grad: Plain, geometry: Geometry) -> tuple[Plain, Plain]:
    x, grad = channels_last(x), channels_last(grad)
    plan, work = plans.forward(geometry, x.itemsize), geometry.multiply_adds(len(x))
    filters, channels, kernel_rows, kernel_columns = geometry.weight_shape
    depth = channels * kernel_rows * kernel_columns
    sums = PerPart([(depth + 1) * filters], x.dtype)  # the last row is the bias's
    if _is_depthwise(geometry):
        _sweep(kernels.accumulate_depthwise, work / 4, plan, x, grad, sums)
    else:
        height, width, columns = choose_shape(filters // geometry.groups, x.itemsize)
        # The cells of one row of a window are often side by side in memory, which allows a faster tile.
        run = channels * (kernel_columns if geometry.groups == geometry.columns.dilation == 1 else 1)
        adjacent = run % ADJACENT_SHAPES[width] == 0
        kernel = kernels.accumulate(ADJACENT_SHAPES[width] if adjacent else height, width, adjacent)
        panels = plans.panels(geometry.groups, channels, filters // geometry.groups, columns, 0, 0)
        panel = PerPart([min(BLOCK_BYTES // x.itemsize, MOST_BLOCK_PIXELS * columns)], x.dtype)
        tables = table((np.arange(depth + 1, dtype=np.int64) * filters, panels))
        _sweep(kernel, work / MULTIPLY_ADDS_PER_COST, plan, x, grad, sums, *tables, panel)
    weight = total(sums, 0, depth * filters).reshape(kernel_rows, kernel_columns, channels, filters)
    return contiguous(weight.transpose(3, 2, 0, 1)), total(sums, depth * filters, filters)
