"""Looking values up in a table with one axis or several, with a fill outside it."""

from typing import Any

import numpy as np

from kaiten.core.peeking import constant, maybe, rarely
from kaiten.guards.arguments import axis_of, choice, inexact, integer, real
from kaiten.support.types import ArrayLike, Value

from ...operators.dispatch import NoRuleError
from .splines import against, basis, double, interpolating_spline, interval, placed

STEPS = "nearest", "nearest-up", "previous", "next"
DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
GRID_DEGREES = {"linear": 1, "nearest": 0, "slinear": 1, "cubic": 3, "quintic": 5}


def _nearest(knots: Value, x: Value, side: Any = "left") -> Any:
    return np.searchsorted(constant(knots)[1:] / 2 + constant(knots)[:-1] / 2, constant(x), side)


def _filled(y: Value, where: Value, fill: ArrayLike) -> Any:
    if not (isinstance(fill, int | float) and not maybe(where)):  # a tracked fill has a gradient, if only of 0
        y = np.where(against(where, y), fill if isinstance(fill, int | float) else inexact(fill).astype(y.dtype), y)
    return y


class Table:
    """SciPy's `interp1d`. At a knot, a straight line takes the slope to the right."""

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        kind: str | int = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        knots, values = real("interp1d", x), inexact(y)
        self.axis = axis_of("interp1d", axis, values.shape)
        if knots.shape != (values.shape[self.axis],) or not knots.size:
            raise ValueError(
                f"interp1d: x must have a point for each along axis {axis} of y, got {knots.shape} and {values.shape}"
            )
        self.kind = kind if isinstance(kind, int) else choice("interp1d", "kind", kind, ("linear", *STEPS, *DEGREES))
        self.extrapolates = isinstance(fill_value, str) and bool(
            choice("interp1d", "fill_value", fill_value, ["extrapolate"])
        )
        if self.extrapolates and bounds_error:
            raise ValueError("interp1d: it cannot both extrapolate and raise, as bounds_error asks")
        self.bounds_error, self.fill_value = not self.extrapolates if bounds_error is None else bounds_error, fill_value
        if not assume_sorted:
            order = np.argsort(knots, kind="stable")
            knots, values = knots[order], np.take(values, order, self.axis)
        self.x, self.y = (knots.copy(), values.copy()) if copy and assume_sorted else (knots, values)
        self.rows = np.moveaxis(self.y, self.axis, 0)
        is_spline = kind not in ("linear", *STEPS)
        degree: Any = DEGREES.get(str(kind), kind)
        self.spline = interpolating_spline(self.x, self.rows, degree, check_finite=False) if is_spline else None

    def __call__(self, x: ArrayLike) -> Any:
        points, knots = real("interp1d", x), self.x
        below, above = points < knots[0], points > knots[-1]
        if self.bounds_error and rarely(below | above):
            raise ValueError(
                "interp1d: a point is outside the range of x. Pass bounds_error=False, or a fill_value of 'extrapolate'"
            )
        if self.spline is not None:
            y = self.spline(points)
        elif self.kind == "linear":
            i = interval(knots, points)
            first, second = self.rows[i], self.rows[np.minimum(i + 1, len(knots) - 1)]
            width = knots[np.minimum(i + 1, len(knots) - 1)] - knots[i]  # of 0 for one point, or at a repeated end
            y = first + (second - first) * against((points - knots[i]) / np.where(width == 0, np.inf, width), first)
        elif self.kind == "previous":
            y = _filled(self.rows[np.searchsorted(knots[1:], points, "right")], below, np.nan)
        elif self.kind == "next":
            y = _filled(self.rows[np.searchsorted(knots[:-1], points)], above, np.nan)
        else:
            y = self.rows[_nearest(knots, points, "left" if self.kind == "nearest" else "right")]
        if not (self.extrapolates or self.bounds_error):
            is_pair = isinstance(self.fill_value, tuple) and len(self.fill_value) == 2
            for where, fill in zip((below, above), self.fill_value if is_pair else [self.fill_value] * 2):
                shape = self.rows.shape[1:]
                y = _filled(y, where, np.broadcast_to(fill, shape or 1).reshape(shape) if np.ndim(fill) else fill)
        return placed(y, points.ndim, self.axis)


