"""Differences, integrals, even spacings and interpolation."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kaiten.core.access import unwrap
from kaiten.core.array import NdArray, asarray
from kaiten.core.peeking import constant, rarely
from kaiten.guards.arguments import axes_of, axis_of, choice, inexact, integer
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Axes

from ..extremes import surely_finite, weigh
from ..operators.dispatch import NoRuleError, implements
from .joining import along, concatenate
from .selection import select
from .shapes import moveaxis


@implements(np.diff)
def diff(a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None) -> NdArray:
    x = asarray(a)
    if integer("diff", "n", n, 0) == 0:
        return x
    axis = axis_of("diff", axis, x.shape)
    edge = *x.shape[:axis], 1, *x.shape[axis + 1 :]
    parts = [asarray(part) for part in (prepend, x, append) if part is not None]
    if len(parts) > 1:
        x = concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = x[along(axis, slice(1, None))], x[along(axis, slice(-1))]
        x = asarray(later != earlier) if x.dtype == bool else later - earlier
    return x


@implements(np.ediff1d)
def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> NdArray:
    x = asarray(ary).ravel()
    parts = [part for part in (to_begin, x[1:] - x[:-1], to_end) if part is not None]
    return concatenate(parts, None, dtype=x.dtype)


@implements(np.unwrap)
def unwrap_(p: ArrayLike, discont: Any = None, axis: int = -1, *, period: ArrayLike = 2 * np.pi) -> Any:
    x, turn = asarray(p), period if isinstance(period, int | float) else asarray(period)
    if np.result_type(x, turn).kind != "f":
        raise NoRuleError("kaiten has a derivative only for real floats")
    steps, half = diff(constant(x), axis=axis), turn / 2
    wrapped: Any = (steps + half) % turn - half
    wrapped = np.where((wrapped == -half) & (steps > 0), -wrapped, wrapped)
    jumps = np.where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    return asarray(x + np.cumulative_sum(jumps, axis=axis, include_initial=x.shape[axis] > 0), np.result_type(x, turn))


@implements(np.gradient)
def gradient(f: ArrayLike, *spacings: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    y = asarray(f)
    axes = axes_of("gradient", axis, y.shape)
    if len(spacings) != len(axes):
        if len(spacings) > 1 or (spacings and np.ndim(spacings[0])):
            raise TypeError(f"gradient: needs no spacing, one number, or one spacing for each of {len(axes)} axes")
        spacings = (spacings or (1.0,)) * len(axes)
    slopes = [
        _slope(y, k, spacing, choice("gradient", "edge_order", edge_order, (1, 2)))
        for k, spacing in zip(axes, spacings)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Any, axis: int, spacing: ArrayLike, edge_order: int) -> NdArray:
    y, given = moveaxis(inexact(f), axis, -1), inexact(spacing)
    count = y.shape[-1]
    if count <= edge_order or given.shape not in ((), (count,)):
        raise ValueError(
            f"gradient: axis {axis} of shape {f.shape} is too short, or does not fit a spacing of shape {given.shape}"
        )
    h = diff(given) if given.ndim else np.broadcast_to(given, (count - 1,))
    # The slope of the parabola through three points, from Newton's divided differences.
    first = diff(y) / h
    second = diff(first) / (h[:-1] + h[1:])
    left, middle, right = first[..., :1], first[..., :-1] + second * h[:-1], first[..., -1:]
    if not given.ndim:  # with even spacing the middle point cancels, and must not take part: it may be NaN
        middle = (y[..., 2:] - y[..., :-2]) / (2 * given)
    if edge_order == 2:
        left, right = left - second[..., :1] * h[0], right + second[..., -1:] * h[-1]
    return asarray(moveaxis(concatenate([left, middle, right], -1), -1, axis), np.result_type(f.dtype, 1.0))


@implements(np.trapezoid)
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Any:
    heights = asarray(y)
    inside = axis_of("trapezoid", axis, heights.shape)
    if x is not None:
        places = asarray(x)
        dx = (
            diff(places).reshape(-1, *[1] * (heights.ndim - inside - 1))
            if places.ndim == 1
            else diff(places, axis=axis)
        )
    return ((heights[along(inside, slice(1, None))] + heights[along(inside, slice(-1))]) * dx / 2).sum(axis)


@implements(np.linspace)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Any:
    choice("linspace", "device", device, (None, "cpu"))
    start, stop = (end if isinstance(end, int | float | complex) else asarray(end) for end in (start, stop))
    span = asarray((stop - start) * 1.0)
    shares = np.linspace(0, 1, num, endpoint, dtype=unwrap(span).real.dtype).reshape((num,) + (1,) * span.ndim)
    y = moveaxis(asarray(np.where(shares == 1, stop, start + shares * span), dtype), 0, axis)
    steps = num - bool(endpoint)
    return (y, span / steps if steps > 0 else np.nan) if retstep else y


@implements(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    base = base if isinstance(base, int | float) else asarray(base)[..., None]
    return asarray(moveaxis(base ** linspace(start, stop, num, endpoint, axis=-1), -1, axis), dtype)


@implements(np.geomspace)
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    first, last = asarray(start), asarray(stop)
    if rarely((first == 0) | (last == 0)):
        raise ValueError("geomspace: a geometric sequence cannot start or end at 0")
    wide = np.result_type(first, last, float, float if dtype is None else dtype)
    first, last = asarray(first, wide), asarray(last, wide)
    side = np.sign(constant(first))  # turned onto the positive axis, the ends have ordinary logarithms
    y = side * logspace(np.log10(first / side), np.log10(last / side), num, endpoint)
    place = np.arange(num).reshape(-1, *[1] * (y.ndim - 1))
    y = np.where(place == 0, first, np.where((place == num - 1) & endpoint, last, y))  # the ends are exact
    return asarray(moveaxis(y, 0, axis), dtype)


@implements(np.interp)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: ArrayLike = None,
) -> Any:
    at, knots, values = asarray(x, float), asarray(xp, float), asarray(fp, np.result_type(asarray(fp), float))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"interp: xp and fp must be non-empty vectors of one length, got {knots.shape} and {values.shape}"
        )
    if period is not None:
        if not (period := abs(period)):
            raise ValueError("interp: period must not be 0")
        at, knots, left, right = at % period, knots % period, None, None
        order = np.argsort(knots.data)[[-1, *range(len(knots)), 0]]
        knots, values = knots[order] + period * np.r_[-1, np.zeros(len(knots)), 1], values[order]
    lower = (np.searchsorted(knots, at, "right") - 1).clip(0, max(len(knots) - 2, 0))
    upper = np.minimum(lower + 1, len(knots) - 1)
    widths = knots[upper] - knots[lower]
    with errstate(invalid="ignore"):
        share = np.where(widths == 0, 1, (at - knots[lower]) / (widths + (widths == 0)))
    outside = [at < knots[0], at > knots[-1]]
    share = np.where(outside[0] | outside[1] | (np.isinf(widths) & (values[upper] == values[lower])), 0, share)
    ends = [values[0] if left is None else left, values[-1] if right is None else right]
    below, above = values[lower], values[upper]
    y = below + share * (above - below) if surely_finite(values) else weigh(1 - share, below) + weigh(share, above)
    return select(outside, ends, y)[()]
