"""Where pooling windows lie along one axis."""

import functools
from typing import NamedTuple

import numpy as np

from kaiten.support.types import Plain


class Windows(NamedTuple):
    """Window `i` has the real cells `range(starts[i], stops[i], step)` of an axis with `length` cells."""

    starts: Plain
    stops: Plain
    step: int
    length: int
    divisors: Plain  # this axis's factor in each average's divisor

    def __hash__(self) -> int:
        return hash((self.starts.tobytes(), self.length))

    def __eq__(self, other: object) -> bool:
        return type(other) is Windows and all(map(np.array_equal, self, other))  # type: ignore[arg-type]

    def cells(self) -> tuple[Plain, Plain]:
        """A row of cell numbers for each window, and which of them are real. The rest repeat the first."""
        width = -(-int((self.stops - self.starts).max()) // self.step)
        cells = self.starts[:, None] + self.step * np.arange(width)
        real = cells < self.stops[:, None]
        return np.where(real, cells, self.starts[:, None]), real

    def covering(self) -> tuple[Plain, Plain]:
        """For each cell, the range of the windows that hold it. Needs a step of 1."""
        cells = np.arange(self.length)
        return np.searchsorted(self.stops, cells, "right"), np.searchsorted(self.starts, cells, "right")

    def repeated(self, times: int) -> "Windows":
        """The same windows in each of several such axes, laid end to end."""
        shifts = self.length * np.arange(times)[:, None]
        starts, stops = (self.starts + shifts).ravel(), (self.stops + shifts).ravel()
        return Windows(starts, stops, self.step, self.length * times, np.tile(self.divisors, times))


def between(starts: Plain, stops: Plain, length: int) -> Windows:
    """Windows that average over the cells they have."""
    return Windows(starts.astype(np.intp), stops.astype(np.intp), 1, length, (stops - starts).astype(np.float64))


def count_windows(length: int, span: int, stride: int, padding: int, ceil_mode: bool) -> int:
    count = (length + 2 * padding - span + (stride - 1 if ceil_mode else 0)) // stride + 1
    return count - 1 if (count - 1) * stride >= length + padding else count  # a last window of padding alone is dropped


@functools.lru_cache(maxsize=256)
def sliding(
    length: int, kernel: int, stride: int, before: int, dilation: int, count: int, count_padding: bool
) -> Windows:
    """`count` windows, `stride` apart, of which the first starts `before` cells early."""
    starts = np.arange(count) * stride - before
    stops = starts + (kernel - 1) * dilation + 1
    real = between(np.where(starts < 0, starts % dilation, starts), np.minimum(stops, length), length)
    if count_padding:  # Caffe's divisor counts the padding, but not the overhang past it
        real = real._replace(divisors=(np.minimum(stops, length + before) - starts).astype(np.float64))
    return real._replace(step=dilation)


@functools.lru_cache(maxsize=256)
def adaptive(length: int, count: int) -> Windows:
    """`count` windows that share the axis as evenly as they can."""
    edges = np.arange(count + 1) * length
    return between(edges[:-1] // count, -(-edges[1:] // count), length)
