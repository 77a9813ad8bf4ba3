"""Pooling on the Numba kernels. The functions here have the signatures of those in `reference`."""

from typing import Any

import numpy as np

from kaiten.runtime.elementwise import converted
from kaiten.runtime.layout import channels_first, channels_last, contiguous
from kaiten.runtime.planning import empty, launch, planned, table
from kaiten.runtime.threads import get_num_threads
from kaiten.support.types import Plain

from . import kernels
from .windows import Windows

CHUNK_BYTES = 512 << 10
LONGEST_SINGLE_PRECISION_SUM = 256
FEWEST_IN_A_ROW = 10  # windows, to fill the vectors of the kernels for planes


def _by_rows(kernel: Any, sources: list[Plain], settings: tuple[Any, ...], results: list[Plain]) -> None:
    """Launch `kernel(start, stop, *sources, *settings, *results)` on all the output rows, with channels-last sources.

    If their layout has to change, that is done to a few images at a time, which then are still in the cache.
    """
    (batch, rows), is_ready = results[0].shape[:2], sources[0].transpose(0, 2, 3, 1).flags.c_contiguous
    chunk, settings = (
        batch if is_ready else max(CHUNK_BYTES // sources[0][0].nbytes, 1) * get_num_threads(),
        table(settings),
    )
    for part in (slice(i, i + chunk) for i in range(0, batch, chunk)):
        images, ys = [channels_last(source[part]) for source in sources], [result[part] for result in results]
        launch(kernel, len(ys[0]) * rows, images[0].size + ys[0].size, *images, *settings, *ys)


def _pick(kernel: Any, arrays: list[Plain], rows: Windows, columns: Windows) -> tuple[Plain, Plain]:
    x = arrays[0]
    shape = len(x), len(rows.starts), len(columns.starts), x.shape[1]
    y, winners = empty(shape, x.dtype), empty(shape, np.int32)
    _by_rows(kernel, arrays, (rows[:3], columns[:3]), [y, winners])
    return channels_first(y), channels_first(winners)


def _in_planes(kernel: Any, x: Plain, rows: Windows, columns: Windows, tables: Any, *dtypes: Any) -> Any:
    """The results of a kernel for planes, or None unless the memory is such and the windows march evenly."""
    count, span = len(columns.starts), int(columns.stops[0])
    if count < FEWEST_IN_A_ROW or not x.flags.c_contiguous or (stride := int(columns.starts[1])) not in (1, 2):
        return None
    starts = np.arange(count) * stride
    if not (np.array_equal(columns.starts, starts) and np.array_equal(columns.stops, starts + span)):
        return None
    results = [empty((*x.shape[:2], len(rows.starts), count), dtype) for dtype in dtypes]
    planes, *ys = (a.reshape(-1, *a.shape[2:]) for a in (x, *results))
    launch(kernel, len(planes), x.size, planes, *table((rows[:3], (stride, span, columns.step), *tables)), *ys)
    return tuple(results)


@planned
def pick_largest(x: Plain, rows: Windows, columns: Windows) -> tuple[Plain, Plain]:
    found = _in_planes(kernels.pick_largest_in_planes, x, rows, columns, (), x.dtype, np.int32)
    return found or _pick(kernels.pick_largest, [x], rows, columns)


@planned
def pick_at_random(x: Plain, draws: Plain, rows: Windows, columns: Windows) -> tuple[Plain, Plain]:
    return _pick(kernels.pick_at_random, [x, draws], rows, columns)


def _move(kernel: Any, source: Plain, winners: Plain, size: tuple[int, ...]) -> Plain:
    batch, channels = source.shape[:2]
    result = empty((batch, *size, channels), source.dtype)
    images = channels_last(source), channels_last(converted(winners, np.int32)), result
    launch(kernel, batch, source.size + result.size, *[a.reshape(batch, -1, channels) for a in images])
    return channels_first(result)


@planned
def gather(x: Plain, winners: Plain) -> Plain:
    return _move(kernels.gather, x, winners, winners.shape[2:])


@planned
def scatter(y: Plain, winners: Plain, size: tuple[int, int]) -> Plain:
    if winners.transpose(0, 2, 3, 1).flags.c_contiguous and winners.shape[1] > 1:
        return _move(kernels.scatter, y, winners, size)
    result, planes = empty((*y.shape[:2], *size), y.dtype), y.shape[0] * y.shape[1]
    flat = [contiguous(a).reshape(planes, -1) for a in (y, converted(winners, np.int32), result)]
    launch(kernels.scatter_in_planes, planes, y.size + result.size, *flat)
    return result


def _sum_windows(x: Plain, rows: Any, columns: Any, weights: Plain, divisors: Plain) -> Plain:
    y = empty((len(x), *divisors.shape, x.shape[1]), x.dtype)
    _by_rows(kernels.sum_windows, [x], (rows, columns, weights.astype(x.dtype), divisors.astype(x.dtype)), [y])
    return channels_first(y)


@planned
def average(x: Plain, rows: Windows, columns: Windows) -> Plain:
    longest = max((axis.stops - axis.starts).max() for axis in (rows, columns))
    wide = converted(x, np.float64) if longest > LONGEST_SINGLE_PRECISION_SUM else x
    divisors = np.outer(rows.divisors, columns.divisors).astype(wide.dtype)
    found = _in_planes(kernels.average_in_planes, wide, rows, columns, [divisors], wide.dtype)
    y = found[0] if found else _sum_windows(wide, rows[:2], columns[:2], np.ones(x.shape[2:]), divisors)
    return converted(y, x.dtype)


@planned
def spread(y: Plain, rows: Windows, columns: Windows) -> Plain:
    shares = 1 / np.outer(rows.divisors, columns.divisors)
    return _sum_windows(y, rows.covering(), columns.covering(), shares, np.ones((rows.length, columns.length)))


def sequence(length: int, count: int, pseudo_random: bool, draws: Plain) -> Plain:
    boundaries = np.empty(count + 1, np.int64)
    kernels.sequence(length, pseudo_random, draws, boundaries)
    return boundaries
