"""The kernels. Those on images take a range of all the cells, a block at a time, whose planes stay in the cache.

A `grid` is the number of cells down and across an image, the padding above and to the left of it, and a `stack`: the
numbers of images in a volume of the input and of the result, and the kernel, dilation and padding along them.
Differences of infinities are NaNs, so a kernel declines a result that is not finite.
"""

import functools
from typing import Any

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.kernels import clear, finished
from kaiten.runtime.tile import tile
from kaiten.runtime.vectors import lane_sum, lanes, load, multiply_add, prefetch, splat, store


@helper
def _corner(cell: int, grid: Any) -> tuple[int, int, int]:
    """The image, the row and the column at which a cell starts."""
    image, rest = divmod(cell, grid[0] * grid[1])
    return image, rest // grid[1] * 2, rest % grid[1] * 2


@helper
def _next_corner(image: int, row: int, column: int, grid: Any) -> tuple[int, int, int]:
    if column + 2 < 2 * grid[1]:
        return image, row, column + 2
    return (image, row + 2, 0) if row + 2 < 2 * grid[0] else (image + 1, 0, 0)


@helper
def _patch_row(x: Any, at: int, count: int, row: int, column: int) -> Any:
    """Four pixels side by side, times B."""
    _, height, width, channels = x.shape
    d0 = d1 = d2 = d3 = splat(x, 0)
    if 0 <= row < height:
        if 0 <= column < width:
            d0 = load(x, at, count)
        if -1 <= column < width - 1:
            d1 = load(x, at + channels, count)
        if -2 <= column < width - 2:
            d2 = load(x, at + 2 * channels, count)
        if -3 <= column < width - 3:
            d3 = load(x, at + 3 * channels, count)
    return d0 - d2, d1 + d2, d2 - d1, d1 - d3


@helper
def _store_column(planes: Any, to: int, step: int, v0: Any, v1: Any, v2: Any, v3: Any) -> None:
    store(planes, to, lanes(planes), v0)
    store(planes, to + step, lanes(planes), v1)
    store(planes, to + 2 * step, lanes(planes), v2)
    store(planes, to + 3 * step, lanes(planes), v3)


@helper
def _fetch_below(images: Any, at: int) -> None:
    """Ask for the 2×2 pixels at `at`, which a later row of cells will be the first to touch."""
    step = images.shape[3]
    for row in range(2):
        prefetch(images, at + row * images.shape[2] * step)
        prefetch(images, at + row * images.shape[2] * step + step)


@helper
def _source(image: int, tap: int, stack: Any) -> int:
    """The image of the input that an image of the result meets with one tap, or -1 for padding."""
    inputs, outputs, _, dilation, before = stack
    volume, place = divmod(image, outputs)
    place += tap * dilation - before
    return int(volume * inputs + place) if 0 <= place < inputs else -1


@helper
def _transform_tap(x: Any, first: int, count: int, grid: Any, tap: int, planes: Any, pitch: int) -> None:
    _, height, width, channels = x.shape
    (image, row, column), plane, down = _corner(first, grid), planes.shape[1], width * channels
    source = _source(image, tap, grid[4])
    for t in range(count):
        if row == 0 == column:
            source = _source(image, tap, grid[4])
        i, j = row - grid[2] if source >= 0 else -4, column - grid[3]  # a patch above the image is all zeros
        for k in range(0, channels, lanes(x)):
            at, n = ((source * height + i) * width + j) * channels + k, channels - k
            to = t * pitch + tap * channels + k
            _fetch_below(x, at + 6 * down)
            a, b = _patch_row(x, at, n, i, j), _patch_row(x, at + down, n, i + 1, j)
            c, d = _patch_row(x, at + 2 * down, n, i + 2, j), _patch_row(x, at + 3 * down, n, i + 3, j)
            _store_column(planes, to, 4 * plane, a[0] - c[0], b[0] + c[0], c[0] - b[0], b[0] - d[0])
            _store_column(planes, to + plane, 4 * plane, a[1] - c[1], b[1] + c[1], c[1] - b[1], b[1] - d[1])
            _store_column(planes, to + 2 * plane, 4 * plane, a[2] - c[2], b[2] + c[2], c[2] - b[2], b[2] - d[2])
            _store_column(planes, to + 3 * plane, 4 * plane, a[3] - c[3], b[3] + c[3], c[3] - b[3], b[3] - d[3])
        image, row, column = _next_corner(image, row, column, grid)


@kernel
def _transform_patches(x: Any, first: int, count: int, grid: Any, planes: Any, pitch: int) -> None:
    for tap in range(grid[4][2]):  # in order, since the last vector of each runs over into the next
        _transform_tap(x, first, count, grid, tap, planes, pitch)


