"""Minima, as the roots of the conditions of Karush, Kuhn and Tucker. With no constraint, those say: the slope is 0."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from kaiten.core.array import NdArray, asarray
from kaiten.core.peeking import constant, rarely
from kaiten.core.recording import recording
from kaiten.transforms.derivatives import grad
from kaiten.transforms.jacobians import jacobian

from ...operators.dispatch import NoRuleError
from .changes import estimate, moved
from .implicit import LARGEST_DENSE, Map, root_near
from .roots import solution, value_of
from .running import Arguments, Solved, stand_in, with_args


class Limit(NamedTuple):
    """`low <= f(x) <= high`."""

    f: Map
    low: Any = -np.inf
    high: Any = np.inf
    stiffness: Any = 1.0  # the force that would move `f(x)` by 1

    def touches(self, value: Any) -> tuple[Any, Any]:
        """Where `value` is at each end. An interior-point method stops a little short."""
        reach = 1e-3 * (1 + abs(value))
        return value - reach <= self.low, value + reach >= self.high

    def condition(self, value: Any, force: Any) -> Any:
        """0 if the limit's `force` is 0, or if it holds `value` at an end."""
        at_low, at_high = self.touches(value)
        released = value - force / self.stiffness
        free = np.where(at_high & (released >= self.high), value - self.high, force)
        return np.where(at_low & (released <= self.low), value - self.low, free)


def _limit(f: Map, low: Any, high: Any) -> Limit:
    return Limit(lambda x: asarray(f(x)).ravel(), asarray(low), asarray(high))


def _box(low: Any, high: Any) -> Limit:
    return _limit(lambda x: x, low, high)


def _bounds(bounds: Any) -> Limit | None:
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return bounds and _box(bounds.lb, bounds.ub)
    low, high = zip(*bounds)
    return _box([-np.inf if x is None else x for x in low], [np.inf if x is None else x for x in high])


def _constraint(given: Any) -> Limit:
    if isinstance(given, dict):
        f = with_args(given["fun"], tuple(given.get("args", ())))
        return _limit(f, 0.0, 0.0 if given["type"].lower() == "eq" else np.inf)
    if isinstance(given, optimize.LinearConstraint):
        return _limit(lambda x: (given.A.toarray() if sparse.issparse(given.A) else given.A) @ x, given.lb, given.ub)
    return _limit(given.fun, given.lb, given.ub)


def _minimum(name: str, f: Map, x: Any, box: Limit | None, limits: Sequence[Limit]) -> Any:
    """The unknowns are `x`, and then the force of each constraint: its Lagrange multiplier."""
    forces: list[Any] = []
    if box is not None and x.size <= LARGEST_DENSE:
        with recording(False):
            if rarely(np.logical_or(*box.touches(x)) & (x != box.low) & (x != box.high)):  # so units do not matter
                bends = constant(np.diagonal(jacobian(grad(lambda x: asarray(f(x)).sum()))(x)))
                box = box._replace(stiffness=np.where(bends > 0, bends, 1))
    if limits:
        with recording(False):
            x = constant(x)
            is_free = True if box is None else ~np.logical_or(*box.touches(x))
            holds = np.concatenate([np.logical_or(*limit.touches(limit.f(x))) for limit in limits])
            normals = jacobian(lambda x: np.concatenate([limit.f(x) for limit in limits]))(x) * holds[:, None] * is_free
            forces = [constant(np.linalg.pinv(normals.T) @ (grad(f)(x) * is_free))]

    def residual(unknowns: Any) -> Any:
        point, force = unknowns[: x.size], unknowns[x.size :]
        values = [limit.f(point) for limit in limits]
        each = np.split(force, np.cumsum([len(value) for value in values], dtype=int))
        slope = grad(lambda x: asarray(f(x)).sum() - sum(k @ limit.f(x) for k, limit in zip(each, limits)))(point)
        slope = slope if box is None else box.condition(point, slope)
        return np.concatenate([slope, *map(Limit.condition, limits, values, each)])

    return root_near(name, residual, np.concatenate([x, *forces]))[: x.size]


