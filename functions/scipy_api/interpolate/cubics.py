"""Piecewise cubics through data. They differ only in how they choose the slope at each knot."""

from typing import Any

import numpy as np

from kaiten.core.peeking import constant
from kaiten.guards.arguments import choice, real
from kaiten.support.types import ArrayLike, Value

from .solving import solve
from .splines import NAMED_ENDS, Piecewise, against, check_period, double, samples


def _chords(x: Value, y: Value) -> tuple[Any, Any]:
    """The width of each interval, and the slope of the straight line across it."""
    widths = against(np.diff(x), y)
    return widths, np.diff(y, axis=0) / widths


def _through(x: Value, y: Value, slopes: Value, extrapolate: Any, axis: int) -> Piecewise:
    h, chords = _chords(x, y)
    start, end = slopes[:-1] - chords, slopes[1:] - chords
    return Piecewise(
        np.stack([(start + end) / h / h, -(2 * start + end) / h, slopes[:-1], y[:-1]]), x, extrapolate, axis
    )


def hermite(x: ArrayLike, y: ArrayLike, dydx: ArrayLike, axis: int = 0, extrapolate: Any = None) -> Piecewise:
    if (slopes := double(dydx)).shape != double(y, False).shape:
        raise ValueError(f"CubicHermiteSpline: dydx must have the shape of y, got {slopes.shape}")
    knots, values, axis = samples("CubicHermiteSpline", x, y, axis, 2)
    return _through(knots, values, samples("CubicHermiteSpline", x, slopes, axis, 2)[1], extrapolate, axis)


def _end(condition: Any, h: Value, chords: Value, inward: int, is_parabola: bool) -> tuple[Any, Any, Any]:
    """The equation `p * (slope at an end) + q * (the next slope) = r`. `h` and `chords` start from that end."""
    if isinstance(condition, str) and choice("CubicSpline", "bc_type", condition, ("not-a-knot", *NAMED_ENDS)):
        if condition in NAMED_ENDS:
            condition = NAMED_ENDS[condition], np.zeros(chords.shape[1:])
        elif len(h) == 1:
            return 1.0, 0.0, chords[0]
        elif is_parabola:
            return 1.0, 1.0, 2 * chords[0]
        else:  # the third derivative does not jump at the next knot
            both = h[0] + h[1]
            return h[1], both, (h[1] * (h[0] + 2 * both) * chords[0] + h[0] * h[0] * chords[1]) / both
    if not isinstance(condition, tuple | list) or len(condition) != 2 or condition[0] not in (1, 2):
        raise ValueError(
            f"CubicSpline: an end of bc_type must be a name, (1, slope) or (2, curvature), got {condition!r}"
        )
    if (value := double(condition[1])).shape != chords.shape[1:]:
        raise ValueError(
            f"CubicSpline: a derivative in bc_type must have the shape {chords.shape[1:]}, got {value.shape}"
        )
    return (1.0, 0.0, value) if condition[0] == 1 else (2.0, 1.0, 3 * chords[0] - inward * value * h[0] / 2)


def _joints(h: Value, chords: Value) -> tuple[Any, Any]:
    """The equations in three neighbouring slopes by which the second derivative does not jump between intervals."""
    before, after = h[:-1], h[1:]
    targets = 3 * (against(after, chords) * chords[:-1] + against(before, chords) * chords[1:])
    return np.stack([after, 2 * (before + after), before], 1), targets


