"""Pooling on the Numba kernels. The functions here have the signatures of those in `reference`."""

from typing import Any

import numpy as np

from kaiten.runtime import buffers
from kaiten.runtime.layout import channels_first, channels_last
from kaiten.runtime.threads import get_num_threads, parallel
from kaiten.support.types import Plain

from . import kernels
from .windows import Windows

CHUNK_BYTES = 512 << 10
LONGEST_SINGLE_PRECISION_SUM = 256


def _by_rows(kernel: Any, sources: list[Plain], settings: tuple[Any, ...], results: list[Plain]) -> None:
    """Run `kernel(start, stop, *sources, *settings, *results)` on all the output rows, with channels-last sources."""
    batch, rows = results[0].shape[:2]
    cost, chunk = sources[0].size + results[0].size, max(CHUNK_BYTES // sources[0][0].nbytes, 1)
    if sources[0].transpose(0, 2, 3, 1).flags.carray or batch < 4 * chunk * get_num_threads():
        parallel(kernel, batch * rows, cost, *map(channels_last, sources), *settings, *results)
        return

    def some_images(
        start: int, stop: int
    ) -> None:  # their layout is changed a few at a time, while those are in the cache
        for part in (slice(i, min(i + chunk, stop)) for i in range(start, stop, chunk)):
            images = [channels_last(source[part]) for source in sources]
            kernel(0, len(images[0]) * rows, *images, *settings, *[result[part] for result in results])

    parallel(some_images, batch, cost)


def _pick(kernel: Any, arrays: list[Plain], rows: Windows, columns: Windows) -> tuple[Plain, Plain]:
    x = arrays[0]
    shape = len(x), len(rows.starts), len(columns.starts), x.shape[1]
    y, winners = buffers.empty(shape, x.dtype), buffers.empty(shape, np.int32)
    _by_rows(kernel, arrays, (rows[:3], columns[:3]), [y, winners])
    return channels_first(y), channels_first(winners)


def pick_largest(x: Plain, rows: Windows, columns: Windows) -> tuple[Plain, Plain]:
    return _pick(kernels.pick_largest, [x], rows, columns)


def pick_at_random(x: Plain, draws: Plain, rows: Windows, columns: Windows) -> tuple[Plain, Plain]:
    return _pick(kernels.pick_at_random, [x, draws], rows, columns)


def _move(kernel: Any, source: Plain, winners: Plain, size: tuple[int, ...]) -> Plain:
    batch, channels = source.shape[:2]
    result = buffers.empty((batch, *size, channels), source.dtype)
    images = channels_last(source), channels_last(winners.astype(np.int32, copy=False)), result
    parallel(kernel, batch, source.size + result.size, *[a.reshape(batch, -1, channels) for a in images])
    return channels_first(result)


def gather(x: Plain, winners: Plain) -> Plain:
    return _move(kernels.gather, x, winners, winners.shape[2:])


def scatter(y: Plain, winners: Plain, size: tuple[int, int]) -> Plain:
    return _move(kernels.scatter, y, winners, size)


def _sum_windows(x: Plain, rows: Any, columns: Any, weights: Plain, divisors: Plain) -> Plain:
    y = buffers.empty((len(x), *divisors.shape, x.shape[1]), x.dtype)
    _by_rows(kernels.sum_windows, [x], (rows, columns, weights.astype(x.dtype), divisors.astype(x.dtype)), [y])
    return channels_first(y)


def average(x: Plain, rows: Windows, columns: Windows) -> Plain:
    longest = max((axis.stops - axis.starts).max() for axis in (rows, columns))
    wide = x.astype(np.float64) if longest > LONGEST_SINGLE_PRECISION_SUM else x
    y = _sum_windows(wide, rows[:2], columns[:2], np.ones(x.shape[2:]), np.outer(rows.divisors, columns.divisors))
    return y.astype(x.dtype, copy=False)


def spread(y: Plain, rows: Windows, columns: Windows) -> Plain:
    shares = 1 / np.outer(rows.divisors, columns.divisors)
    return _sum_windows(y, rows.covering(), columns.covering(), shares, np.ones((rows.length, columns.length)))


def sequence(length: int, count: int, pseudo_random: bool, draws: Plain) -> Plain:
    boundaries = np.empty(count + 1, np.int64)
    kernels.sequence(length, pseudo_random, draws, boundaries)
    return boundaries
