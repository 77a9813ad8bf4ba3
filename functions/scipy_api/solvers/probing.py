"""What an integrator must know of a derivative before it goes on the tape: where it needs small steps, and its jumps.

SciPy chooses its steps for the value alone. A solution at rest gets huge ones, however fast its derivative changes. So
the steps for the tape are chosen for a finite difference, in one random direction of all the tracked arrays.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kaiten.core.array import asarray
from kaiten.support.types import Plain

from .implicit import NoDerivative
from .running import Example, numbers


class Probe:
    """Differences of `f(t, nudge)`, which gives an array. It moves what it holds of its own by `nudge`."""

    def __init__(self, example: Example, f: Callable[[float, Any], Any], t: float) -> None:
        self.example, self.f = example, f
        kinds = [self.at(t).dtype, *(x.dtype for x in example.solved.sources.values())]
        self.step = float(max(np.finfo(np.result_type(kind, 1.0)).eps for kind in kinds)) ** (1 / 3)
        self.noise = 10 * self.step**2  # in a slope, relative to the value

    def at(self, t: float, shift: float = 0.0, direction: Any = 0.0) -> Plain:
        self.example.shift = shift
        try:
            with np.errstate(all="ignore"):
                return np.ravel(numbers(asarray(self.f(t, shift * direction))))
        finally:
            self.example.shift = 0.0

    def slope(self, t: float, direction: Any = 0.0, length: float = 1.0) -> Plain:
        """`length` is that of the `direction`, in units of what it moves. Beyond the domain of `f`, the slope is 0."""
        step = self.step / max(length, 1)
        with np.errstate(all="ignore"):
            slope = (self.at(t, step, direction) - self.at(t, -step, direction)) / (2 * step)
        return np.where(np.isfinite(slope), slope, 0)

    def check_jumps(self, times: Sequence[float], direction: Any, advice: str) -> None:
        """Refuse a jump that moves with the tracked arrays, as its share of the derivative is on no tape.

        An adaptive method closes in on a jump, so that it is most of the change between two of its `times`.
        """
        values = [self.at(t) for t in times]
        scale = np.abs(np.nan_to_num(values, posinf=0, neginf=0)).max(0) + np.finfo(np.float32).tiny

        def gap(a: Plain, b: Plain) -> float:
            return float(np.nan_to_num(abs(a - b) / scale, posinf=0).max(initial=0))

        for a, b, left, right in zip(times, times[1:], values, values[1:]):
            size = gap(left, right)
            for _ in range(40):
                middle = self.at(t := (a + b) / 2)
                is_left = gap(left, middle) > gap(middle, right)
                a, b, left, right = (a, t, left, middle) if is_left else (t, b, middle, right)
                size, before = gap(left, right), size
                if size <= max(0.7 * before, 100 * self.step):
                    break
            else:
                if gap(self.at(a, self.step, direction), self.at(a, -self.step, direction)) > size / 2:
                    raise NoDerivative(f"its function jumps near {a:.6g}, at a place that moves ({advice})")
