"""Real matrix products on the tile kernel.

At the sizes of a network's layers it is faster than BLAS: it reads the left matrix where it lies, adds the bias as it
stores, and needs no second thread pool, whose threads would spin after each product and take the next kernel's cores.
"""

from typing import Any

import numpy as np

from ..support.types import Plain
from . import kernels
from .elementwise import apply_loop, converted
from .layout import contiguous
from .planning import Declined, PerPart, empty, launch, listing, planned, table
from .threads import count_parts
from .tile import choose_shape

PANEL_BYTES = 32 << 10  # a panel of the right matrix should stay in the first-level cache
ROW_BLOCK = 528  # and this many rows of the left one, as far as they meet the panel, in the second
DEEPEST_BLOCK = 192
THINNEST = 4  # with fewer rows or columns, most of a tile would be empty
MULTIPLY_ADDS_PER_COST = 16


def _flat(a: Plain) -> tuple[Plain, tuple[int, ...]]:
    """The memory that `a` spans, as a vector, and its strides in elements. One of the last two is 1."""
    if a.flags.c_contiguous:
        return a.reshape(-1), (*(stride // a.itemsize for stride in a.strides[:-2]), a.shape[-1], 1)
    if min(a.strides) < 0 or a.itemsize not in a.strides[-2:] or any(stride % a.itemsize for stride in a.strides):
        return _flat(contiguous(a))
    strides = tuple([stride // a.itemsize for stride in a.strides])
    return listing.get().span(a), strides


def _starts(y: Plain, *operands: tuple[Plain, tuple[int, ...]]) -> Any:
    """Where each matrix of the two operands, which come with their strides, and of the result starts."""

    def offsets(a: Plain, strides: Any) -> Any:
        grids: Any = np.indices(a.shape[:-2], np.int64, sparse=True)
        return np.broadcast_to(sum(grid * stride for grid, stride in zip(grids, strides)), y.shape[:-2]).ravel()

    columns = [offsets(*operand) for operand in operands]
    return np.stack([*columns, np.arange(len(columns[0])) * y.shape[-2] * y.shape[-1]], 1).astype(np.int64)


@planned
def matmul(a: Plain, b: Plain, bias: Plain | None = None) -> Plain:
    """`a @ b + bias` for matrices, or stacks of them, whose shapes fit. A `bias` is a vector in the product's dtype."""
    if not (a.size and b.size) or (dtype := np.result_type(a, b)).char not in "fd":
        raise Declined
    a, b = converted(a, dtype), converted(b, dtype)
    if min(a.shape[-2], b.shape[-1]) >= THINNEST:
        return _in_tiles(a, b, bias)
    y = _thin(a, b) if a.shape[-2] <= b.shape[-1] else contiguous(_thin(b.mT, a.mT).mT)
    return y if bias is None else apply_loop(np.add, 0, y, y, bias)


def _result(a: Plain, b: Plain) -> Plain:
    return empty((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), a.dtype)


def _thin(a: Plain, b: Plain) -> Plain:
    (a_flat, a_strides), (b_flat, b_strides), y = _flat(contiguous(a)), _flat(b), _result(a, b)
    starts, sizes = _starts(y, (a, a_strides), (b, b_strides)), (*a.shape[-2:], b.shape[-1], *b_strides[-2:])
    count = len(starts) * b.shape[-1]
    launch(kernels.multiply_thin, count, count * a.shape[-1] / 4, a_flat, b_flat, y.reshape(-1), table(starts), sizes)
    return y


def _in_tiles(a: Plain, b: Plain, bias: Plain | None) -> Plain:
    (a_flat, a_strides), (b_flat, b_strides), y = _flat(a), _flat(b), _result(a, b)
    (rows, depth), count, starts = a.shape[-2:], b.shape[-1], _starts(y, (a, a_strides), (b, b_strides))
    height, width, columns = choose_shape(count, a.itemsize)
    depth_block = -(-depth // -(-depth // min(PANEL_BYTES // (columns * a.itemsize), DEEPEST_BLOCK)))
    gathers = a_strides[-1] != 1  # reading down a column of a wide matrix would use only a few of the cache's sets
    row_step = -(-depth_block // 16) * 16 + 16 if gathers else a_strides[-2]

    # Threads share out the matrices, or else the longer side, so that each copies as little as it can.
    cost, ends = y.size * depth / MULTIPLY_ADDS_PER_COST, (len(starts), rows, count)
    parts = count_parts(y.size, cost)
    axis, unit = (0, 1) if len(starts) >= parts else (2, columns) if count >= max(rows, 2 * parts * columns) else (1, 1)

    lines = [
        np.arange(length, dtype=np.int64) * step for length, step in [(rows + 1, row_step), (depth, 1), (rows, count)]
    ]
    blocks, units = (
        (a_strides[-1], *b_strides[-2:], ROW_BLOCK, depth_block),
        tuple(unit * (i == axis) for i in range(3)),
    )
    launch(
        kernels.multiply(height, width),
        -(-ends[axis] // unit),
        cost,
        *(a_flat, b_flat, np.empty(0, a.dtype) if bias is None else contiguous(bias), y.reshape(-1)),
        table((starts, *lines, blocks, units, ends)),
        PerPart([(depth_block + 1) * columns], a.dtype),
        PerPart([min(rows, ROW_BLOCK) * row_step], a.dtype) if gathers else a_flat,
    )
    return y


def in_panels(b: Plain, bias: Plain | None, columns: int) -> Plain:
    """The matrix `b` as panels of so many `columns`, each with a last row from which a tile's sums start."""
    (flat, strides), (depth, count) = _flat(b), b.shape
    packed = empty((-(-count // columns), depth + 1, columns), b.dtype)
    bias = np.empty(0, b.dtype) if bias is None else contiguous(bias)
    launch(kernels.pack_panels, len(packed), packed.size, flat, strides, count, bias, packed)
    return packed
