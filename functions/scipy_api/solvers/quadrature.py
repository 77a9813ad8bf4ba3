"""`quad`, by Leibniz's rule: the integral of the integrand's change, and a sliver at each limit that moves.

Where the integrand is singular at such a limit, both of those are infinite, so a change of variable pins the limits.
"""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from kaiten.core.array import NdArray, asarray
from kaiten.core.peeking import constant, rarely
from kaiten.support.types import Plain
from kaiten.transforms.mapping import vmap

from ...operators.dispatch import NoRuleError, fixed
from .changes import ORDER, change, moved, refused, remainder, up_to
from .implicit import Map, NoDerivative
from .probing import Probe
from .running import Arguments, Example, Solved, for_scipy, numbers, stand_in, with_args

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)  # of the same degree as SciPy's rule of 21 points
_HIGHEST = np.polynomial.legendre.legvander(_NODES, 15)[:, -2:] * 15  # they give the last two Legendre coefficients
_SPLIT = "split the integral there"
_SLIVER = (1 + np.polynomial.legendre.leggauss(2)[0]) / 2


def _stretch(u: Any, a: float, b: float) -> tuple[Any, Any]:
    """The place and the weight for `u` in (-1, 1). A finite range is left as it is, and an infinite end is at u = 0."""
    if np.isfinite(a) and np.isfinite(b):
        return u, np.ones_like(u)
    return (a if np.isfinite(a) else b if np.isfinite(b) else 0) + (1 - abs(u)) / u, 1 / (u * u)


def _at_each(f: Map, places: Any) -> Any:
    """`f` of a number, at each of `places`: in one call if it can be mapped."""
    try:
        return asarray(vmap(f)(places)).reshape(len(places))
    except Exception:  # it branches, say. A fault of its own comes again below.
        return asarray([asarray(f(x)).reshape(()) for x in places])


def _real(f: Map) -> Map:
    return lambda x: y.real + y.imag if np.iscomplexobj(y := f(x)) else y


class Survey(NamedTuple):
    """What SciPy found for one example. The `cuts` between its pieces are in the `u` of `_stretch`."""

    a: float
    b: float
    value: float
    error: float
    cuts: Plain


def _survey(f: Map, given: Arguments) -> Survey:
    a, b = (float(numbers(given[name])) for name in "ab")
    if a == b:
        return Survey(a, b, 0.0, 0.0, np.empty(0))
    low, high = sorted((a, b))
    settings = {name: numbers(given[name]) for name in ("epsabs", "epsrel", "limit", "points") if name in given}
    value, error, report, *trouble = integrate.quad(for_scipy(_real(f)), low, high, full_output=1, **settings)
    if trouble:
        raise NoDerivative("it did not converge")
    cuts = np.append(report["alist"][: report["last"]], report["blist"][: report["last"]])
    if not np.isfinite(b - a):
        cuts = np.concatenate([cuts * side for side, end in ((-1, low), (1, high)) if np.isinf(end)])
    return Survey(a, b, value, error, np.unique(cuts))


def _nodes(ends: Plain) -> tuple[Plain, Plain]:
    """The places and weights of Gauss's rule, with a row for each piece."""
    halves = np.diff(ends) / 2
    return ends.mean(1, keepdims=True) + halves * _NODES, halves * _WEIGHTS


