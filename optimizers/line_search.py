"""The search for a step that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6).

Its constants and safeguards are those that PyTorch uses, so that it tries the same steps.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from kaiten.support.types import Plain

DESCENT, FLATNESS = 1e-4, 0.9


class Trial(NamedTuple):
    """The loss at the step `t` along the line."""

    t: float
    loss: float
    slope: float
    grad: Plain


def _cubic_minimum(a: Trial, b: Trial, least: float, most: float) -> float:
    """Where the cubic with these values and slopes is lowest, or else the middle of the range."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.t - a.t) if a.t < b.t else math.nan
    square = bend * bend - a.slope * b.slope
    if not 0 <= square < math.inf or not (divisor := b.slope - a.slope + 2 * (root := math.sqrt(square))):
        return (least + most) / 2
    return min(max(b.t - (b.t - a.t) * (b.slope + root - bend) / divisor, least), most)


def strong_wolfe(attempt: Callable[[float], Trial], start: Trial, t: float, trials: int, shortest: float) -> Trial:
    """The best of `attempt(t)` and at most `trials` more. Steps that differ by less than `shortest` count as equal."""

    def descends(trial: Trial) -> bool:  # false for a NaN
        return trial.loss <= start.loss + DESCENT * trial.t * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -FLATNESS * start.slope

    # Stride out until a good step lies between two trials.
    before, now, used = start, attempt(t), 0
    while used < trials and descends(now) and (used < 2 or now.loss < before.loss):
        if is_flat(now):
            return now
        if now.slope >= 0:
            break
        t = _cubic_minimum(before, now, now.t + (now.t - before.t) / 100, 10 * now.t)
        before, now, used = now, attempt(t), used + 1
    before = start if used == trials else before
    best, other = (now, before) if now.loss < before.loss else (before, now)

    # Close in. The second trial in a row that hugs an end is moved a tenth of the way inwards.
    has_hugged = False
    while used < trials and abs(best.t - other.t) >= shortest:
        least, most = sorted((best.t, other.t))
        t, margin = _cubic_minimum(best, other, least, most), (most - least) / 10
        hugs = min(t - least, most - t) < margin
        if hugs and (has_hugged or not least < t < most):
            t, hugs = most - margin if most - t < t - least else least + margin, False
        now, used, has_hugged = attempt(t), used + 1, hugs
        if not descends(now) or now.loss >= best.loss:
            best, other = (now, best) if now.loss < best.loss else (best, now)
        elif is_flat(now):
            return now
        else:
            best, other = now, best if now.slope * (other.t - best.t) >= 0 else other
    return best
