"""The kernels that the runtime itself needs: matrix products, transposition and sums, on flat memory."""

import functools
from typing import Any

import numpy as np

from .jit import helper, kernel
from .native import vector_at
from .tile import SHAPES, tile
from .vectors import lane_sum, lanes, load, multiply_add, select, splat, store, transpose_square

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


@helper
def _transpose_thin(source: Any, target: Any, at: int, first: int, end: int) -> None:
    _, rows, columns = source.shape
    numbers = vector_at(target, np.int64(source.ctypes.data), source.size)
    if columns < rows:
        for k in range(first, end):
            for i in range(rows):
                target[np.uint64(at + k * rows + i)] = numbers[np.uint64(at + i * columns + k)]
        return
    for j in range(first, end, 256):
        for i in range(rows):
            for k in range(j, min(j + 256, end)):
                target[np.uint64(at + k * rows + i)] = numbers[np.uint64(at + i * columns + k)]


@kernel
def transpose(start: int, stop: int, source: Any, target: Any, block: int) -> None:
    """Transposes each of a stack of matrices. It takes a range of their blocks of `block` columns."""
    _, rows, columns = source.shape
    blocks = (columns + block - 1) // block
    for position in range(start, stop):
        at, j = position // blocks * rows * columns, position % blocks * block
        if 2 * min(rows, columns) <= lanes(source):  # as for a picture's colours, most of each square would be empty
            _transpose_thin(source, target, at, j, min(j + block, columns))
            continue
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


@kernel
def pack_panels(start: int, stop: int, b: Any, steps: Any, count: int, bias: Any, packed: Any) -> None:
    depth, columns = packed.shape[1] - 1, packed.shape[2]
    for p in range(start, stop):
        j, panel = p * columns, packed[p]
        _pack(b, j * steps[1], steps[0], steps[1], depth, min(columns, count - j), panel, columns)
        for v in range(0, columns, lanes(b)):
            store(panel, depth * columns + v, lanes(b), load(bias, j + v, count - j - v) if bias.size else splat(b, 0))


@helper
def _share(start: int, stop: int, unit: int, end: int) -> tuple[int, int]:
    return start * unit, min(stop * unit, end) if unit else end


@functools.cache
def multiply(height: int, width: int) -> Any:
    """The kernel for `c = a @ b + bias`, on tiles of one shape."""

    def multiply(start: int, stop: int, a: Any, b: Any, bias: Any, c: Any, plan: Any, panel: Any, block: Any) -> None:
        """The range is of the matrices, the rows or the columns: the one whose unit in the plan is not 0.

        `panel` is scratch memory. So is `block`, into which the rows of `a` are gathered if its elements are `a_step`
        apart along them, and otherwise it is `a` itself.
        """
        starts, a_rows, a_steps, c_rows, (a_step, b_row_step, b_column_step, row_block, depth_block), units, ends = plan
        outer = _share(start, stop, units[0], ends[0]) + _share(start, stop, units[1], ends[1])
        part = outer + _share(start, stop, units[2], ends[2])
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


@helper
def _dot(a: Any, at: int, b: Any, to: int, depth: int) -> Any:
    n, k = lanes(a), 0
    s0 = s1 = s2 = s3 = splat(a, 0)
    while k + 4 * n <= depth:
        s0 = multiply_add(load(a, at + k, n), load(b, to + k, n), s0)
        s1 = multiply_add(load(a, at + k + n, n), load(b, to + k + n, n), s1)
        s2 = multiply_add(load(a, at + k + 2 * n, n), load(b, to + k + 2 * n, n), s2)
        s3 = multiply_add(load(a, at + k + 3 * n, n), load(b, to + k + 3 * n, n), s3)
        k += 4 * n
    for rest in range(k, depth, n):
        s0 = multiply_add(load(a, at + rest, depth - rest), load(b, to + rest, depth - rest), s0)
    return lane_sum((s0 + s1) + (s2 + s3))


