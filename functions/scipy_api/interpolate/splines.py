"""Splines that hold NdArrays, in SciPy's two forms: a polynomial for each interval, and a sum of B-splines."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import interpolate

from kaiten.core.array import asarray
from kaiten.core.peeking import constant, maybe, rarely
from kaiten.guards.arguments import axis_of, inexact, integer, real
from kaiten.support.types import ArrayLike, Value

from ...numpy_api.elementwise import over_radius
from ...operators.dispatch import NoRuleError, fixed
from .solving import solve

NAMED_ENDS = {"clamped": 1, "natural": 2}  # the order of the derivative that is 0 there


def double(x: ArrayLike, copy: bool = True) -> Any:
    array = inexact(x)
    return array.astype(np.promote_types(array.dtype, np.float64), copy=copy)


def against(x: Value, like: Value) -> Any:
    """`x`, with axes added at its end until it has as many as `like`."""
    return x.reshape(x.shape + (1,) * (like.ndim - x.ndim))


def interval(knots: Value, x: Value, side: Any = "right") -> Any:
    """Which interval between `knots` each `x` is in. The first and the last go on for ever."""
    return np.searchsorted(knots[1:-1], x, side)


def placed(y: Value, ndim: int, axis: int) -> Any:
    """`y`, whose first `ndim` axes are those of the points, with these where the data had their `axis`."""
    return np.moveaxis(y, range(ndim), range(axis, axis + ndim)) if axis else y


def samples(op: str, x: ArrayLike, y: ArrayLike, axis: int, least: int, finite: bool = True) -> tuple[Any, Any, int]:
    """Checked copies of `x` and `y`, with `axis` of `y` first; and that axis, counted from the front."""
    knots, values = double(real(op, x)), double(y)
    axis = axis_of(op, axis, values.shape)
    if knots.shape != (values.shape[axis],) or len(knots) < least:
        raise ValueError(
            f"{op}: x must be a vector of at least {least} points, one for each along axis {axis} of y, got the shapes "
            f"{knots.shape} and {values.shape}"
        )
    if finite and (rarely(~np.isfinite(knots)) or rarely(~np.isfinite(values))):
        raise ValueError(f"{op}: x and y must be finite")
    if rarely(knots[1:] <= knots[:-1]):
        raise ValueError(f"{op}: x must be strictly increasing")
    return knots, np.moveaxis(values, axis, 0), axis


def check_period(op: str, y: Value, tolerance: float) -> None:
    if rarely(~np.isclose(y[0], y[-1], tolerance, 1e-15)):
        raise ValueError(f"{op}: the first and last y must be the same for bc_type='periodic'")


class Spline:
    """What the two forms share. `ends` are those of the base interval, and `at` gives a derivative there."""

    ends: tuple[Value, Value]
    c: Any

    def __init__(self, extrapolate: bool | str | None, axis: int) -> None:
        self.extrapolate = extrapolate if extrapolate == "periodic" else extrapolate is None or bool(extrapolate)
        self.axis = axis

    def at(self, x: Value, nu: int) -> Any:
        raise NotImplementedError

    def derivative(self, nu: int = 1) -> Any:
        spline: Any = self
        for _ in range(abs(nu := integer("derivative", "nu", nu))):
            spline = spline.lowered() if nu > 0 else spline.raised()
        return spline

    def antiderivative(self, nu: int = 1) -> Any:
        return self.derivative(-integer("antiderivative", "nu", nu))

    def __call__(self, x: ArrayLike, nu: int = 0, extrapolate: bool | str | None = None) -> Any:
        points, extrapolate = double(real("spline", x), False), self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            points = self.wrapped(points)[1]
        lost = np.isnan(points) if extrapolate else ~self.covers(points)
        y = self.at(np.where(lost, constant(self.ends[0]), points), integer("spline", "nu", nu, 0))
        return placed(np.where(against(lost, y), np.nan, y) if maybe(lost) else y, points.ndim, self.axis)

    def covers(self, x: Value) -> Any:
        return (x >= np.minimum(*map(constant, self.ends))) & (x <= np.maximum(*map(constant, self.ends)))

    def wrapped(self, x: Value) -> tuple[Any, Any]:
        """How many whole periods `x` is from the start, and its place in the first."""
        first, last = self.ends
        periods, rest = np.divmod(x - first, last - first)
        return periods, first + rest

    def integrate(self, a: ArrayLike, b: ArrayLike, extrapolate: bool | str | None = None) -> Any:
        if np.ndim(a) or np.ndim(b):
            raise ValueError(f"integrate: a and b must be numbers, got the shapes {np.shape(a)} and {np.shape(b)}")
        limits, area = np.stack([double(real("integrate", x)) for x in (a, b)]), self.antiderivative()
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            periods, limits = self.wrapped(limits)
            y = np.diff(area.at(np.concatenate([limits, np.stack(self.ends)]), 0), axis=0)
            return y[0] + (periods[1] - periods[0]) * y[2]
        if not extrapolate:  # outside, SciPy integrates a sum of B-splines as 0, and polynomials as NaN
            edges = np.where(limits < self.ends[0], *self.ends) if isinstance(self, BasisSpline) else np.nan
            limits = np.where(self.covers(limits), limits, edges)
        return np.diff(area.at(limits, 0), axis=0)[0]


class Piecewise(Spline):
    """SciPy's `PPoly`: from `x[i]` on, a polynomial in the distance from there with the coefficients `c[:, i]`."""

    def __init__(self, c: ArrayLike, x: ArrayLike, extrapolate: bool | str | None = None, axis: int = 0) -> None:
        super().__init__(extrapolate, axis)
        self.c, self.x = asarray(c), asarray(x)
        self.ends = self.x[0], self.x[-1]

    @staticmethod
    def checked(c: ArrayLike, x: ArrayLike, extrapolate: bool | str | None = None, axis: int = 0) -> Piecewise:
        coefficients, knots = double(c), double(real("PPoly", x))
        interpolate.PPoly(np.zeros(coefficients.shape), np.zeros(knots.shape), axis=axis)  # SciPy checks the shapes
        if rarely(~((knots[1:] >= knots[:-1]).all() | (knots[1:] <= knots[:-1]).all())):
            raise ValueError("PPoly: x must be increasing or decreasing")
        return Piecewise(np.moveaxis(coefficients, (axis, axis + 1), (0, 1)), knots, extrapolate, axis)

    def at(self, x: Value, nu: int) -> Any:
        sign = np.sign(constant(self.x[-1]) - constant(self.x[0]))
        i = interval(sign * constant(self.x), sign * constant(x))
        return _polynomial(_differentiated(self.c[:, i], nu), x - self.x[i])

    def lowered(self) -> Piecewise:
        return Piecewise(_differentiated(self.c, 1), self.x, self.extrapolate, self.axis)

    def raised(self) -> Piecewise:
        c, widths = self.c / against(np.arange(len(self.c), 0, -1), self.c), np.diff(self.x)
        areas = _polynomial(c, widths) * against(widths, c[0])
        starts = np.concatenate([np.zeros_like(areas[:1]), areas[:-1].cumsum(0)])
        return Piecewise(np.concatenate([c, starts[None]]), self.x, self.extrapolate is True, self.axis)

    def solve(self, y: float = 0.0, discontinuity: bool = True, extrapolate: bool | str | None = None) -> Any:
        try:
            c, x, y = fixed("c", self.c), fixed("x", self.x), fixed("y", y)
        except NoRuleError:
            raise NoRuleError(
                "kaiten has no derivative for the roots of a spline. Find one with kaiten.scipy.optimize.brentq"
            ) from None
        return interpolate.PPoly(np.array(c), np.array(x), self.extrapolate).solve(y, discontinuity, extrapolate)

    def roots(self, discontinuity: bool = True, extrapolate: bool | str | None = None) -> Any:
        return self.solve(0.0, discontinuity, extrapolate)


