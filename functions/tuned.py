"""Dropout, resizing and RMS normalisation on Numba kernels, each with the signature of its NumPy reference."""

import math
from typing import Any

import numpy as np

from kaiten.runtime import buffers
from kaiten.runtime.jit import kernel
from kaiten.runtime.layout import contiguous, map_elements
from kaiten.runtime.planning import Declined, empty, launch, planned, table
from kaiten.support.types import Plain

from . import kernels
from .interpolation import Sparse


@kernel
def _keep(start: int, stop: int, y: Any, x: Any, keep: Any, scale: float) -> None:
    factor, zero = x.dtype.type(scale), x.dtype.type(0)
    for i in range(np.uint64(start), np.uint64(stop)):  # with no test for a negative index, LLVM makes vectors
        y[i] = x[i] * factor if keep[i] else zero


@planned
def kept(x: Plain, keep: Plain, scale: float) -> Plain:
    if np.broadcast_shapes(x.shape, keep.shape) != x.shape:
        raise Declined
    return map_elements(_keep, [x, np.broadcast_to(keep, x.shape)], scale)


@planned
def resampled(x: Plain, axis: int, matrix: Sparse) -> Plain:
    if x.shape[axis] != matrix.shape[1]:
        raise Declined
    order = list(range(x.ndim)) if x.flags.c_contiguous or 0 in x.strides else buffers.memory_order(x)
    x, at = contiguous(x.transpose(order)), order.index(axis)
    y = empty((*x.shape[:at], matrix.shape[0], *x.shape[at + 1 :]), x.dtype)
    source, target = (a.reshape(math.prod(a.shape[:at]), a.shape[at], -1) for a in (x, y))
    terms = table((matrix.starts, matrix.sources, matrix.weights.astype(x.dtype)))
    launch(kernels.resample, len(target) * matrix.shape[0], x.size + y.size, source, *terms, target)
    return buffers.undo_order(y, order)


def _on_rows(row_kernel: Any, eps: float, *arrays: Plain) -> Plain:
    if len({(a.shape, a.dtype) for a in arrays}) > 1:
        raise Declined
    y = empty(arrays[0].shape, arrays[0].dtype)
    *given, result = (contiguous(a).reshape(-1, y.shape[-1]) for a in (*arrays, y))
    launch(row_kernel, len(result), y.size, *given, eps, result)
    return y


@planned
def over_rms(x: Plain, eps: float) -> Plain:
    return _on_rows(kernels.over_rms, eps, x)


@planned
def over_rms_gradient(x: Plain, grad: Plain, eps: float) -> Plain:
    return _on_rows(kernels.over_rms_gradient, eps, x, grad)