@helper
def _product_row(planes: Any, at: int) -> Any:
    """Four products side by side, times A."""
    n, plane = lanes(planes), planes.shape[1]
    m1, m2 = load(planes, at + plane, n), load(planes, at + 2 * plane, n)
    return load(planes, at, n) + m1 + m2, m1 - m2 - load(planes, at + 3 * plane, n)


@kernel
def _transform_products(planes: Any, pitch: int, first: int, count: int, grid: Any, y: Any, finish: Any) -> bool:
    _, height, width, filters = y.shape
    (image, row, column), step, down, check = _corner(first, grid), 4 * planes.shape[1], width * filters, splat(y, 0)
    for t in range(count):
        for k in range(0, filters, lanes(y)):
            at, n, to = t * pitch + k, filters - k, ((image * height + row) * width + column) * filters + k
            _fetch_below(y, to + 4 * down)
            a, b = _product_row(planes, at), _product_row(planes, at + step)
            c, d = _product_row(planes, at + 2 * step), _product_row(planes, at + 3 * step)
            y00, y01, y10, y11 = a[0] + b[0] + c[0], a[1] + b[1] + c[1], b[0] - c[0] - d[0], b[1] - c[1] - d[1]
            check = multiply_add((y00 + y01) + (y10 + y11), 0, check)
            store(y, to, n, finished(y00, to, k, n, finish))
            if column + 1 < width:
                store(y, to + filters, n, finished(y01, to + filters, k, n, finish))
            if row + 1 < height:
                store(y, to + down, n, finished(y10, to + down, k, n, finish))
                if column + 1 < width:
                    store(y, to + down + filters, n, finished(y11, to + down + filters, k, n, finish))
        image, row, column = _next_corner(image, row, column, grid)
    return bool(lane_sum(check) != 0)


@functools.cache
def correlate(height: int, width: int) -> Any:
    """The kernel for the forward pass and the input gradient, on tiles of one shape."""

    def correlate(
        start: int, stop: int, x: Any, packed: Any, grid: Any, tables: Any, patches: Any, sums: Any, y: Any, finish: Any
    ) -> bool:
        patch_rows, steps, sum_rows = tables
        _, panels, depth, columns = packed.shape
        for first in range(start, stop, patch_rows.size):
            count = min(patch_rows.size, stop - first)
            _transform_patches(x, first, count, grid, patches, patch_rows[1])
            for plane in range(16):
                for p in range(panels):
                    at = (plane * panels + p) * depth * columns
                    left, right = (patches, plane * patches.shape[1]), (packed, at, at + steps.size * columns)
                    result = sums, plane * sums.shape[1] + p * columns, sum_rows, width * lanes(x)
                    for r in range(0, count, height):
                        tile(
                            height, width, False, left, (patch_rows, r, count - 1), (steps, 0, depth - 1), right, result
                        )
            if _transform_products(sums, sum_rows[1], first, count, grid, y, finish):
                return True
        return False

    return kernel(correlate)


@helper
def _times_g(g0: Any, g1: Any, g2: Any) -> Any:
    return g0, (g0 + g2 + g1) * 0.5, (g0 + g2 - g1) * 0.5, g2


@helper
def _filter_row(by_tap: Any, at: int, step: int) -> Any:
    n = lanes(by_tap)
    return _times_g(load(by_tap, at, n), load(by_tap, at + step, n), load(by_tap, at + 2 * step, n))


@kernel
def transform_filters(start: int, stop: int, by_tap: Any, packed: Any) -> None:
    """From the panels of the direct kernel. It takes a range of the rows of one plane's panels."""
    _, panels, depth, columns = packed.shape
    plane, tap, zero = panels * depth * columns, (depth - 1) * columns, splat(packed, 0)
    for position in range(start, stop):
        p, channel = divmod(position, depth)
        for j in range(0, columns, lanes(packed)):
            at, to = p * by_tap.shape[1] * columns + channel * columns + j, position * columns + j
            if channel == depth - 1:  # the bias goes to the one product that is added to all four results
                for q in range(16):
                    store(packed, to + q * plane, columns, load(by_tap, at + 8 * tap, columns) if q == 5 else zero)
                continue
            a, b = _filter_row(by_tap, at, tap), _filter_row(by_tap, at + 3 * tap, tap)
            c = _filter_row(by_tap, at + 6 * tap, tap)
            for q in range(4):
                u0, u1, u2, u3 = _times_g(a[q], b[q], c[q])
                _store_column(packed, to + q * plane, 4 * plane, u0, u1, u2, u3)


