"""What all distributions of one number share: location and scale, the support, and parameters that are out of range.

A family gives formulas for its standard member. They are used only inside the support, and a point outside is moved in
for them, so that they make no NaN at any order. Where a parameter is out of range, value and gradient are NaN.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.peeking import constant, maybe, rarely
from kaiten.support.types import ArrayLike, Value

from ...densities import refuse, replaced, trials, xlogy
from .stand_ins import LAWS, Law, count, double

Formula = Callable[..., Any]
NODES, WEIGHTS = np.polynomial.laguerre.laggauss(40)


def log_of(complement: Formula, chance: Formula, is_log: bool = False) -> Formula:
    """The logarithm of a `chance`, which near 1 is better known from its `complement`. It may be one already."""

    def formula(z: Value, *shapes: Value) -> Value:
        is_small = (other := complement(z, *shapes)) < 0.5
        far = chance(z, *shapes) if is_log else np.log(np.where(is_small, 1, chance(z, *shapes)))
        return np.where(is_small, np.log1p(-np.where(is_small, other, 0)), far)

    return formula


def symmetric(**formulas: Formula) -> dict[str, Any]:
    """The formulas, and those that follow for a density that is symmetric about 0."""
    return formulas | mirrored(**{key: formulas[key] for key in ("cdf", "logcdf", "ppf") if key in formulas})


def mirrored(**formulas: Formula) -> dict[str, Any]:
    """The tails and quantiles of `-z`, from those of `z`."""

    def turned(key: str) -> Formula:
        f = formulas[key]
        return (lambda q, *shapes: -f(q, *shapes)) if key in ("ppf", "isf") else lambda z, *shapes: f(-z, *shapes)

    others = dict(cdf="sf", logcdf="logsf", ppf="isf", sf="cdf", logsf="logcdf", isf="ppf")
    return {others[key]: turned(key) for key in formulas}


def _all_positive(*shapes: Value) -> Value:
    return functools.reduce(operator.and_, [shape > 0 for shape in shapes], np.True_)


def _log_mass(c: Value, s: Value, p: Value, f: Value) -> Value:
    return c + (xlogy(s, p) if f is None else trials(s, f, p))


class Univariate:
    """A law. `formulas` take a standardised point if they need one, and then the shape parameters."""

    PLACES: tuple[tuple[str, int], ...]  # the parameters that follow the shapes, with their defaults
    ALWAYS: tuple[str, ...]  # the methods that need no formula of their own name

    @classmethod
    def family(
        cls,
        name: str,
        shapes: str = "",
        support: Any = (-np.inf, np.inf),
        valid: Formula = _all_positive,
        **formulas: Any,
    ) -> None:
        """Enter a family. Its `support` is a pair of bounds, or a formula for one."""
        if "cdf" in formulas:
            formulas["underflowing"] = {"logcdf", "logsf"} - formulas.keys()
            formulas.setdefault("logcdf", log_of(formulas["sf"], formulas["cdf"]))
            formulas.setdefault("logsf", log_of(formulas["cdf"], formulas["sf"]))
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        named = [*((shape, empty) for shape in shapes.split()), *cls.PLACES]
        signature = inspect.Signature([inspect.Parameter(key, kind, default=default) for key, default in named])
        following = {"var": ["std"], "ppf": ["median", "interval"]}
        methods = {*cls.ALWAYS, *formulas, *(key for known in formulas for key in following.get(known, ()))}
        formulas |= {"valid": valid, "support": support if callable(support) else lambda *_: support}

        def make(*args: Any, **kwds: Any) -> Univariate:
            try:
                given = signature.bind(*args, **kwds)
            except TypeError as error:
                raise TypeError(f"scipy.stats.{name}{signature}: {error}") from None
            given.apply_defaults()
            return cls(formulas, given.arguments)

        LAWS[name] = Law(make, frozenset(key for key in methods if hasattr(cls, key)))

    def __init__(self, formulas: dict[str, Any], given: dict[str, Any]) -> None:
        self._formulas = formulas
        discrete = formulas.get("counts", ())
        values = {key: (count if key in discrete else double)(key, value) for key, value in given.items()}
        self._loc, self._scale = values.pop("loc"), values.pop("scale", np.float64(1))
        self._shapes = tuple(values.values())

    def _formula(self, key: str, *point: Value) -> Any:
        return self._formulas[key](*point, *self._shapes)

    def _inner_point(self) -> Value:
        low, high = map(constant, self._formula("support"))
        low = np.maximum(low, np.minimum(high, 0) - 1)
        return (low + np.minimum(high, low + 1)) / 2

    def _checked(self, y: Value) -> Value:
        is_bad = ~(self._formula("valid") & (self._scale > 0))
        y = y * np.where(is_bad, np.nan, 1) if maybe(is_bad) else y
        shape = np.broadcast_shapes(*[getattr(x, "shape", ()) for x in (y, self._loc, self._scale, *self._shapes)])
        return y if getattr(y, "shape", ()) == shape else y + np.zeros(shape)

    def _placed(self, z: Value) -> Value:
        """`loc + scale * z`, where an infinite `z` does not move."""
        is_endless = np.abs(z) == np.inf
        return replaced(is_endless, constant(z), self._loc + self._scale * replaced(is_endless, 0, z))

    def _tail(self, key: str, x: ArrayLike, before: float, after: float) -> Value:
        raise NotImplementedError

    def cdf(self, x: ArrayLike) -> Value:
        return self._tail("cdf", x, 0, 1)

    def logcdf(self, x: ArrayLike) -> Value:
        return self._tail("logcdf", x, -np.inf, 0)

    def sf(self, x: ArrayLike) -> Value:
        return self._tail("sf", x, 1, 0)

    def logsf(self, x: ArrayLike) -> Value:
        return self._tail("logsf", x, 0, -np.inf)

    def mean(self) -> Value:
        return self._checked(self._placed(self._formula("mean")))

    def var(self) -> Value:
        return self._checked(self._scale**2 * self._formula("var"))

    def std(self) -> Value:
        return self._checked(self._scale * np.sqrt(self._formula("var")))

    def entropy(self) -> Value:
        return self._checked(self._formula("entropy") + np.log(self._scale))

    def support(self) -> tuple[Value, ...]:
        return tuple(self._checked(self._placed(bound)) for bound in self._formula("support"))


class Continuous(Univariate):
    """With `is_open=True` among its formulas, the bounds themselves are outside the support."""

    PLACES, ALWAYS = (("loc", 0), ("scale", 1)), ("pdf", "support")

    def logpdf(self, x: ArrayLike) -> Value:
        z, (low, high) = (double("x", x) - self._loc) / self._scale, self._formula("support")
        if self._formulas.get("is_open"):
            is_outside = (z <= low) | (z >= high)
        else:  # most supports lack a bound or two, and this is the hot path of a sampler
            is_outside = np.False_ if type(low) is float and low == -np.inf else z < low
            is_outside = is_outside if type(high) is float and high == np.inf else is_outside | (z > high)
        if not maybe(is_outside):
            return self._checked(self._formula("logpdf", z) - np.log(self._scale))
        inside = self._formula("logpdf", np.where(is_outside, self._inner_point(), z)) - np.log(self._scale)
        return self._checked(np.where(is_outside, -np.inf, inside))

    def pdf(self, x: ArrayLike) -> Value:
        x = double("x", x)
        if not maybe(is_zero := (log := self.logpdf(x)) == -np.inf):
            return np.exp(log)
        x = np.where(is_zero, constant(self._loc) + constant(self._scale) * self._inner_point(), x)
        return np.where(is_zero, 0, np.exp(self.logpdf(x)))

    def _tail(self, key: str, x: ArrayLike, before: float, after: float) -> Value:
        x, (low, high) = double("x", x), self._formula("support")
        is_endless = abs(x) == np.inf  # as the end of the last interval is, in censored or ordinal data
        z = replaced(is_endless, constant(x), (replaced(is_endless, 0, x) - self._loc) / self._scale)
        if not maybe(is_outside := (z <= low) | (z >= high)):
            return self._checked(self._inner_tail(key, z))
        inside = self._inner_tail(key, np.where(is_outside, self._inner_point(), z))
        return self._checked(np.where(is_outside, np.where(z <= low, before, after), inside))

    def _inner_tail(self, key: str, z: Value) -> Value:
        y = self._formula(key, z)
        if key not in self._formulas["underflowing"] or not rarely(is_far := y < -300):  # past that, slopes overflow
            return y
        inner, end = self._inner_point(), self._formula("support")[key == "logsf"]
        far = self._log_beyond(np.where(is_far, z, inner), end, is_far)
        return np.where(is_far, far, self._formula(key, np.where(is_far, inner, z)))

    def _log_beyond(self, z: Value, end: float, is_far: Value) -> Value:
        """The log-mass between `z` and an `end` of the support. In the logarithm of the distance from that end, or
        from 0 if it is infinite, a far tail is nearly exponential, which suits Gauss and Laguerre's rule."""
        origin, sign = (0, 1) if np.isinf(end) else (end, -1)

        def log_density(s: Value) -> Value:
            gap = (z - origin) * np.exp(sign * s)
            return self._formula("logpdf", origin + gap) + sign * s

        peak = constant(log_density(0))
        rate = (peak - constant(log_density(1e-7))) / 1e-7
        nodes = NODES.reshape(-1, *[1] * z.ndim)
        terms = np.exp(log_density(np.where(is_far, nodes / rate, 0)) - peak + nodes) * WEIGHTS.reshape(nodes.shape)
        return peak + np.log(terms.sum(0)) + np.log(np.where(is_far, abs(z - origin) / rate, 1))

    def _quantile(self, key: str, q: ArrayLike, first: Value, last: Value) -> Value:
        q = double("q", q)
        if not maybe(is_outside := (q <= 0) | (q >= 1)):
            return self._checked(self._placed(self._formula(key, q)))
        inside = self._formula(key, np.where(is_outside, 0.25, q))
        y = self._placed(np.where(q == 0, first, np.where(q == 1, last, inside)))
        return self._checked(y * np.where((q < 0) | (q > 1), np.nan, 1))

    def ppf(self, q: ArrayLike) -> Value:
        return self._quantile("ppf", q, *self._formula("support"))

    def isf(self, q: ArrayLike) -> Value:
        return self._quantile("isf", q, *self._formula("support")[::-1])

    def median(self) -> Value:
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike) -> tuple[Value, Value]:
        tail = (1 - double("confidence", confidence)) / 2
        refuse((tail < 0) | (tail > 0.5), "interval: confidence must be between 0 and 1", confidence)
        return self.ppf(tail), self.isf(tail)


