"""What an integrator must know of a derivative before it goes on the tape: where it needs small steps, and its jumps.

SciPy chooses its steps for the value alone. A solution at rest gets huge ones, however fast its derivative changes. So
the steps for the tape are chosen for a finite difference, in one random direction of all the tracked arrays.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from kaiten.core.array import asarray
from kaiten.support.types import Plain

from .changes import ORDER
from .implicit import NoDerivative
from .running import Example, numbers

Gap = Callable[[Plain, Plain], float]
_DEPTH = 40  # a change that outlasts so many halvings is a jump


class Probe:
    """Differences of `f(t, nudge)`, which gives an array. It moves what it holds of its own by `nudge`."""

    def __init__(self, example: Example, f: Callable[[Any, Any], Any], t: float) -> None:
        self.example, self.f = example, f
        kinds = [self.at(t).dtype, *(x.dtype for x in example.solved.sources.values())]
        self.step = float(max(np.finfo(np.result_type(kind, 1.0)).eps for kind in kinds)) ** (1 / 3)
        self.noise = 10 * self.step**2  # in a slope, relative to the value

    def at(self, t: Any, shift: float = 0.0, direction: Any = 0.0) -> Plain:
        self.example.shift = shift
        try:
            with np.errstate(all="ignore"):
                return np.ravel(numbers(asarray(self.f(t, shift * direction))))
        finally:
            self.example.shift = 0.0

    def slope(self, t: Any, direction: Any = 0.0, length: float = 1.0) -> Plain:
        """`length` is that of the `direction`, in units of what it moves. Beyond the domain of `f`, the slope is 0."""
        step = self.step / max(length, 1)
        with np.errstate(all="ignore"):
            slope = (self.at(t, step, direction) - self.at(t, -step, direction)) / (2 * step)
        return np.where(np.isfinite(slope), slope, 0)

    def _rises(self, t: float, direction: Any) -> Plain:
        """The change over a step on either side. The two agree where `f` is smooth."""
        values = [self.at(t, k * self.step, direction) for k in (-1, 0, 1)]
        return np.diff(np.nan_to_num(values, posinf=0, neginf=0), axis=0)

    def check_jumps(self, times: Sequence[float], direction: Any, advice: str) -> None:
        """Refuse a jump that moves with the tracked arrays, as its share of the derivative is on no tape."""
        values = [self.at(t) for t in times]
        gap = _measure(values)
        for depth, t, size in _closing_in(self.at, times, values, gap, self.step):
            if depth == _DEPTH and gap(*self._rises(t, direction)) > size / 2:
                raise NoDerivative(f"its function jumps near {t:.6g}, at a place that moves ({advice})")

    def smoothness(self, times: Sequence[float], direction: Any) -> int:
        """The highest derivative that is all on the tape. At a kink that moves, the slope jumps, so it is the first."""
        slopes, least = [self.slope(t, direction) for t in times], self.step**0.5
        gap = _measure([*slopes, *(self.step * self.at(t) for t in times)])
        for _, t, size in _closing_in(lambda t: self.slope(t, direction), times, slopes, gap, least):
            if gap(*self._rises(t, direction)) / self.step > max(size / 4, least):
                return 1
        return ORDER


def _measure(values: Sequence[Plain]) -> Gap:
    """The distance between two arrays, with each element in units of its largest among the `values`."""
    scale = np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max(0) + np.finfo(np.float32).tiny
    return lambda a, b: float(np.nan_to_num(abs(a - b) / scale, posinf=0).max(initial=0))


def _closing_in(
    f: Callable[[float], Plain], times: Sequence[float], values: Sequence[Plain], gap: Gap, least: float
) -> Iterator[tuple[int, float, float]]:
    """Halve each interval for as long as most of the change in `f` stays in one half. Yields depth, place and change.

    An adaptive method closes in on a jump, so that it is most of the change between two of its `times`.
    """
    for a, b, left, right in zip(times, times[1:], values, values[1:]):
        size, before, depth = gap(left, right), 0.0, 0
        while size > max(0.7 * before, least) and depth < _DEPTH:
            middle = f(t := (a + b) / 2)
            yield (depth := depth + 1), t, size
            is_left = gap(left, middle) > gap(middle, right)
            a, b, left, right = (a, t, left, middle) if is_left else (t, b, middle, right)
            size, before = gap(left, right), size
