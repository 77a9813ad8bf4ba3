"""Convolution on the Numba kernels. The three functions at the end have the signatures of those in `reference`."""

import math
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
from .geometry import SINGLE, Axis, Geometry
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
    groups, cells = geometry.groups, math.prod(geometry.kernel)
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
    work = len(x) * plan.rows * plan.columns * y.shape[-1] * depth
    if _is_depthwise(geometry):
        _sweep(kernels.correlate_depthwise, work / 4, plan, x, y, packed, finish)
        return
    height, width, columns = choose_shape(y.shape[-1] // geometry.groups, x.itemsize)
    blocks, panels = -(-depth * columns * x.itemsize // BLOCK_BYTES), _panels(geometry, x.itemsize, transposed)[0]
    arguments = plan, x, y, packed.reshape(-1), table(panels), -(-depth // blocks), finish
    _sweep(kernels.correlate(height, width), work / MULTIPLY_ADDS_PER_COST, *arguments)


@planned
def pack(weight: Plain, bias: Plain | None, geometry: Geometry, batch: int) -> Plain:
    """The parameters as `convolve` reads them. With a `batch` of 0, they are for the direct method."""
    if winograd.pays(geometry, batch, weight.dtype):
        return winograd.transformed(_packed(weight, bias, winograd.taps(geometry), geometry, False), weight)
    return _packed(weight, bias, np.arange(weight[0, 0].size), geometry, False)


@planned
def convolve(x: Plain, packed: Plain, geometry: Geometry, addend: Plain | None = None, *then: Any) -> Plain:
    """It may go on to add an array, and then to apply PReLU's slopes or a ReLU's clamp: see `finishing`."""
    y = empty((len(x), *geometry.outputs, geometry.filters), x.dtype)
    x, finish = channels_last(x), finishing(y, addend if addend is None else channels_last(addend), *then)
    if packed.ndim == 4:
        winograd.correlate(x, packed, geometry.axes, y, finish)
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
    rows, columns, channels, filters, groups, planes = geometry
    taps = rows.kernel * columns.kernel
    if groups > 1 or columns.dilation > 1:
        return False
    steps = filters * planes.kernel / planes.stride if planes else filters
    pixels = rows.length * columns.length / (rows.stride * columns.stride)
    folded = rows.outputs * columns.outputs * (steps + FOLD_STEPS) * time_per_step(taps * channels, itemsize)
    return folded < pixels * taps * steps * time_per_step(channels, itemsize)


def _window_gradients(grad: Plain, weight: Plain, geometry: Geometry) -> Plain:
    """For each plane of the input, the gradient of each of its windows. The weight is (F, kh, kw, C[, kd])."""
    cells = math.prod(weight.shape[1:4])
    if geometry.planes is None:
        return gemm.matmul(grad.reshape(-1, len(weight)), weight.reshape(len(weight), cells))
    # That of a convolution along the planes alone, whose channels are the cells of a window.
    rows, columns = (SINGLE._replace(length=axis.outputs) for axis in geometry[:2])
    along_planes = geometry._replace(rows=rows, columns=columns, channels=cells)
    return _correlate_back(grad, weight, along_planes)


def _fold(grad: Plain, weight: Plain, geometry: Geometry) -> Plain:
    result = empty((len(grad), *geometry.lengths, geometry.channels), grad.dtype)
    weight, outputs = contiguous(np.moveaxis(weight, (-2, -1), (1, 2))), geometry.outputs[-2:]
    sample_bytes = math.prod((*geometry.lengths[:-2], *outputs, *weight.shape[1:4])) * grad.itemsize
    chunk = max(FOLD_BYTES // sample_bytes, 1) * get_num_threads()
    rows, columns = ((axis.stride, axis.dilation, axis.before) for axis in geometry[:2])
    for part in (slice(i, i + chunk) for i in range(0, len(grad), chunk)):
        images = result[part].reshape(-1, *result.shape[-3:])
        windows = _window_gradients(grad[part], weight, geometry).reshape(len(images), *outputs, weight.shape[1], -1)
        launch(kernels.fold, len(windows), windows.size, windows, rows, columns, images)
    return result


def _correlate_back(grad: Plain, weight: Plain, geometry: Geometry) -> Plain:
    result, weight = empty((len(grad), *geometry.lengths, geometry.channels), grad.dtype), contiguous(weight)
    phases, has_gaps = plans.backward(geometry, grad.itemsize)
    if has_gaps:
        assign(result, constant(0, grad.dtype))
    for plan in phases:
        packed = _packed(weight, None, plan.taps, geometry, True)
        _correlate(grad, packed, result, plan, geometry, True, finishing(result))
    return result


@planned
def _input_gradient(grad: Plain, weight: Plain, geometry: Geometry, batch: int) -> Plain:
    grad, swapped = channels_last(grad), geometry._replace(channels=geometry.filters, filters=geometry.channels)
    if not winograd.pays(swapped, batch, grad.dtype):
        return channels_first((_fold if _folds(geometry, grad.itemsize) else _correlate_back)(grad, weight, geometry))
    # At stride 1 it is itself a convolution, with the filters reversed and the rest of their span as padding.
    axes = [
        Axis(a.outputs, a.kernel, 1, a.dilation, a.span - 1 - a.before, a.span - 1 - a.after) for a in geometry.axes
    ]
    packed = winograd.transformed(_packed(weight, None, winograd.taps(geometry)[::-1], geometry, True), weight)
    result = empty((len(grad), *geometry.lengths, geometry.channels), grad.dtype)
    winograd.correlate(grad, packed, axes, result, finishing(result))
    return channels_first(result)


@planned
def _parameter_gradients(x: Plain, grad: Plain, geometry: Geometry, batch: int) -> tuple[Plain, Plain]:
    x, grad = channels_last(x), channels_last(grad)
    if winograd.pays(geometry, batch, x.dtype):
        weight, bias = winograd.parameter_gradients(x, grad, geometry.axes)
        return contiguous(weight.transpose(4, 3, 2, 0, 1)).reshape(geometry.weight_shape), bias
    plan, work = plans.forward(geometry, x.itemsize), geometry.multiply_adds(len(x))
    filters, channels, *window = geometry.weight_shape
    depth = channels * math.prod(window)
    sums = PerPart([(depth + 1) * filters], x.dtype)  # the last row is the bias's
    if _is_depthwise(geometry):
        _sweep(kernels.accumulate_depthwise, work / 4, plan, x, grad, sums)
    else:
        height, width, columns = choose_shape(filters // geometry.groups, x.itemsize)
        # The cells of one row of a window are often side by side in memory, which allows a faster tile.
        run = channels * (window[-1] if geometry.groups == geometry.columns.dilation == 1 else 1)
        adjacent = run % ADJACENT_SHAPES[width] == 0
        kernel = kernels.accumulate(ADJACENT_SHAPES[width] if adjacent else height, width, adjacent)
        panels = plans.panels(geometry.groups, channels, filters // geometry.groups, columns, 0, 0)
        panel = PerPart([min(BLOCK_BYTES // x.itemsize, MOST_BLOCK_PIXELS * columns)], x.dtype)
        tables = table((np.arange(depth + 1, dtype=np.int64) * filters, panels))
        _sweep(kernel, work / MULTIPLY_ADDS_PER_COST, plan, x, grad, sums, *tables, panel)
    weight = total(sums, 0, depth * filters).reshape(-1, channels, filters)
    return contiguous(weight.T).reshape(geometry.weight_shape), total(sums, depth * filters, filters)


def _fast_or_direct(function: Any) -> Any:
    def run(images: Plain, *others: Any) -> Any:
        try:
            return function(images, *others, len(images))
        except Declined:  # Winograd's method has met an infinity, a NaN or a weight of 0
            return function(images, *others, 0)

    return run


forward, input_gradient, parameter_gradients = map(_fast_or_direct, (_forward, _input_gradient, _parameter_gradients))
