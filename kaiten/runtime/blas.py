"""Matrix products on kaiten's threads.

BLAS has a thread pool of its own, whose threads spin for a while after each product and so take the cores from the
kernel that follows. Its size is one setting for the whole process, which no thread can borrow safely. A large real
product therefore goes to `gemm` or, if it is thin, is cut into pieces that are too small for BLAS to share out.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import buffers
from .layout import wants_kernel
from .threads import parallel

SMALL_PRODUCT = 1 << 18  # in multiply-adds; BLAS keeps these on one thread
THINNEST = 4  # with fewer rows or columns, most of a tile would be empty
MULTIPLY_ADDS_PER_COST = 40
ROWS, DEPTH, COLUMNS = range(3)


def matmul(a: NDArray[Any], b: NDArray[Any], bias: NDArray[Any] | None = None) -> Any:
    """`a @ b + bias` for matrices, or stacks of them, whose shapes fit. A `bias` is a vector in the product's dtype."""
    work = max(a.size * b.shape[-1], b.size * a.shape[-2])
    if work > SMALL_PRODUCT and a.size and b.size and (dtype := np.result_type(a, b)).char in "fd":
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        if min(a.shape[-2], b.shape[-1]) >= THINNEST and wants_kernel(work / 128, dtype):
            from . import gemm

            return gemm.matmul(a, b, bias)
        y = _in_pieces(a, b)
    else:
        y = a @ b
    return y if bias is None else np.add(y, bias, out=y)


def _in_pieces(a: NDArray[Any], b: NDArray[Any]) -> Any:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if a.ndim + b.ndim > 4 else ()
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    y, work = buffers.empty((*batch, rows, columns), a.dtype), rows * depth * columns
    cost = y.size * depth / MULTIPLY_ADDS_PER_COST
    if batch and work <= SMALL_PRODUCT:
        a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + b.shape[-2:])
        parallel(lambda start, stop: np.matmul(a[start:stop], b[start:stop], out=y[start:stop]), batch[0], cost)
        return y

    # Cut the larger operand into runs of memory, unless one run alone is too much.
    lengths = {ROWS: rows, DEPTH: depth, COLUMNS: columns}
    larger, axis = (a, ROWS) if rows >= columns else (b, DEPTH)
    axis += abs(larger.strides[-1]) > abs(larger.strides[-2])
    if work > SMALL_PRODUCT * lengths[axis]:
        axis = max(lengths, key=lengths.__getitem__)
    step = max(SMALL_PRODUCT * lengths[axis] // work, 1)

    def multiply(start: int, stop: int) -> Any:
        pieces = [slice(at, min(at + step, stop)) for at in range(start, stop, step)]
        if axis == DEPTH:
            return sum(a[..., piece] @ b[..., piece, :] for piece in pieces)
        for piece in pieces:
            i, j = (piece, slice(None)) if axis == ROWS else (slice(None), piece)
            np.matmul(a[..., i, :], b[..., j], out=y[..., i, j])

    sums = parallel(multiply, lengths[axis], cost)
    return functools.reduce(np.add, sums) if axis == DEPTH else y
