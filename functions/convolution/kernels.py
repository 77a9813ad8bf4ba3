"""The Numba kernels of convolution. `plans` works out their tables, and `tuned` calls them.

Each walks a range of the output rows of all planes of all samples, a *band* at a time. An image is a sample of one
plane. A band's input is copied, with its padding, into scratch memory that stays in the cache, so that the inner loops
meet no edges. Where there is no padding it is read in place.
"""

import functools
from typing import Any

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.kernels import clear, finished
from kaiten.runtime.tile import tile
from kaiten.runtime.vectors import lanes, load, multiply_add, prefetch, splat, store


@helper
def _next_band(position: int, stop: int, sizes: Any) -> tuple[int, ...]:
    """The first sample, plane and row of the band that starts at `position`, and how many of each it has."""
    planes, rows, most_samples, most_planes, most_rows, _ = sizes
    (sample, plane), row, left = divmod(position // rows, planes), position % rows, stop - position
    if row or most_rows < rows or left < rows:
        return sample, plane, row, 1, 1, min(most_rows, rows - row, left)
    if plane or most_planes < planes or left < planes * rows:
        return sample, plane, 0, 1, min(most_planes, planes - plane, left // rows), rows
    return sample, 0, 0, min(most_samples, left // (planes * rows)), planes, rows


@helper
def _results(band: Any, target: Any) -> tuple[int, int]:
    """Where a band's results start, and how many rows they have."""
    origin, sample_step, plane_step, row_step = target
    return origin + band[0] * sample_step + band[1] * plane_step + band[2] * row_step, band[3] * band[4] * band[5]


@helper
def _following(band: Any, source: Any, target: Any, tiles: int) -> tuple[int, ...]:
    """Where the next band's input and results start, each with the share of them that one of `tiles` should fetch.

    Of the planes that it reads, only the last is new.
    """
    channels, _, (depth, plane_stride, plane_span, front, _), (height, stride, _, _, _), columns = source
    (to, rows), row_size = _results(band, target), columns[0] * channels
    plane = band[0] * depth + band[1] * plane_stride + front + plane_span - 1
    at, reads, writes = (plane * height + band[2] * stride) * row_size, rows * stride * row_size, rows * target[3]
    return at + reads + row_size, min(reads // tiles + 1, 1024), to + writes, min(writes // tiles + 1, 1024)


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
def _fill(x: Any, source: Any, scratch: Any, band: Any) -> int:
    """Make a band's input ready, and return where in `scratch` it starts."""
    channels, in_place = source[:2]
    depth, plane_stride, plane_span, front, scratch_depth = source[2]
    height, stride, span, top, scratch_height = source[3]
    width, _, _, left, scratch_width = source[4]
    sample, plane, row, samples, planes, rows = band
    front, top = front + plane * plane_stride, top + row * stride
    if in_place:
        return int((((sample * depth + front) * height + top) * width + left) * channels)
    first = max(left, 0)
    count = max(min(left + scratch_width, width) - first, 0) * channels
    before, length = min(first - left, scratch_width) * channels, scratch_width * channels
    for n in range(samples):
        for d in range((planes - 1) * plane_stride + plane_span):
            for i in range((rows - 1) * stride + span):
                at = ((((sample + n) * depth + front + d) * height + top + i) * width + first) * channels
                to = ((n * scratch_depth + d) * scratch_height + i) * length
                inside = count if 0 <= front + d < depth and 0 <= top + i < height else 0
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
        sizes, source, target, reads, writes, steps = plan
        depth, columns = steps.size, width * lanes(x)
        while start < stop:
            band = _next_band(start, stop, sizes)
            at, (to, rows) = _fill(x, source, scratch, band), _results(band, target)
            pixels = rows * sizes[5]
            tiles = len(panels) * -(-depth // block) * -(-pixels // height)
            ahead = _following(band, source, target, tiles)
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
            start += rows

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
        sizes, source, target, reads, writes, steps = plan
        depth, columns = steps.size, width * lanes(x)
        block = panel.size // columns
        clear(sums, 0, sums.size)
        while start < stop:
            band = _next_band(start, stop, sizes)
            at, (to, rows) = _fill(x, source, scratch, band), _results(band, target)
            pixels = rows * sizes[5]
            tiles = len(panels) * -(-pixels // block) * -(-depth // height)
            ahead = _following(band, source, target, tiles)
            for p in range(len(panels)):
                first, count = panels[p, 1], panels[p, 2]
                for k in range(0, pixels, block):
                    end = min(k + block, pixels)
                    for j in range(0, columns, lanes(x)):
                        total, bias_at = splat(x, 0), rows_at[depth] + first + j
                        for pixel in range(k, end):
                            g = load(grad, to + first + writes[pixel] + j, count - j)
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
            start += rows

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
    sizes, source, target, reads, writes, steps = plan
    channels = source[0]
    while start < stop:
        band = _next_band(start, stop, sizes)
        at, (to, rows) = _fill(x, source, scratch, band), _results(band, target)
        last = rows * sizes[5] - 1
        ahead = _following(band, source, target, last // 4 + 1)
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
        start += rows


@kernel
def accumulate_depthwise(start: int, stop: int, scratch: Any, x: Any, grad: Any, plan: Any, sums: Any) -> None:
    """`accumulate` where each channel has one filter of its own, three taps at a time."""
    sizes, source, target, reads, writes, steps = plan
    channels, taps = source[0], steps.size
    clear(sums, 0, sums.size)
    while start < stop:
        band = _next_band(start, stop, sizes)
        at, (to, rows) = _fill(x, source, scratch, band), _results(band, target)
        pixels = rows * sizes[5]
        ahead = _following(band, source, target, -(-pixels // 32) * -(-channels // lanes(x)) * -(-taps // 3))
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
                        g, r = load(grad, to + writes[p] + c, n), reads[p]
                        s0 = multiply_add(load(scratch, a0 + r, n), g, s0)
                        s1 = multiply_add(load(scratch, a1 + r, n), g, s1)
                        s2 = multiply_add(load(scratch, a2 + r, n), g, s2)
                        total += g
                    _add_to(sums, t * channels + c, n, s0)
                    _add_to(sums, (t + 1) * channels + c, n if t + 1 < taps else 0, s1)
                    _add_to(sums, (t + 2) * channels + c, n if t + 2 < taps else 0, s2)
                    _add_to(sums, taps * channels + c, n if t == 0 else 0, total)
        start += rows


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