@kernel
def multiply_thin(start: int, stop: int, a: Any, b: Any, c: Any, starts: Any, sizes: Any) -> None:
    """`c = a @ b`, where `a` is contiguous and has too few rows for a tile. It takes a range of all the columns."""
    rows, depth, columns, b_row_step, b_column_step = sizes
    while start < stop:
        matrix, first = divmod(start, columns)
        end = min(columns, first + stop - start)
        a_at, b_at, c_at = starts[matrix, 0], starts[matrix, 1], starts[matrix, 2]
        if b_row_step == 1:
            for j in range(first, end):
                for i in range(rows):
                    c[c_at + i * columns + j] = _dot(a, a_at + i * depth, b, b_at + j * b_column_step, depth)
        for k in range(0, 0 if b_row_step == 1 else depth, 16):  # a few rows of `b` at a time, for the prefetcher
            for j in range(first, end, lanes(a)):
                for i in range(rows):
                    total, to = splat(a, 0), c_at + i * columns + j
                    for row in range(k, min(k + 16, depth)):
                        total = multiply_add(
                            load(b, b_at + row * b_row_step + j, end - j), a[a_at + i * depth + row], total
                        )
                    store(c, to, end - j, total + load(c, to, end - j) if k else total)
        start += end - first


@helper
def clear(array: Any, start: int, stop: int) -> None:
    for i in range(start, stop, lanes(array)):
        store(array, i, stop - i, splat(array, 0))


@kernel
def sum_rows(start: int, stop: int, x: Any, total: Any) -> None:
    """Add up a range of the rows of `x`, a block at a time so that no running sum grows long."""
    width = x.shape[1]
    clear(total, 0, width)
    for first in range(start, stop, 16):
        for j in range(0, width, lanes(x)):
            block = splat(x, 0)
            for row in range(first, min(first + 16, stop)):
                block += load(x, row * width + j, width - j)
            store(total, j, width - j, load(total, j, width - j) + block)


@kernel
def add_parts(start: int, stop: int, parts: Any, first: int, y: Any) -> None:
    """`y = parts.sum(0)[first:]`, on a range of `y`."""
    for i in range(start, stop, lanes(y)):
        total = load(parts, first + i, stop - i)
        for part in range(1, len(parts)):
            total += load(parts, part * parts.shape[1] + first + i, stop - i)
        store(y, i, stop - i, total)


@helper
def finished(value: Any, at: int, channel: int, count: int, finish: Any) -> Any:
    """A vector of results after the steps in `finish`: an addend, and slopes or a clamp. An empty array is none."""
    addend, slopes, low, high = finish
    if addend.size:
        value += load(addend, at, count)
    if slopes.size:
        return select(value > 0, value, value * load(slopes, channel, count))
    return select(value <= low, low, select(value >= high, high, value)) if low == 0 else value


@kernel
def choose(start: int, stop: int, y: Any, condition: Any, a: Any, b: Any) -> None:
    """`np.where` on flat memory. A choice may be a single number."""
    first, end = np.uint64(start), np.uint64(stop)  # with no test for a negative index, LLVM makes vectors
    if a.size == y.size == b.size:
        for i in range(first, end):
            yes, no = a[i], b[i]
            y[i] = yes if condition[i] else no
    elif a.size == b.size:
        yes, no = a[0], b[0]
        for i in range(first, end):
            y[i] = yes if condition[i] else no
    else:
        whole, single, is_first = (a, b[0], True) if a.size == y.size else (b, a[0], False)
        for i in range(first, end):
            value = whole[i]
            y[i] = value if condition[i] == is_first else single


@kernel
def holds_anywhere(start: int, stop: int, condition: Any) -> bool:
    found = False
    for i in range(np.uint64(start), np.uint64(stop)):
        found |= condition[i]
    return found


@kernel
def is_not_finite(start: int, stop: int, x: Any) -> bool:
    n, even, odd = lanes(x), splat(x, 0), splat(x, 0)
    for i in range(start, stop, 2 * n):
        even = multiply_add(load(x, i, stop - i), 0, even)
        odd = multiply_add(load(x, i + n, stop - i - n), 0, odd)
    return bool(lane_sum(even + odd) != 0)