class Grid:
    """SciPy's `RegularGridInterpolator`: a product of splines, one along each axis, which are solved for directly."""

    def __init__(
        self,
        points: Any,
        values: ArrayLike,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: Any = np.nan,
        *,
        solver: Any = None,
        solver_args: Any = None,
    ) -> None:
        if solver is not None or solver_args:
            raise NoRuleError("RegularGridInterpolator: kaiten has no derivative with solver= or solver_args=")
        grid, table = [double(real("RegularGridInterpolator", x)) for x in points], inexact(values)
        if [x.shape for x in grid] != [(n,) for n in table.shape[: len(grid)]] or 0 in table.shape[: len(grid)]:
            shapes = [x.shape for x in grid]
            raise ValueError(
                f"RegularGridInterpolator: points of shapes {shapes} do not fit values of shape {table.shape}"
            )
        for axis, x in enumerate(grid):
            if rarely(falls := x[0] > x[-1]):
                grid[axis], table = np.where(falls, x[::-1], x), np.where(falls, np.flip(table, axis), table)
            if rarely(~(grid[axis][1:] > grid[axis][:-1])):
                raise ValueError(f"RegularGridInterpolator: the points of axis {axis} must strictly rise or fall")
        self.grid, self.values, self.method = tuple(grid), table, method
        self.bounds_error, self.fill_value = bounds_error, fill_value
        self.splines = self.fitted(method)

    def fitted(self, method: str) -> tuple[list[tuple[Any, int]], Any]:
        """The knots and the degree for each axis, and the coefficients."""
        if method not in GRID_DEGREES:
            known = ", ".join(GRID_DEGREES)
            raise NoRuleError(f"RegularGridInterpolator: kaiten has no derivative with {method=}, only with {known}")
        axes: list[tuple[Any, int]] = []
        c = self.values
        for axis, x in enumerate(self.grid):
            k = min(GRID_DEGREES[method], len(x) - 1) if method == "linear" else GRID_DEGREES[method]
            if k < 2:
                axes.append((np.concatenate([x[:k], x, x[-1:]]), k))
            else:
                spline = interpolating_spline(x, c, k, axis=axis, check_finite=False)
                axes.append((spline.t, k))
                c = np.moveaxis(spline.c, 0, axis)
        return axes, c

    def coordinates(self, xi: Any) -> list[Any]:
        if isinstance(xi, tuple) and len(xi) > 1:
            xi = np.stack(np.broadcast_arrays(*map(inexact, xi)), -1)
        count = len(self.grid)
        points = double(real("RegularGridInterpolator", xi[0] if isinstance(xi, tuple) else xi), False)
        points = points.reshape(-1, count) if points.ndim == 1 and len(points) % count == 0 else points
        if points.shape[-1:] != (count,):
            raise ValueError(
                f"RegularGridInterpolator: xi must have {count} coordinates last, got the shape {points.shape}"
            )
        return [points[..., axis] for axis in range(count)]

    def __call__(self, xi: Any, method: str | None = None, *, nu: Any = None) -> Any:
        xs, method = self.coordinates(xi), method or self.method
        axes, c = self.splines if method == self.method else self.fitted(method)
        if nu is not None and (method in ("linear", "nearest") or len(nu) != len(xs)):
            raise ValueError(f"RegularGridInterpolator: nu needs a spline method, and an order for each axis, got {nu}")
        outside = ~np.stack([(x >= knots[0]) & (x <= knots[-1]) for x, knots in zip(xs, self.grid)]).all(0)
        if self.bounds_error and rarely(outside):
            raise ValueError("RegularGridInterpolator: a point is outside the grid. Pass bounds_error=False")
        if method == "nearest":
            y = c[tuple(map(_nearest, self.grid, xs))]
        else:
            orders = [0] * len(xs) if nu is None else [integer("RegularGridInterpolator", "nu", n, 0) for n in nu]
            weights, numbers = zip(*[basis(t, k, x, order) for (t, k), x, order in zip(axes, xs, orders)])
            # The coefficients round each point form a small block, which is summed one axis at a time.
            y = c[tuple(i[..., *[None] * axis, :, *[None] * (len(xs) - axis - 1)] for axis, i in enumerate(numbers))]
            for w in weights:
                y = (y * against(w, y)).sum(xs[0].ndim)
        if not self.bounds_error and self.fill_value is not None:
            y = _filled(y, outside, self.fill_value)
        return _filled(y, np.isnan(np.stack(xs)).any(0), np.nan)