def smoothest(
    x: ArrayLike, y: ArrayLike, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Piecewise:
    """`CubicSpline`, whose second derivative is continuous."""
    knots, values, axis = samples("CubicSpline", x, y, axis, 2)
    h, chords, n = np.diff(knots), _chords(knots, values)[1], len(knots)
    columns = np.arange(n)[:, None] + [-1, 0, 1]
    if isinstance(bc_type, str) and bc_type == "periodic":
        check_period("CubicSpline", values, 1e-15)
        around = np.arange(-1, n - 1)
        entries, targets = _joints(h[around], chords[around])
        slopes = solve(entries, columns[:-1] % (n - 1), targets)[np.arange(n) % (n - 1)]
        return _through(knots, values, slopes, bc_type if extrapolate is None else extrapolate, axis)
    if len(ends := [bc_type] * 2 if isinstance(bc_type, str) else bc_type) != 2:
        raise ValueError(f"CubicSpline: bc_type must have a condition for each of two ends, got {bc_type!r}")
    is_parabola = n == 3 and all(isinstance(end, str) and end == "not-a-knot" for end in ends)  # the two are one
    first, last = (_end(end, h[::way], chords[::way], way, is_parabola) for end, way in zip(ends, (1, -1)))
    entries, targets = _joints(h, chords)
    entries = np.concatenate([np.stack([0.0, *first[:2]])[None], entries, np.stack([*last[1::-1], 0.0])[None]])
    slopes = solve(entries, columns.clip(0, n - 1), np.concatenate([first[2][None], targets, last[2][None]]))
    return _through(knots, values, slopes, extrapolate, axis)


def _monotone_end(h: Value, chords: Value) -> Any:
    """The slope of the parabola through three points, cut down where it would overshoot."""
    slope = chords[:1] + (chords[:1] - chords[1:2]) * h[:1] / (h[:1] + h[1:2])
    is_steep = (np.sign(chords[:1]) != np.sign(chords[1:2])) & (abs(slope) > 3 * abs(chords[:1]))
    return np.where(np.sign(slope) != np.sign(chords[:1]), 0, np.where(is_steep, 3 * chords[:1], slope))


def monotone(x: ArrayLike, y: ArrayLike, axis: int = 0, extrapolate: Any = None) -> Piecewise:
    """`PchipInterpolator`. A slope is a harmonic mean of the chords beside it, and 0 unless both have one sign."""
    knots, values, axis = samples("PchipInterpolator", x, real("PchipInterpolator", y), axis, 2)
    h, chords = _chords(knots, values)
    if len(h) == 1:
        return _through(knots, values, chords[[0, 0]], extrapolate, axis)
    goes_on = np.sign(chords[:-1]) * np.sign(chords[1:]) > 0
    before, after = np.where(goes_on, chords[:-1], 1), np.where(goes_on, chords[1:], 1)
    share = (h[:-1] + 2 * h[1:]) / (3 * (h[:-1] + h[1:]))
    inner = np.where(goes_on, before * (after / (share * after + (1 - share) * before)), 0)
    slopes = np.concatenate([_monotone_end(h, chords), inner, _monotone_end(h[::-1], chords[::-1])])
    return _through(knots, values, slopes, extrapolate, axis)


def akima(x: ArrayLike, y: ArrayLike, axis: int = 0, *, method: str = "akima", extrapolate: Any = None) -> Piecewise:
    """`Akima1DInterpolator`. A slope leans to the chord on the side where the data bend less."""
    op = "Akima1DInterpolator"
    choice(op, "method", method, ("akima", "makima"))
    knots, values, axis = samples(op, x, real(op, y), axis, 2)
    m, extrapolate = _chords(knots, values)[1], extrapolate or False
    if len(m) == 1:
        return _through(knots, values, m[[0, 0]], extrapolate, axis)
    for _ in range(2):
        m = np.concatenate([2 * m[:1] - m[1:2], m, 2 * m[-1:] - m[-2:-1]])
    bends = abs(np.diff(m, axis=0)) + (abs(m[1:] + m[:-1]) / 2 if method == "makima" else 0)
    both = bends[:-2] + bends[2:]
    is_bent = both > 1e-9 * constant(both).max(initial=0)
    leaning = m[1:-2] + (m[2:-1] - m[1:-2]) * bends[:-2] / np.where(is_bent, both, 1)
    return _through(knots, values, np.where(is_bent, leaning, (m[:-3] + m[3:]) / 2), extrapolate, axis)