def _refined(sample: Map, found: Survey, epsabs: float, epsrel: float, noise: float) -> Plain:
    """The ends of pieces on which Gauss's rule integrates each row of `sample(u)`. The first is the function."""

    def examine(ends: Plain) -> Plain:
        u, weights = _nodes(ends)
        terms = np.nan_to_num(sample(u.ravel()), posinf=0, neginf=0).reshape(-1, *u.shape) * weights
        sizes, tails = abs(terms).sum(2), abs(terms @ _HIGHEST).sum(2)
        # The rule is exact to twice the degree of those coefficients, so a tail that is small overstates the error.
        misses = tails * np.minimum(1, np.sqrt(100 * tails / (sizes + 1e-300)))
        return np.column_stack([ends, terms[0].sum(1), sizes.max(0), misses.max(0)])

    pieces = examine(np.column_stack([found.cuts[:-1], found.cuts[1:]]))
    while True:
        total, size, miss = pieces[:, 2:].sum(0)
        # The derivative is as well worth having where the value happens to be tiny, so the tolerance is relative.
        tolerance = max(min(epsabs / (size + 1e-300), 1e-8), epsrel, noise) * size
        can_split = pieces[:, 1] - pieces[:, 0] > 1e-13 * abs(pieces[:, 0]) + 1e-290
        is_split = can_split & (pieces[:, 4] > max(pieces[:, 4].max() / 10, tolerance / len(pieces)))
        if miss <= tolerance or not is_split.any() or len(pieces) > len(found.cuts) + 1000:
            break
        low, high = pieces[is_split, :2].T
        halves = np.column_stack([np.append(low, (low + high) / 2), np.append((low + high) / 2, high)])
        pieces = np.concatenate([pieces[~is_split], examine(halves)])
    if not max(miss, abs(total - found.value)) <= max(1e-5 * size, 100 * tolerance) + 10 * found.error:
        raise NoDerivative("the integral of its derivative did not converge")
    return pieces[np.argsort(pieces[:, 0]), :2]


def _rule(example: Example, found: Survey, f: Map, given: Arguments, is_pinned: bool) -> tuple[Plain, Plain, int]:
    """The places and weights at which one example's derivative is to be summed, and the highest that it has."""
    if found.a == found.b:
        return np.empty(0), np.empty(0), ORDER
    (a, b), sign, f = sorted(found[:2]), 1 if found.a < found.b else -1, _real(f)
    if is_pinned:
        (a, b), found, sign = (0.0, 1.0), found._replace(cuts=np.array([0, 0.5, 1]), value=sign * found.value), 1
    probe = Probe(
        example, lambda x, _: _at_each(f, x) if np.ndim(x) else f(x), _stretch(found.cuts[:2].mean(), a, b)[0]
    )

    def sample(u: Plain) -> Plain:
        x, weight = _stretch(u, a, b)
        # A probe moves a limit and the integrand apart, so it cannot follow a singularity that ties them.
        return np.stack([probe.at(x)] if is_pinned else [probe.at(x), probe.slope(x)]) * weight  # type: ignore[no-any-return]

    def middles(ends: Plain) -> list[float]:
        return sorted(_stretch(ends.mean(1), a, b)[0])

    if not is_pinned:  # before any effort goes into following one
        probe.check_jumps(middles(np.column_stack([found.cuts[:-1], found.cuts[1:]])), 0.0, _SPLIT)
    with np.errstate(all="ignore"):
        ends = _refined(sample, found, float(numbers(given["epsabs"])), float(numbers(given["epsrel"])), probe.noise)
    if is_pinned and (np.diff(ends)[:, 0] < 0.01 * np.minimum(ends[:, 0], 1 - ends[:, 1])).any():
        raise NoDerivative(f"its function is singular at a limit that moves, and not smooth further in ({_SPLIT})")
    if not is_pinned and len(ends) >= len(found.cuts):
        probe.check_jumps(middles(ends), 0.0, _SPLIT)
    u, weights = map(np.ravel, _nodes(ends))
    places, stretches = _stretch(u, a, b)
    is_inside = (a < places) & (places < b)
    places, weights = places[is_inside], (sign * stretches * weights)[is_inside]
    order = ORDER if is_pinned else probe.smoothness(middles(ends), 0.0)
    if order < ORDER:  # a difference smooths a singularity over, but only a kink looks the same with a shorter step
        coarse, fine = (weights * probe.slope(places, 0.0, length) for length in (1, 30))
        if abs((coarse - fine).sum()) > max(1e-4, 100 * probe.noise) * abs(coarse).sum():
            raise NoDerivative(f"its function is singular at a place that moves ({_SPLIT})")
    return places, weights, order


