"""The kernels that the runtime itself needs: matrix products and transposition, on flat memory with given strides."""

import functools
from typing import Any

from .jit import helper, kernel
from .tile import SHAPES, tile
from .vectors import lanes, load, splat, store, transpose_square

SMALL_WIDTH = 2
SMALL_HEIGHT = SHAPES[SMALL_WIDTH]


@helper
def copy_transposed(
    source: Any, at: int, source_step: int, target: Any, to: int, target_step: int, rows: int, columns: int
) -> None:
    """`target[j, i] = source[i, j]` for `rows` values of i and `columns` of j."""
    side = lanes(source)
    for j in range(0, columns, side):
        for i in range(0, rows, side):
            transpose_square(
                source,
                at + i * source_step + j,
                source_step,
                target,
                to + j * target_step + i,
                target_step,
                rows - i,
                columns - j,
            )


@kernel
def transpose(start: int, stop: int, source: Any, target: Any, block: int) -> None:
    """Transposes each of a stack of matrices. It takes a range of their blocks of `block` columns."""
    _, rows, columns = source.shape
    blocks = (columns + block - 1) // block
    for position in range(start, stop):
        at, j = position // blocks * rows * columns, position % blocks * block
        for i in range(0, rows, lanes(source)):  # a few rows at a time, so that the prefetcher can follow them
            count = min(lanes(source), rows - i)
            copy_transposed(
                source, at + i * columns + j, columns, target, at + j * rows + i, rows, count, min(block, columns - j)
            )


@helper
def _pack(b: Any, at: int, row_step: int, column_step: int, depth: int, count: int, panel: Any, columns: int) -> None:
    """Copy `count` columns of `b` into the rows of `panel`. One of the two steps is 1."""
    if column_step == 1:
        for k in range(depth):
            for j in range(0, columns, lanes(b)):
                store(panel, k * columns + j, lanes(b), load(b, at + k * row_step + j, count - j))
    else:
        if count < columns:  # leftovers could be subnormal numbers, which are slow even in lanes that are thrown away
            for i in range(0, depth * columns, lanes(b)):
                store(panel, i, lanes(b), splat(b, 0))
        copy_transposed(b, at, column_step, panel, 0, columns, count, depth)


@functools.cache
def multiply(height: int, width: int) -> Any:
    """The kernel for `c = a @ b + bias`, on tiles of one shape."""

    def multiply(part: Any, a: Any, b: Any, bias: Any, c: Any, plan: Any, panel: Any, block: Any) -> None:
        """`part` holds the ranges of matrices, rows and columns to fill.

        `panel` is scratch memory. So is `block`, into which
        the rows of `a` are gathered if its elements are `a_step` apart along them, and otherwise it is `a` itself.
        """
        starts, a_rows, a_steps, c_rows, (a_step, b_row_step, b_column_step, row_block, depth_block) = plan
        depth, columns = a_steps.size, width * lanes(a)
        initial = depth_block * columns  # where in the panel the bias goes
        for matrix in range(part[0], part[1]):
            a_at, b_at, c_at = starts[matrix, 0], starts[matrix, 1], starts[matrix, 2]
            for first in range(part[2], part[3], row_block):
                last = min(first + row_block, part[3]) - 1
                for k in range(0, depth, depth_block):
                    end = min(k + depth_block, depth)
                    left = block, a_at
                    if a_step != 1:
                        left = block, -a_rows[first] - k
                        copy_transposed(
                            a, a_at + k * a_step + first, a_step, block, 0, a_rows[1], end - k, last + 1 - first
                        )
                    for j in range(part[4], part[5], columns):
                        count = min(columns, part[5] - j)
                        _pack(
                            b,
                            b_at + k * b_row_step + j * b_column_step,
                            b_row_step,
                            b_column_step,
                            end - k,
                            count,
                            panel,
                            columns,
                        )
                        for v in range(0, columns, lanes(a)):
                            store(
                                panel, initial + v, lanes(a), load(bias, j + v, count - v) if bias.size else splat(a, 0)
                            )
                        right, result = (panel, -k * columns, initial if k == 0 else -1), (c, c_at + j, c_rows, count)
                        for r in range(first, last + 1, height):
                            tile(height, width, False, left, (a_rows, r, last), (a_steps, k, end), right, result)

    return kernel(multiply)


@kernel
def multiply_small(a: Any, b: Any, c: Any, panel: Any, tables: Any) -> None:
    """`c = a @ b` for small matrices, each given as `(memory, start, rows, columns, row step, column step)`.

    `panel` is scratch for one row more than `b` has, of `SMALL_WIDTH` vectors, and `tables` is (3, longest side).
    """
    rows, depth, columns = a[2], a[3], SMALL_WIDTH * lanes(panel)
    a_rows, steps, c_rows = tables[0], tables[1], tables[2]
    for i in range(tables.shape[1]):
        a_rows[i], steps[i], c_rows[i] = i * a[4], i * a[5], i * c[4]
    for j in range(0, columns, lanes(panel)):
        store(panel, depth * columns + j, lanes(panel), splat(panel, 0))  # where the sums start
    for j in range(0, b[3], columns):
        count = min(columns, b[3] - j)
        _pack(b[0], b[1] + j * b[5], b[4], b[5], depth, count, panel, columns)
        right, result = (panel, 0, depth * columns), (c[0], c[1] + j, c_rows, count)
        for r in range(0, rows, SMALL_HEIGHT):
            tile(SMALL_HEIGHT, SMALL_WIDTH, False, a[:2], (a_rows, r, rows - 1), (steps, 0, depth), right, result)


@kernel
def sum_rows(x: Any, total: Any) -> None:
    """Add the rows of `x` to `total`, a block at a time so that no running sum grows long."""
    rows, width = x.shape
    for first in range(0, rows, 16):
        for j in range(0, width, lanes(x)):
            block = splat(x, 0)
            for row in range(first, min(first + 16, rows)):
                block += load(x, row * width + j, width - j)
            store(total, j, width - j, load(total, j, width - j) + block)