def _differentiated(c: Value, nu: int) -> Any:
    if nu >= len(c):
        return 0 * c[:1]
    factors = np.array([float(math.perm(power, nu)) for power in range(len(c) - 1, nu - 1, -1)])
    return c[:-nu] * against(factors, c) if nu else c


def _polynomial(c: Value, x: Value) -> Any:
    y = c[0]
    for coefficient in c[1:]:
        y = y * against(x, y) + coefficient
    return y


def basis(t: Value, k: int, x: Value, nu: int = 0) -> tuple[Any, Any]:
    """The `nu`th derivatives of the `k + 1` B-splines that reach `x`, along a new last axis; and their numbers."""
    first = interval(constant(t)[k : len(t) - k], constant(x))[..., None]
    values, x = np.full((*x.shape, 1), float(nu <= k)), x[..., None]
    for degree in range(1, k + 1):  # each spline of one degree less is shared out between two (Cox and de Boor)
        left, right = t[first + np.arange(k + 1 - degree, k + 1)], t[first + np.arange(k + 1, k + 1 + degree)]
        shares = over_radius(values, right - left)
        down, up = (-degree, degree) if degree > k - nu else (right - x, x - left)
        widths = [(0, 0)] * (shares.ndim - 1)
        values = np.pad(shares * down, [*widths, (0, 1)]) + np.pad(shares * up, [*widths, (1, 0)])
    return values, first + np.arange(k + 1)


