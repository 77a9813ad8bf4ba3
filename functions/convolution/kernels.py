"""The Numba kernels of convolution. `plans` works out their tables, and `tuned` calls them.

Each walks a range of the output rows of all images, a *band* at a time. A band's input is copied, with its padding,
into scratch memory that stays in the cache, so that the inner loops meet no edges. Where there is no padding it is read
in place.
"""

import functools
from typing import Any

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.kernels import clear, finished
from kaiten.runtime.tile import tile
from kaiten.runtime.vectors import lanes, load, multiply_add, prefetch, splat, store


@helper
def _next_band(position: int, stop: int, band: Any) -> tuple[int, int, int, int]:
    """The first image, first row, number of images and rows in each, of the band that starts at `position`."""
    out_rows, _, most_images, most_rows = band[:4]
    image, row = position // out_rows, position % out_rows
    if row == 0 and most_rows == out_rows and stop - position >= out_rows:
        return image, 0, min(most_images, (stop - position) // out_rows), out_rows
    return image, row, 1, min(most_rows, out_rows - row, stop - position)


@helper
def _following(source: Any, target: Any, image: int, row: int, images: int, rows: int, tiles: int) -> tuple[int, ...]:
    """Where the next band's input and results start, each with the share of them that one of `tiles` should fetch."""
    height, width, channels, stride = source[:4]
    origin, image_step, row_step = target
    at, to = (image * height + row * stride) * width * channels, origin + image * image_step + row * row_step
    reads, writes = images * rows * stride * width * channels, images * rows * row_step
    return at + reads + width * channels, min(reads // tiles + 1, 1024), to + writes, min(writes // tiles + 1, 1024)


@helper
def _look_ahead(x: Any, other: Any, ahead: Any) -> tuple[int, ...]:
    """Fetch a share of the next band, so that waiting for memory overlaps this band's arithmetic."""
    at, reads, to, writes = ahead
    for i in range(at, at + reads, 64 // x.itemsize):
        prefetch(x, i)
    for i in range(to, to + writes, 64 // x.itemsize):
        prefetch(other, i)
    return at + reads, reads, to + writes, writes


@helper
def _fill(x: Any, source: Any, scratch: Any, image: int, row: int, images: int, rows: int) -> int:
    """Make a band's input ready, and return where in `scratch` it starts."""
    height, width, channels, stride, span, top, left, scratch_height, scratch_width, in_place = source
    top += row * stride
    if in_place:
        return int(((image * height + top) * width + left) * channels)
    first = max(left, 0)
    count = max(min(left + scratch_width, width) - first, 0) * channels
    before, length = min(first - left, scratch_width) * channels, scratch_width * channels
    for n in range(images):
        for i in range((rows - 1) * stride + span):
            at = (((image + n) * height + top + i) * width + first) * channels
            to = (n * scratch_height + i) * length
            inside = count if 0 <= top + i < height else 0
            clear(scratch, to, to + before)
            for j in range(0, inside, lanes(x)):
                store(scratch, to + before + j, inside - j, load(x, at + j, inside - j))
            clear(scratch, to + before + inside, to + length)
    return 0


@helper
def _finish_pixels(y: Any, to: int, writes: Any, first: int, end: int, channel: int, count: int, finish: Any) -> None:
    if finish[0].size or finish[1].size or finish[2] == 0:
        for j in range(0, count, lanes(y)):
            for pixel in range(first, end):
                at = to + writes[pixel] + channel + j
                store(y, at, count - j, finished(load(y, at, count - j), at, channel + j, count - j, finish))


@functools.cache
def correlate(height: int, width: int) -> Any:
    """The kernel for the forward pass and the input gradient, on tiles of one shape."""

    def correlate(
        start: int,
        stop: int,
        scratch: Any,
        x: Any,
        y: Any,
        plan: Any,
        packed: Any,
        panels: Any,
        block: int,
        finish: Any,
    ) -> None:
        band, source, (origin, image_step, row_step), reads, writes, steps = plan
        depth, columns = steps.size, width * lanes(x)
        while start < stop:
            image, row, images, rows = _next_band(start, stop, band)
            at = _fill(x, source, scratch, image, row, images, rows)
            to = origin + image * image_step + row * row_step
            pixels = images * rows * band[1]
            tiles = len(panels) * -(-depth // block) * -(-pixels // height)
            ahead = _following(source, plan[2], image, row, images, rows, tiles)
            for p in range(len(panels)):
                panel = p * (depth + 1) * columns
                left, result = (scratch, at + panels[p, 0]), (y, to + panels[p, 1], writes, panels[p, 2])
                for k in range(0, depth, block):
                    right = packed, panel, panel + depth * columns if k == 0 else -1  # the bias follows the weights
                    for r in range(0, pixels, height):
                        ahead = _look_ahead(x, y, ahead)
                        tile(
                            height,
                            width,
                            False,
                            left,
                            (reads, r, pixels - 1),
                            (steps, k, min(k + block, depth)),
                            right,
                            result,
                        )
                        if k + block >= depth:
                            end = min(r + height, pixels)
                            _finish_pixels(y, to, writes, r, end, panels[p, 1], panels[p, 2], finish)
            start += images * rows

    return kernel(correlate)


@functools.cache
def accumulate(height: int, width: int, adjacent: bool) -> Any:
    """The kernel for the gradients of weight and bias, which are the rows of `sums`, on tiles of one shape."""

    def accumulate(
        start: int,
        stop: int,
        scratch: Any,
        x: Any,
        grad: Any,
        plan: Any,
        sums: Any,
        rows_at: Any,
        panels: Any,
        panel: Any,
    ) -> None:
        band, source, (_, image_step, row_step), reads, writes, steps = plan
        depth, columns = steps.size, width * lanes(x)
        block = panel.size // columns
        clear(sums, 0, sums.size)
        while start < stop:
            image, row, images, rows = _next_band(start, stop, band)
            at = _fill(x, source, scratch, image, row, images, rows)
            pixels = images * rows * band[1]
            tiles = len(panels) * -(-pixels // block) * -(-depth // height)
            ahead = _following(source, plan[2], image, row, images, rows, tiles)
            for p in range(len(panels)):
                first, count = panels[p, 1], panels[p, 2]
                grad_at = image * image_step + row * row_step + first
                for k in range(0, pixels, block):
                    end = min(k + block, pixels)
                    for j in range(0, columns, lanes(x)):
                        total, bias_at = splat(x, 0), rows_at[depth] + first + j
                        for pixel in range(k, end):
                            g = load(grad, grad_at + writes[pixel] + j, count - j)
                            store(panel, (pixel - k) * columns + j, lanes(x), g)
                            total += g
                        store(sums, bias_at, count - j, load(sums, bias_at, count - j) + total)
                    left, right = (scratch, at + panels[p, 0]), (panel, -k * columns, -1)
                    for r in range(0, depth, height):
                        ahead = _look_ahead(x, grad, ahead)
                        tile(
                            height,
                            width,
                            adjacent,
                            left,
                            (steps, r, depth - 1),
                            (reads, k, end),
                            right,
                            (sums, first, rows_at, count),
                        )
            start += images * rows

    return kernel(accumulate)


@kernel
def pack(
    start: int, stop: int, weight: Any, offsets: Any, column_step: int, panels: Any, bias: Any, packed: Any
) -> None:
    """Lay the weights out as `packed[panel, k, column]`, in the order that a tile reads them, with the bias last."""
    for p in range(start, stop):
        count = panels[p, 2]
        for k in range(offsets.size):
            at = panels[p, 3] + offsets[k]
            for j in range(count):
                packed[p, k, j] = weight[at + j * column_step]
        for j in range(count):
            packed[p, offsets.size, j] = bias[panels[p, 1] + j]
        for k in range(offsets.size + 1):
            for j in range(count, packed.shape[2]):
                packed[p, k, j] = 0


@kernel
def correlate_depthwise(
    start: int, stop: int, scratch: Any, x: Any, y: Any, plan: Any, weight: Any, finish: Any
) -> None:
    """`correlate` where each channel has one filter of its own. Four pixels at a time keep the CPU's pipeline full."""
    band, source, (origin, image_step, row_step), reads, writes, steps = plan
    channels = source[2]
    while start < stop:
        image, row, images, rows = _next_band(start, stop, band)
        at = _fill(x, source, scratch, image, row, images, rows)
        to = origin + image * image_step + row * row_step
        last = images * rows * band[1] - 1
        ahead = _following(source, plan[2], image, row, images, rows, last // 4 + 1)
        for p0 in range(0, last + 1, 4):
            ahead = _look_ahead(x, y, ahead)
            p1, p2, p3 = min(p0 + 1, last), min(p0 + 2, last), min(p0 + 3, last)
            r0, r1, r2, r3 = reads[p0], reads[p1], reads[p2], reads[p3]
            for c in range(0, channels, lanes(x)):
                n = channels - c
                s0 = s1 = s2 = s3 = load(weight, steps.size * channels + c, n)
                for t in range(steps.size):
                    w, tap = load(weight, t * channels + c, n), at + steps[t] + c
                    s0 = multiply_add(load(scratch, tap + r0, n), w, s0)
                    s1 = multiply_add(load(scratch, tap + r1, n), w, s1)
                    s2 = multiply_add(load(scratch, tap + r2, n), w, s2)
                    s3 = multiply_add(load(scratch, tap + r3, n), w, s3)
                w0, w1, w2, w3 = to + writes[p0] + c, to + writes[p1] + c, to + writes[p2] + c, to + writes[p3] + c
                store(y, w0, n, finished(s0, w0, c, n, finish))
                store(y, w1, n, finished(s1, w1, c, n, finish))
                store(y, w2, n, finished(s2, w2, c, n, finish))
                store(y, w3, n, finished(s3, w3, c, n, finish))
        start += images * rows


@kernel
def accumulate_depthwise(start: int, stop: int, scratch: Any, x: Any, grad: Any, plan: Any, sums: Any) -> None:
    """`accumulate` where each channel has one filter of its own, three taps at a time."""
    band, source, (_, image_step, row_step), reads, writes, steps = plan
    channels, taps = source[2], steps.size
    clear(sums, 0, sums.size)
    while start < stop:
        image, row, images, rows = _next_band(start, stop, band)
        at = _fill(x, source, scratch, image, row, images, rows)
        grad_at = image * image_step + row * row_step
        pixels = images * rows * band[1]
        ahead = _following(
            source, plan[2], image, row, images, rows, -(-pixels // 32) * -(-channels // lanes(x)) * -(-taps // 3)
        )
        for first in range(0, pixels, 32):  # few enough to stay in the first-level cache for all their taps
            for c in range(0, channels, lanes(x)):
                n = channels - c
                for t in range(0, taps, 3):
                    ahead = _look_ahead(x, grad, ahead)
                    a0, a1, a2 = (
                        at + c + steps[t],
                        at + c + steps[min(t + 1, taps - 1)],
                        at + c + steps[min(t + 2, taps - 1)],
                    )
                    s0 = s1 = s2 = total = splat(x, 0)
                    for p in range(first, min(first + 32, pixels)):
                        g, r = load(grad, grad_at + writes[p] + c, n), reads[p]
                        s0 = multiply_add(load(scratch, a0 + r, n), g, s0)
                        s1 = multiply_add(load(scratch, a1 + r, n), g, s1)
                        s2 = multiply_add(load(scratch, a2 + r, n), g, s2)
                        total += g
                    _add_to(sums, t * channels + c, n, s0)
                    _add_to(sums, (t + 1) * channels + c, n if t + 1 < taps else 0, s1)
                    _add_to(sums, (t + 2) * channels + c, n if t + 2 < taps else 0, s2)
                    _add_to(sums, taps * channels + c, n if t == 0 else 0, total)
        start += images * rows


@helper
def _add_to(array: Any, offset: int, count: int, vector: Any) -> None:
    store(array, offset, count, load(array, offset, count) + vector)


@kernel
def fold(start: int, stop: int, windows: Any, rows: Any, columns: Any, x: Any) -> None:
    """Add up windows (N, out_h, out_w, kh, kw * C) where they lie in blank images `x`. Columns have no dilation.

    `rows` and `columns` are `(stride, dilation, padding before)`.
    """
    _, height, width, channels = x.shape
    _, out_rows, out_columns, kernel_rows, run = windows.shape
    for n in range(start, stop):
        clear(x, n * height * width * channels, (n + 1) * height * width * channels)
        for j in range(out_columns):  # neighbouring columns overlap, so keep their stores and loads far apart in time
            left = (j * columns[0] - columns[2]) * channels
            first, end = max(-left, 0), min(run, width * channels - left)
            for i in range(out_rows):
                for tap in range(kernel_rows):
                    h = i * rows[0] + tap * rows[1] - rows[2]
                    if 0 <= h < height:
                        at = (((n * out_rows + i) * out_columns + j) * kernel_rows + tap) * run
                        to = (n * height + h) * width * channels + left
                        for k in range(first, end, lanes(x)):
                            _add_to(x, to + k, end - k, load(windows, at + k, end - k))
