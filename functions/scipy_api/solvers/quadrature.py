"""`quad`, by Leibniz's rule: the integral of the integrand's change, and a sliver at each limit that moves."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from kaiten.core.array import NdArray, asarray
from kaiten.core.peeking import constant, rarely
from kaiten.support.types import Plain

from ...operators.dispatch import NoRuleError, fixed
from .changes import change, moved, refused, remainder
from .implicit import NoDerivative
from .probing import Probe
from .running import Arguments, Example, Solved, for_scipy, numbers, stand_in, with_args

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)  # of the same degree as SciPy's rule of 21 points
_SLIVER = (1 + np.polynomial.legendre.leggauss(2)[0]) / 2


def _stretch(u: Any, a: float, b: float) -> tuple[Any, Any]:
    """The place and the weight for `u` in (-1, 1). A finite range is left as it is, and an infinite end is at u = 0."""
    if np.isfinite(a) and np.isfinite(b):
        return u, np.ones_like(u)
    return (a if np.isfinite(a) else b if np.isfinite(b) else 0) + (1 - abs(u)) / u, 1 / (u * u)


def _rule(example: Example, f: Callable[[Any], Any], given: Arguments) -> tuple[Plain, Plain]:
    """The places and weights at which the derivative of one example's integral is to be summed."""
    a, b, epsabs, epsrel = (float(numbers(given[name])) for name in ("a", "b", "epsabs", "epsrel"))
    (a, b), sign = sorted((a, b)), 1 if a < b else -1
    if a == b:
        return np.empty(0), np.empty(0)
    whole = for_scipy(lambda x: (y := f(x)).real + y.imag)
    settings = {name: numbers(given[name]) for name in ("epsabs", "epsrel", "limit", "points")}
    value, error, report, *trouble = integrate.quad(whole, a, b, full_output=1, **settings)
    if trouble:
        raise NoDerivative("it did not converge")
    cuts = np.append(report["alist"][: report["last"]], report["blist"][: report["last"]])
    if not np.isfinite(b - a):
        cuts = np.concatenate([cuts * side for side, end in ((-1, a), (1, b)) if np.isinf(end)])
    cuts = np.unique(cuts)
    probe = Probe(example, lambda x, _: whole(x), _stretch(cuts[:2].mean(), a, b)[0])

    def both(u: float) -> Any:
        x, weight = _stretch(u, a, b)
        return np.nan_to_num(np.append(probe.at(x), probe.slope(x)) * weight, posinf=0, neginf=0)

    # The derivative is as well worth having where the value happens to be tiny, so the tolerance is mostly relative.
    rough = (np.diff(cuts) @ np.abs([both(u) for u in (cuts[1:] + cuts[:-1]) / 2])).max()
    epsrel = max(epsrel, probe.noise)
    epsabs = max(min(epsabs, epsrel * rough), probe.noise * rough, 1e-200)
    totals, miss, report = integrate.quad_vec(
        both, cuts[0], cuts[-1], epsabs, epsrel, "max", limit=len(cuts) + 1000, points=cuts[1:-1], full_output=True
    )
    ends = report.intervals[np.argsort(report.intervals[:, 0])]
    middles = _stretch(ends.mean(1), a, b)[0]
    probe.check_jumps(sorted(middles), 0.0, "split the integral there")
    allowed = max(1e-5, 100 * epsrel) * max(abs(totals).max(), rough) + 10 * (error + epsabs)
    if not max(miss, abs(totals[0] - value)) <= allowed:
        raise NoDerivative("the integral of its derivative did not converge")
    halves = np.diff(ends) / 2
    places, weights = _stretch((ends.mean(1, keepdims=True) + halves * _NODES).ravel(), a, b)
    is_inside = (a < places) & (places < b)
    return places[is_inside], (sign * weights * (halves * _WEIGHTS).ravel())[is_inside]


def _sliver(name: str, f: Callable[[Any], Any], limit: NdArray, other: Any) -> Any:
    """The integral from the value of `limit` to `limit`, by a Gauss rule that is exact to fourth order."""
    if not limit.requires_grad or not rarely(np.isfinite(constant(limit))):
        return 0.0
    end, by = constant(limit), change(limit)
    inside = end + np.sign(constant(other) - end) * np.maximum(abs(end), 1e-100) * 2.0**-52  # `f` may jump at the limit
    return by / 2 * sum(f(inside + by * node) for node in _SLIVER) + remainder(name, by)


def _quad(solved: Solved, result: Any, given: Arguments) -> Any:
    try:
        fixed("points", given["points"])
        if given["weight"] is not None:
            raise NoRuleError("kaiten has no derivative with `weight`; multiply the function by it")
    except NoRuleError as error:
        raise NoRuleError(f"quad: {error}") from None
    f = with_args(given["func"], given["args"])
    try:
        with warnings.catch_warnings(action="ignore", category=integrate.IntegrationWarning):
            rules = solved.each(lambda example: _rule(example, f, given))
    except NoDerivative as reason:
        return refused(solved, result[0], str(reason)), *result[1:]
    # Under vmap, the shorter rules repeat their points with no weight.
    count = max(len(places) for places, _ in rules)
    places = solved.joined([np.resize(places, count) for places, _ in rules])
    weights = solved.joined([np.pad(weights, (0, count - len(weights))) for _, weights in rules])
    a, b = asarray(given["a"], float), asarray(given["b"], float)
    total = weights @ change([asarray(f(x)).reshape(()) for x in places]) if count else 0.0
    return moved(result[0], total + _sliver("quad", f, b, a) - _sliver("quad", f, a, b)), *result[1:]


def _dblquad(solved: Solved, result: Any, given: Arguments) -> Any:
    f, tolerances = with_args(given["func"], tuple(given["args"])), {k: given[k] for k in ("epsabs", "epsrel")}

    def inner(x: Any) -> Any:
        low, high = (end(x) if callable(end) else end for end in (given["gfun"], given["hfun"]))
        return quad(f, low, high, (x,), **tolerances)[0]

    return moved(result[0], quad(inner, given["a"], given["b"], **tolerances)[0]), result[1]


quad = stand_in(integrate.quad, _quad)
STAND_INS = dict(quad=quad, dblquad=stand_in(integrate.dblquad, _dblquad))