def _is_singular(f: Map, end: float, other: float) -> bool:
    """Whether `f` is infinite, or infinitely steep, at `end`. A smooth one changes in proportion to the step."""
    if not np.isfinite(end) or end == other:
        return False
    reach = np.sign(other - end) * (abs(other - end) if np.isfinite(other) else max(abs(end), 1))
    with np.errstate(all="ignore"):
        ys = np.ravel([numbers(f(end + reach * step)) for step in (1e-10, 2e-10, 1e-6, 2e-6)])
        noise = 100 * np.finfo(np.result_type(ys, 1.0)).eps * abs(ys).max()
        return not abs(ys[0] - ys[1]) <= 3e-4 * abs(ys[2] - ys[3]) + noise


def _pinned(f: Map, a: NdArray, b: NdArray) -> Map:
    """An integrand on (0, 1) with the same integral. Its ends stay put, and a square root at one is smooth."""
    is_endless = [rarely(np.isinf(constant(end))) for end in (a, b)]

    def integrand(s: Any) -> Any:
        if not any(is_endless):
            return f(a + (b - a) * s * s * (3 - 2 * s)) * (b - a) * 6 * s * (1 - s)
        end, other = (b, a) if is_endless[0] else (a, b)
        way = np.sign(constant(other))
        return f(end + way * (s / (1 - s)) ** 2) * way * (-2 if is_endless[0] else 2) * s / (1 - s) ** 3

    return integrand


def _sliver(name: str, f: Map, limit: NdArray, other: Any) -> Any:
    """The integral from the value of `limit` to `limit`, by a Gauss rule that is exact to fourth order."""
    if not limit.requires_grad or not rarely(np.isfinite(constant(limit))):
        return 0.0
    end, by = constant(limit), change(limit)
    inside = end + np.sign(constant(other) - end) * np.maximum(abs(end), 1e-100) * 2.0**-52  # `f` may jump at the limit
    return by / 2 * sum(f(inside + by * node) for node in _SLIVER) + remainder(name, by)


def _integral(solved: Solved, value: Any, f: Map, given: Arguments) -> Any:
    """SciPy's `value` for the integral of `f`, on the tape."""
    a, b = asarray(given["a"], float), asarray(given["b"], float)

    def moves_a_singularity(_: Example, found: Survey) -> bool:
        ends = (a, found.a, found.b), (b, found.b, found.a)
        return any(limit.requires_grad and _is_singular(f, end, other) for limit, end, other in ends)

    try:
        with warnings.catch_warnings(action="ignore", category=integrate.IntegrationWarning):
            surveys = solved.each(lambda _: _survey(f, given))
            is_pinned = any(solved.each(moves_a_singularity, surveys))
            g = _pinned(f, a, b) if is_pinned else f
            rules = solved.each(lambda example, found: _rule(example, found, g, given, is_pinned), surveys)
    except NoDerivative as reason:
        return refused(solved, value, str(reason))
    places, weights, orders = zip(*rules)
    count = max(map(len, places))  # under vmap, the shorter rules repeat their points with no weight
    places = solved.joined([np.resize(own, count) for own in places])
    weights = solved.joined([np.pad(own, (0, count - len(own))) for own in weights])
    total = weights @ change(_at_each(g, places)) if count else 0.0
    if not is_pinned:
        total = total + _sliver(solved.name, f, b, a) - _sliver(solved.name, f, a, b)
    return up_to(solved, moved(value, total), min(orders))


def _quad(solved: Solved, result: Any, given: Arguments) -> Any:
    try:
        fixed("points", given["points"])
        if given["weight"] is not None:
            raise NoRuleError("kaiten has no derivative with `weight`; multiply the function by it")
    except NoRuleError as error:
        raise NoRuleError(f"quad: {error}") from None
    return _integral(solved, result[0], with_args(given["func"], given["args"]), given), *result[1:]


def _dblquad(solved: Solved, result: Any, given: Arguments) -> Any:
    f, tolerances = with_args(given["func"], tuple(given["args"])), {k: given[k] for k in ("epsabs", "epsrel")}

    def inner(x: Any) -> Any:
        low, high = (end(x) if callable(end) else end for end in (given["gfun"], given["hfun"]))
        return quad(f, low, high, (x,), **tolerances)[0]

    return _integral(solved, result[0], inner, given), result[1]


quad = stand_in(integrate.quad, _quad)
STAND_INS = dict(quad=quad, dblquad=stand_in(integrate.dblquad, _dblquad))