class BasisSpline(Spline):
    """SciPy's `BSpline`: the B-splines of degree `k` on the knots `t`, weighed by `c`."""

    def __init__(self, t: ArrayLike, c: ArrayLike, k: int, extrapolate: bool | str = True, axis: int = 0) -> None:
        super().__init__(extrapolate, axis)
        self.t, self.c, self.k = asarray(t), asarray(c), k
        self.ends = self.t[k], self.t[-k - 1]

    @staticmethod
    def checked(t: ArrayLike, c: ArrayLike, k: int, extrapolate: bool | str = True, axis: int = 0) -> BasisSpline:
        knots, coefficients = double(real("BSpline", t)), double(c)
        form = interpolate.BSpline(
            np.arange(knots.size).reshape(knots.shape), np.zeros(coefficients.shape), k, axis=axis
        )
        if rarely(~(knots[1:] >= knots[:-1])) or rarely(np.isinf(knots)) or rarely(knots[k] == knots[-k - 1]):
            raise ValueError("BSpline: the knots `t` must be finite and in order, and must span an interval")
        return BasisSpline(knots, np.moveaxis(coefficients, axis, 0), form.k, extrapolate, form.axis)

    @property
    def tck(self) -> tuple[Any, Any, int]:
        return self.t, self.c, self.k

    def at(self, x: Value, nu: int) -> Any:
        values, numbers = basis(self.t, self.k, x, nu)
        c = self.c[numbers]
        return (against(values, c) * c).sum(x.ndim)

    def lowered(self) -> BasisSpline:
        t, c, k = self.t, self.c[: len(self.t) - self.k - 1], self.k
        if not k or rarely((spans := t[k + 1 : -1] - t[1 : -k - 1]) == 0):
            raise ValueError(f"derivative: a spline of degree {k} on these knots has jumps, and so has no derivative")
        return BasisSpline(t[1:-1], k * np.diff(c, axis=0) / against(spans, c), k - 1, self.extrapolate, self.axis)

    def raised(self) -> BasisSpline:
        t, c, k = self.t, self.c[: len(self.t) - self.k - 1], self.k + 1
        c = np.concatenate([np.zeros_like(c[:1]), (c * against(t[k:] - t[:-k], c)).cumsum(0) / k])
        return BasisSpline(np.concatenate([t[:1], t, t[-1:]]), c, k, self.extrapolate is True, self.axis)


def _end_conditions(given: Any, y: Value, k: int) -> list[tuple[int, Any]]:
    pairs: Any = [(NAMED_ENDS.get(given), 0.0)] if isinstance(given, str) else given or []
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 and pair[0] in range(k + 1) for pair in pairs):
        raise ValueError(
            f"make_interp_spline: an end of bc_type must be 'clamped', 'natural', None, or pairs of an order up to {k} "
            f"and a value, got {given!r}"
        )
    return [(order, np.broadcast_to(double(value), y[:1].shape)) for order, value in pairs]


def _periodic_spline(x: Value, y: Value, k: int, axis: int) -> BasisSpline:
    n, period = len(x) - 1, x[-1] - x[0]
    knots = x[:-1] if k % 2 else np.concatenate([x[:1], (x[:-2] + x[1:-1]) / 2])
    periods, places = np.divmod(np.arange(-k, n + k + 1), n)
    t = knots[places] + periods * period
    values, numbers = basis(t, k, x[:-1])
    return BasisSpline(t, solve(values, numbers % n, y[:-1])[np.arange(n + k) % n], k, "periodic", axis)


def interpolating_spline(
    x: ArrayLike,
    y: ArrayLike,
    k: int = 3,
    t: ArrayLike | None = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> BasisSpline:
    """`make_interp_spline`. Knots that are not given are placed by `x`, and move with it."""
    op = "make_interp_spline"
    k = integer(op, "k", k, 0)
    points, values, axis = samples(op, x, y, axis, 1 + bool(k), check_finite)
    if is_periodic := isinstance(bc_type, str) and bc_type == "periodic":
        check_period(op, values, 1e-5)
    if bc_type is None or isinstance(bc_type, str):
        bc_type = [None if bc_type in ("not-a-knot", "periodic") else bc_type] * 2
    if len(bc_type) != 2:
        raise ValueError(f"{op}: bc_type must have a condition for each of two ends, got {bc_type!r}")
    left, right = (_end_conditions(end, values, k) for end in bc_type)
    if (t is not None and (is_periodic or k == 0)) or (t is None and k < 2 and (left or right)):
        raise ValueError(f"{op}: t and bc_type ask more than a spline of degree {k} can give")
    if t is None and k < 2:
        return BasisSpline(np.concatenate([points[:k], points, points[-1:]]), values, k, axis=axis)
    if is_periodic:
        return _periodic_spline(points, values, k, axis)
    if t is None:
        inner = points if k % 2 or left or right else (points[1:] + points[:-1]) / 2
        skipped = 1 if left or right else (k + 1) // 2
        t = np.concatenate([points[[0] * (k + 1)], inner[skipped:-skipped], points[[-1] * (k + 1)]])
    targets = np.concatenate([*[value for _, value in left], values, *[value for _, value in right]])
    if np.shape(t) != (len(targets) + k + 1,):
        raise ValueError(
            f"{op}: {len(points)} points and {len(left + right)} conditions at the ends do not determine a spline of "
            f"degree {k} on knots of shape {np.shape(t)}"
        )
    spline = BasisSpline.checked(t, np.zeros(len(targets)), k)
    if rarely(~spline.covers(points)):
        raise ValueError(f"{op}: x must lie between t[k] and t[-k - 1]")
    asked = [*[(points[:1], nu) for nu, _ in left], (points, 0), *[(points[-1:], nu) for nu, _ in right]]
    entries, columns = map(np.concatenate, zip(*[basis(spline.t, k, *each) for each in asked]))
    return BasisSpline(spline.t, solve(entries, columns, targets), k, axis=axis)
