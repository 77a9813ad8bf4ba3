"""Convolution on the Numba kernels. The three functions at the end have the signatures of those in `reference`."""

from typing import Any

import numpy as np

from kaiten.runtime import gemm
from kaiten.runtime.elementwise import assign
from kaiten.runtime.layout import channels_first, channels_last, contiguous, finishing, total
from kaiten.runtime.planning import Declined, PerPart, constant, empty, launch, planned, table
from kaiten.runtime.threads import get_num_threads
from kaiten.runtime.tile import ADJACENT_SHAPES, choose_shape, time_per_step
from kaiten.support.types import Plain

from . import kernels, plans
from .geometry import Geometry
from .plans import Plan
from .winograd import tuned as winograd

BLOCK_BYTES = 24 << 10  # the part of the right matrix that tiles share should stay in the first-level cache
MOST_BLOCK_PIXELS = 128  # for the weight gradient, whose left matrix must fit beside it
FOLD_BYTES = 512 << 10
FOLD_STEPS = 24  # storing a window and adding it in cost about as much as this many more filters
MULTIPLY_ADDS_PER_COST = 16


def _sweep(kernel: Any, cost: float, plan: Plan, x: Plain, other: Plain, *args: Any) -> None:
    scratch = PerPart([plan.scratch_size], x.dtype) if plan.scratch_size else x.reshape(-1)
    launch(kernel, len(x) * plan.rows, cost, scratch, x.reshape(-1), other.reshape(-1), table(plan.tables), *args)


def _is_depthwise(geometry: Geometry) -> bool:
    return geometry.channels == geometry.filters == geometry.groups


def _panels(geometry: Geometry, itemsize: int, transposed: bool) -> tuple[Plain, int, int, int]:
    """The table of panels, their width, and the steps in the weight between channels that are read, and written."""
    groups, cells = geometry.groups, geometry.rows.kernel * geometry.columns.kernel
    if _is_depthwise(geometry):
        return np.array([[0, 0, groups, 0]], np.int64), groups, 0, cells
    sources, targets = [n // groups for n in geometry[2:4]][:: -1 if transposed else 1]
    columns = choose_shape(targets, itemsize)[2]
    steps = (targets * cells, cells) if transposed else (cells, sources * cells)
    return plans.panels(groups, sources, targets, columns, sources * targets * cells, steps[1]), columns, *steps


def _packed(weight: Plain, bias: Plain | None, taps: Plain, geometry: Geometry, transposed: bool) -> Plain:
    """The weight in panels. If `transposed`, filters will be read and channels written."""
    panels, columns, source_step, target_step = _panels(geometry, weight.itemsize, transposed)
    sources, targets = geometry[2:4][:: -1 if transposed else 1]
    offsets = plans.weight_offsets(taps, sources // geometry.groups, source_step)
    packed = empty((len(panels), len(offsets) + 1, columns), weight.dtype)
    bias = constant([0] * targets, weight.dtype) if bias is None else contiguous(bias)
    flat = contiguous(weight).reshape(-1)
    launch(kernels.pack, len(panels), packed.size, flat, table(offsets), target_step, table(panels), bias, packed)
    return packed


def _correlate(
    x: Plain, packed: Plain, y: Plain, plan: Plan, geometry: Geometry, transposed: bool, finish: Any
) -> None:
    """Fill the cells of `y` that `plan` covers."""
    depth = packed.shape[1] - 1
    work = len(x) * plan.rows * plan.tables[0][1] * y.shape[3] * depth
    if _is_depthwise(geometry):
        _sweep(kernels.correlate_depthwise, work / 4, plan, x, y, packed, finish)
        return
    height, width, columns = choose_shape(y.shape[3] // geometry.groups, x.itemsize)
    blocks, panels = -(-depth * columns * x.itemsize // BLOCK_BYTES), _panels(geometry, x.itemsize, transposed)[0]
    arguments = plan, x, y, packed.reshape(-1), table(panels), -(-depth // blocks), finish
    _sweep(kernels.correlate(height, width), work / MULTIPLY_ADDS_PER_COST, *arguments)


@planned
def pack(weight: Plain, bias: Plain | None, geometry: Geometry, batch: int) -> Plain:
    """The parameters as `convolve` reads them. With a `batch` of 0, they are for the direct method."""
    packed = _packed(weight, bias, np.arange(weight[0, 0].size), geometry, False)
    return winograd.transformed(packed, weight) if winograd.pays(geometry, batch, weight.dtype) else packed


@planned
def convolve(x: Plain, packed: Plain, geometry: Geometry, addend: Plain | None = None, *then: Any) -> Plain:
    """It may go on to add an array, and then to apply PReLU's slopes or a ReLU's clamp: see `finishing`."""
    y = empty((len(x), geometry.rows.outputs, geometry.columns.outputs, geometry.filters), x.dtype)
    x, finish = channels_last(x), finishing(y, addend if addend is None else channels_last(addend), *then)
    if packed.ndim == 4:
        winograd.correlate(x, packed, (geometry.rows.before, geometry.columns.before), y, finish)
    else:
        _correlate(x, packed, y, plans.forward(geometry, x.itemsize), geometry, False, finish)
    return channels_first(y)


@planned
def _forward(x: Plain, weight: Plain, bias: Plain | None, geometry: Geometry, batch: int) -> Plain:
    return convolve(x, pack(weight, bias, geometry, batch), geometry)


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
def _input_gradient(grad: Plain, weight: Plain, geometry: Geometry, batch: int) -> Plain:
    rows, columns, channels, filters, _ = geometry
    result = empty((len(grad), rows.length, columns.length, channels), grad.dtype)
    if winograd.pays(geometry._replace(channels=filters, filters=channels), batch, grad.dtype):
        packed = winograd.transformed(_packed(weight, None, np.arange(9)[::-1], geometry, True), weight)
        winograd.correlate(
            channels_last(grad), packed, (2 - rows.before, 2 - columns.before), result, finishing(result)
        )
        return channels_first(result)
    if _folds(geometry, grad.itemsize):
        by_window = contiguous(weight.transpose(0, 2, 3, 1)).reshape(geometry.filters, -1)
        _fold(channels_last(grad), by_window, geometry, result)
        return channels_first(result)
    phases, has_gaps = plans.backward(geometry, grad.itemsize)
    if has_gaps:
        assign(result, constant(0, grad.dtype))
    grad, weight = channels_last(grad), contiguous(weight)
    for plan in phases:
        _correlate(
            grad, _packed(weight, None, plan.taps, geometry, True), result, plan, geometry, True, finishing(result)
        )
    return channels_first(result)


@planned
def _parameter_gradients(x: Plain, grad: Plain, geometry: Geometry, batch: int) -> tuple[Plain, Plain]:
    x, grad = channels_last(x), channels_last(grad)
    if winograd.pays(geometry, batch, x.dtype):
        weight, bias = winograd.parameter_gradients(x, grad, (geometry.rows.before, geometry.columns.before))
        return contiguous(weight.transpose(3, 2, 0, 1)), bias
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


def _fast_or_direct(function: Any) -> Any:
    def run(images: Plain, *others: Any) -> Any:
        try:
            return function(images, *others, len(images))
        except Declined:  # Winograd's method has met an infinity, a NaN or a weight of 0
            return function(images, *others, 0)

    return run


forward, input_gradient, parameter_gradients = map(_fast_or_direct, (_forward, _input_gradient, _parameter_gradients))