class Discrete(Univariate):
    """Its mass is a formula `terms`, which gives `(c, s, p, f)` for `exp(c) * p ** s * (1 - p) ** f`.

    With None for `f`, there is no last factor. `counts` names the parameters that have no derivative.
    """

    PLACES, ALWAYS = (("loc", 0),), ("pmf", "logpmf", "support")

    def _terms(self, k: ArrayLike) -> tuple[Value, Any]:
        k, (low, high) = count("k", k) - self._loc, self._formula("support")
        is_outside = (k < low) | (k > high) | (np.floor(k) < k) | (k == np.inf)
        return is_outside, self._formula("terms", replaced(is_outside, low, k))

    def logpmf(self, k: ArrayLike) -> Value:
        is_outside, terms = self._terms(k)
        return self._checked(replaced(is_outside, -np.inf, _log_mass(*terms)))

    def pmf(self, k: ArrayLike) -> Value:
        is_outside, (c, s, p, f) = self._terms(k)
        is_sure = (p == 0) | ((p == 1) & (f is not None))  # there the logarithm has no slope, but the mass has
        y = np.exp(_log_mass(c, s, replaced(is_sure, 0.5, p), f))
        if maybe(is_sure):  # if exp(c) would overflow, the powers are so high that the mass is flat
            p = np.where(is_sure, p, 0.5)
            y = np.where(is_sure, np.exp(np.minimum(c, 600)) * p**s * (1 if f is None else (1 - p) ** f), y)
        return self._checked(replaced(is_outside, 0, y))

    def _tail(self, key: str, x: ArrayLike, before: float, after: float) -> Value:
        k, (low, high) = np.floor(count("k", x) - self._loc), self._formula("support")
        inside = self._formula(key, replaced(is_outside := (k < low) | (k >= high), low, k))
        return self._checked(replaced(is_outside, np.where(k < low, before, after), inside))