def _finish(solved: Solved, result: Any, f: Map, box: Limit | None, limits: Sequence[Limit] = ()) -> Any:
    result.x = solution(solved, result.x, result.success, lambda x: _minimum(solved.name, f, x, box, limits))
    for key in ("jac", "grad", "hess", "hess_inv", "multipliers"):
        if isinstance(result.get(key), np.ndarray | NdArray):
            result[key] = estimate(solved, result[key], f"`{key}`")
    return result


# The other methods ignore bounds or constraints, with a warning.
_BOUNDED = None, "nelder-mead", "powell", "l-bfgs-b", "tnc", "slsqp", "cobyla", "cobyqa", "trust-constr"
_CONSTRAINED = None, "slsqp", "cobyla", "cobyqa", "trust-constr"


def _minimize(solved: Solved, result: Any, given: Arguments) -> Any:
    f, method = value_of(given["fun"], given["args"], given["jac"]), given["method"]
    method = method.lower() if isinstance(method, str) else None
    limits = given["constraints"] if method in _CONSTRAINED and given["constraints"] else ()
    limits = [*map(_constraint, limits if isinstance(limits, list | tuple) else [limits])]
    _finish(solved, result, f, _bounds(given["bounds"] if method in _BOUNDED else None), limits)
    result.fun = moved(result.fun, f(result.x * 1))
    return result


def _minimize_scalar(solved: Solved, result: Any, given: Arguments) -> Any:
    f = with_args(given["fun"], given["args"])
    _finish(solved, result, lambda x: f(x[0]), None if given["bounds"] is None else _box(*given["bounds"]))
    result.fun = moved(result.fun, f(result.x))
    return result


def _ends(bounds: Any) -> Limit | None:
    return _bounds(bounds) if isinstance(bounds, optimize.Bounds) else _box(*bounds)


def _check_loss(solved: Solved, options: Arguments) -> None:
    if options.get("loss", "linear") != "linear":
        raise NoRuleError(f"{solved.name}: kaiten has no derivative with `loss`; write that cost for minimize")


def _least_squares(solved: Solved, result: Any, given: Arguments) -> Any:
    _check_loss(solved, given)

    def misfit(x: Any) -> Any:
        return asarray(given["fun"](x, *given["args"], **given["kwargs"] or {})).ravel()

    def cost(x: Any) -> Any:
        return (misfit(x) ** 2).sum() / 2

    _finish(solved, result, cost, _ends(given["bounds"]))
    result.fun, result.cost = moved(result.fun, misfit(result.x * 1)), moved(result.cost, cost(result.x * 1))
    return result


def _curve_fit(solved: Solved, result: Any, given: Arguments) -> Any:
    _check_loss(solved, given["kwargs"])
    if given["nan_policy"] == "omit":
        raise NoRuleError("curve_fit: kaiten has no derivative with `nan_policy`; leave those samples out")
    x, y = given["xdata"], asarray(given["ydata"], float)
    x = asarray(x, float) if isinstance(x, list | tuple | np.ndarray | NdArray) else x
    sigma = asarray(1.0 if given["sigma"] is None else given["sigma"], float)

    def cost(p: Any) -> Any:
        misfit = asarray(given["f"](x, *p) - y).ravel()
        if sigma.ndim == 2:
            return (np.linalg.solve(np.linalg.cholesky(sigma), misfit) ** 2).sum()
        return ((misfit / sigma) ** 2).sum()

    best = solution(solved, result[0], True, lambda p: _minimum(solved.name, cost, p, _ends(given["bounds"]), ()))
    return best, estimate(solved, result[1], "the covariance"), *result[2:]


RULES = dict(minimize=_minimize, minimize_scalar=_minimize_scalar, least_squares=_least_squares, curve_fit=_curve_fit)
STAND_INS = {name: stand_in(getattr(optimize, name), rule) for name, rule in RULES.items()}