@kernel
def _transform_cells(grad: Any, first: int, count: int, grid: Any, planes: Any, shape: Any, bias: Any) -> None:
    """A cell Aᵀ, in panels of `shape`. The sum of each cell is added to `bias`."""
    _, height, width, filters = grad.shape
    (image, row, column), plane, down, (block, columns) = _corner(first, grid), planes.shape[1], width * filters, shape
    for t in range(count):
        for p in range(bias.size // columns):
            for j in range(0, columns, lanes(grad)):
                k, zero = p * columns + j, splat(grad, 0)
                at, n = ((image * height + row) * width + column) * filters + k, filters - k
                _fetch_below(grad, at + 4 * down)
                g00 = load(grad, at, n)
                g01 = load(grad, at + filters, n) if column + 1 < width else zero
                g10 = load(grad, at + down, n) if row + 1 < height else zero
                g11 = load(grad, at + down + filters, n) if column + 1 < width and row + 1 < height else zero
                to, total = (p * block + t) * columns + j, (g00 + g01) + (g10 + g11)
                _store_column(planes, to, 4 * plane, g00, g00 + g10, g00 - g10, zero - g10)
                a, b = g00 + g01, g10 + g11
                _store_column(planes, to + plane, 4 * plane, a, total, a - b, zero - b)
                a, b = g00 - g01, g10 - g11
                _store_column(planes, to + 2 * plane, 4 * plane, a, a + b, a - b, zero - b)
                _store_column(planes, to + 3 * plane, 4 * plane, zero - g01, zero - g01 - g11, g11 - g01, g11)
                store(bias, k, lanes(grad), load(bias, k, lanes(grad)) + total)
        image, row, column = _next_corner(image, row, column, grid)


@functools.cache
def accumulate(height: int, width: int) -> Any:
    """The kernel for the gradient of the transformed filters. The row of `sums` that follows that is the bias's."""

    def accumulate(
        start: int, stop: int, x: Any, grad: Any, grid: Any, tables: Any, patches: Any, cells: Any, sums: Any
    ) -> None:
        channels, patch_rows, sum_rows = tables
        block, columns, pitch = patch_rows.size, width * lanes(x), sums.shape[1]
        total, bias = sums[-2], sums[-1]
        clear(sums, 0, sums.size)
        for first in range(start, stop, block):
            count = min(block, stop - first)
            _transform_patches(x, first, count, grid, patches, patch_rows[1])
            _transform_cells(grad, first, count, grid, cells, (block, columns), bias)
            for k in range(pitch):  # by blocks, so that no running sum grows long
                total[k], bias[k] = total[k] + bias[k], 0
            for plane in range(16):
                for j in range(0, pitch, columns):
                    left, right = (patches, plane * patches.shape[1]), (cells, plane * cells.shape[1] + j * block, -1)
                    result = sums, plane * channels.size * pitch + j, sum_rows, columns
                    for r in range(0, channels.size, height):
                        rows = channels, r, channels.size - 1
                        tile(height, width, True, left, rows, (patch_rows, 0, count), right, result)

    return kernel(accumulate)


@helper
def _times_g_transposed(sums: Any, at: int, step: int) -> Any:
    n = lanes(sums)
    u1, u2 = load(sums, at + step, n), load(sums, at + 2 * step, n)
    return load(sums, at, n) + (u1 + u2) * 0.5, (u1 - u2) * 0.5, load(sums, at + 3 * step, n) + (u1 + u2) * 0.5


@kernel
def restore_filters(start: int, stop: int, sums: Any, weight: Any) -> bool:
    """Gᵀ sums G, from (16, rows, pitch) to (3, 3, channels, filters), for a range of the channels."""
    plane, filters, tap, check = sums[0].size, weight.shape[3], weight[0, 0].size, splat(sums, 0)
    for channel in range(start, stop):
        for k in range(0, filters, lanes(sums)):
            at, to, n = channel * sums.shape[2] + k, channel * filters + k, filters - k
            a, b = _times_g_transposed(sums, at, plane), _times_g_transposed(sums, at + 4 * plane, plane)
            c, d = _times_g_transposed(sums, at + 8 * plane, plane), _times_g_transposed(sums, at + 12 * plane, plane)
            for q in range(3):
                mean = (b[q] + c[q]) * 0.5
                store(weight, to + q * tap, n, a[q] + mean)
                store(weight, to + (3 + q) * tap, n, (b[q] - c[q]) * 0.5)
                store(weight, to + (6 + q) * tap, n, d[q] + mean)
                check = multiply_add(a[q] + mean + d[q], 0, check)
    return bool(lane_sum(check) != 0)
