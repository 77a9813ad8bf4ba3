"""The laws of vectors and matrices. Like SciPy's, they read only the lower triangle of a symmetric parameter."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import stats

from kaiten.core.peeking import constant, maybe, rarely
from kaiten.support.types import ArrayLike, Value

from ... import densities
from ...densities import LOG_2, LOG_2PI, half_log_det, refuse, replaced, squared_distance, xlogy
from ...operators.dispatch import NoRuleError
from ..special import sc
from .stand_ins import LAWS, Law, count, double, is_tracked

T = TypeVar("T", bound=type)
NEGLIGIBLE = 1e6 * np.finfo(float).eps  # SciPy takes an eigenvalue for 0 if it is under this share of the largest


def law(name: str) -> Callable[[T], T]:
    def enter(cls: Any) -> Any:
        cls.name = name
        LAWS[name] = Law(cls, frozenset(key for key in dir(cls) if key[0] != "_" and callable(getattr(cls, key))))
        return cls

    return enter


class _Law:
    name: str

    def _refuse(self, condition: Value, what: str, x: Value) -> None:
        refuse(condition, f"scipy.stats.{self.name}: {what}", x)

    def _matrix(self, name: str, a: ArrayLike, size: int | None = None) -> Value:
        """A square matrix, from itself, its diagonal, or one number for all of that."""
        a = double(name, a)
        size = math.prod(a.shape[:1]) if size is None else size
        if a.shape not in ((), (size,), (size, size)):
            raise ValueError(f"scipy.stats.{self.name}: {name} must be {size} by {size}, got shape {a.shape}")
        return a if a.ndim == 2 else a * np.eye(size)


class _Density(_Law):
    logpdf: Callable[..., Value]

    def pdf(self, x: ArrayLike) -> Value:
        return np.exp(self.logpdf(x))


class _Elliptical(_Density):
    def _take(self, names: str, centre: ArrayLike, spread: ArrayLike, allow_singular: bool) -> tuple[Value, Value]:
        first, second = names.split()
        centre = centre if centre is None else double(first, centre)
        spread = self._matrix(second, 1 if spread is None else spread, None if centre is None else centre.size)
        self.dim, self.allow_singular = len(spread), allow_singular
        if centre is not None and centre.ndim > 1 and self.dim > 1:
            raise ValueError(f"scipy.stats.{self.name}: {first} must be a vector, got shape {centre.shape}")
        return np.zeros(self.dim) if centre is None else centre.reshape(self.dim), spread

    def _measure(self, x: ArrayLike, centre: Value, spread: Value) -> tuple[Value, Value, Value]:
        """The squared distance of each point, half the logarithm of the determinant, and the rank."""
        x = double("x", x)
        x = x[..., None] if x.ndim == 0 or x.ndim == self.dim == 1 else x
        if x.shape[-1] not in (1, self.dim):
            raise ValueError(
                f"scipy.stats.{self.name}: x must have {self.dim} along its last axis, got shape {x.shape}"
            )
        x = x - centre
        if self.allow_singular:
            values, vectors = np.linalg.eigh(constant(spread))
            if rarely(is_null := values <= (least := NEGLIGIBLE * abs(values).max())):
                self._refuse(values.min() < -least, "the matrix must be positive semidefinite", spread)
                if is_tracked(spread):
                    raise NoRuleError("kaiten has no derivative in a singular `cov` or `shape`")
                values, squares = np.where(is_null, 1, values), (x @ vectors) ** 2
                is_off = (constant(squares) * is_null).sum(-1) >= (1e3 * least) ** 2  # the space that the law lives in
                distance = np.where(is_off, np.inf, (squares * ~is_null / values).sum(-1))
                return distance, np.log(values).sum() / 2, (~is_null).sum()
        lower = np.linalg.cholesky(spread)
        return squared_distance(x, lower), half_log_det(lower), self.dim


def _normal(distance: Value, half_log: Value, rank: Value) -> Value:
    return -(distance + rank * LOG_2PI) / 2 - half_log


@law("multivariate_normal")
class Normal(_Elliptical):
    def __init__(self, mean: ArrayLike = None, cov: ArrayLike = 1, allow_singular: bool = False, seed: Any = None):
        if isinstance(cov, stats.Covariance):
            cov, allow_singular = cov.covariance, cov.rank < cov.shape[-1]
        self.mean, self.cov = self._take("mean cov", mean, cov, allow_singular)

    def logpdf(self, x: ArrayLike) -> Value:
        return np.squeeze(_normal(*self._measure(x, self.mean, self.cov)))

    def entropy(self) -> Value:
        self.allow_singular = True
        _, half_log, rank = self._measure(np.zeros(self.dim), 0, self.cov)
        return rank * densities.NORMAL_ENTROPY + half_log


@law("multivariate_t")
class Student(_Elliptical):
    def __init__(
        self, loc: ArrayLike = None, shape: ArrayLike = 1, df: Any = 1, allow_singular: bool = False, seed: Any = None
    ):
        self.loc, self.shape = self._take("loc shape", loc, shape, allow_singular)
        self.df = double("df", 1 if df is None else df)
        self._refuse(~(self.df > 0), "df must be positive", self.df)

    def logpdf(self, x: ArrayLike) -> Value:
        distance, half_log, rank = self._measure(x, self.loc, self.shape)
        df, half = replaced(is_normal := self.df == np.inf, 1.0, self.df), self.dim / 2
        log = math.lgamma(half) - sc.betaln(df / 2, half) - half * np.log(df * math.pi) - half_log
        log = log - (df / 2 + half) * np.log1p(distance / df)
        return np.squeeze(np.where(is_normal, _normal(distance, half_log, rank), log) if maybe(is_normal) else log)


def _slack(x: ArrayLike) -> float:
    """How far from 1 the sum of chances may be."""
    return 1e-5 if getattr(x, "dtype", None) == np.float32 else 1e-9


@law("dirichlet")
class Dirichlet(_Density):
    def __init__(self, alpha: ArrayLike, seed: Any = None) -> None:
        self.alpha = double("alpha", alpha)
        self._refuse(self.alpha.ndim != 1, "alpha must be a vector", self.alpha)
        self._refuse(self.alpha <= 0, "alpha must be positive", self.alpha)

    def logpdf(self, x: ArrayLike) -> Value:
        """The parts of a point lie along the first axis, and the last part may be left out."""
        slack, x, size = _slack(x), double("x", x), len(self.alpha)
        if x.shape[:1] not in ((size,), (size - 1,)):
            raise ValueError(f"scipy.stats.dirichlet: x must have {size} or {size - 1} rows, got shape {x.shape}")
        x = np.moveaxis(x if len(x) == size else np.concatenate([x, 1 - x.sum(0, keepdims=True)]), 0, -1)
        self._refuse((x < 0) | (x > 1) | ((x == 0) & (self.alpha < 1)), "x must lie inside the simplex", x)
        self._refuse(abs(x.sum(-1) - 1) > slack, "x must sum to 1", x)
        return np.squeeze(densities.dirichlet(x, self.alpha))

    def mean(self) -> Value:
        return self.alpha / self.alpha.sum()

    def var(self) -> Value:
        return densities.dirichlet_variance(self.alpha)

    def cov(self) -> Value:
        return _covariance_of_one_trial(self.mean()) / (self.alpha.sum() + 1)

    def entropy(self) -> Value:
        return densities.dirichlet_entropy(self.alpha)


def _covariance_of_one_trial(p: Value) -> Value:
    return p[..., None] * (np.eye(p.shape[-1]) - p[..., None, :])


@law("multinomial")
class Multinomial(_Law):
    def __init__(self, n: ArrayLike, p: ArrayLike, seed: Any = None) -> None:
        self.n, self.p = np.trunc(count("n", n)), double("p", p)
        self._refuse(not self.p.ndim, "p must be a vector, or a stack of them", self.p)
        self._refuse(abs(self.p.sum(-1) - 1) > _slack(p), "p must sum to 1", self.p)
        self._one = np.where(((self.p < 0) | (self.p > 1)).any(-1) | (self.n < 0), np.nan, 1)

    def _terms(self, x: ArrayLike) -> tuple[Value, Value, Value]:
        """Which outcomes are impossible, the counts, and the logarithm of the number of their orders."""
        if (x := count("x", x)).shape[-1:] != self.p.shape[-1:]:
            raise ValueError(f"scipy.stats.multinomial: x is shaped {x.shape}, which does not fit p's {self.p.shape}")
        is_outside = ((x < 0) | (np.floor(x) != x)).any(-1) | (x.sum(-1) != self.n)
        x = np.where(is_outside[..., None], 0, x)
        return is_outside, x, densities.log_orders(x)

    def logpmf(self, x: ArrayLike) -> Value:
        is_outside, x, orders = self._terms(x)
        return np.where(is_outside, -np.inf, orders + xlogy(x, self.p).sum(-1)) * self._one

    def pmf(self, x: ArrayLike) -> Value:
        (is_outside, x, orders), is_zero = self._terms(x), self.p == 0  # where the logarithm has no slope
        log = np.where(is_outside, -np.inf, orders + (x * np.log(np.where(is_zero, 1, self.p))).sum(-1))
        return np.exp(np.minimum(log, 600)) * (np.where(is_zero, self.p, 1) ** x).prod(-1) * self._one

    def mean(self) -> Value:
        return (self.n * self._one)[..., None] * self.p

    def cov(self) -> Value:
        return (self.n * self._one)[..., None, None] * _covariance_of_one_trial(self.p)


class _Matrices(_Density):
    def __init__(self, df: ArrayLike = None, scale: ArrayLike = None, seed: Any = None) -> None:
        self.scale = self._matrix("scale", 1 if scale is None else scale)
        self.dim = len(self.scale)
        self.df = double("df", self.dim if df is None else df)
        self._refuse(self.df.ndim > 0 or self.df <= self.dim - 1, f"df must be one number over {self.dim - 1}", self.df)

    def _factors(self, x: ArrayLike) -> tuple[Value, Value, Value]:
        """The matrices that `x` stacks along a last axis, the factor of the scale, and the log-normaliser."""
        x = double("x", x)
        x = (
            x[None, None]
            if x.ndim == self.dim == 1
            else x
            if x.ndim == 3
            else self._matrix("x", x, self.dim)[..., None]
        )
        if x.shape[:2] != self.scale.shape:
            raise ValueError(f"scipy.stats.{self.name}: x must be shaped ({self.dim}, {self.dim}, n), got {x.shape}")
        gammas = sc.gammaln((self.df - np.arange(self.dim)) / 2).sum()
        normaliser = self.dim * (self.df * LOG_2 / 2 + (self.dim - 1) / 4 * math.log(math.pi)) + gammas
        return np.moveaxis(x, -1, 0), np.linalg.cholesky(self.scale), normaliser


@law("wishart")
class Wishart(_Matrices):
    def logpdf(self, x: ArrayLike) -> Value:
        x, lower, normaliser = self._factors(x)
        inverse = np.linalg.inv(lower)
        trace = ((inverse.T @ inverse) * x).sum((-2, -1))
        log = (self.df - self.dim - 1) * half_log_det(np.linalg.cholesky(x)) - self.df * half_log_det(lower)
        return np.squeeze(log - trace / 2 - normaliser)

    def mean(self) -> Value:
        return np.squeeze(self.df * self.scale)


@law("invwishart")
class InverseWishart(_Matrices):
    def logpdf(self, x: ArrayLike) -> Value:
        x, lower, normaliser = self._factors(x)
        trace = (np.linalg.solve(x := np.linalg.cholesky(x), lower) ** 2).sum((-2, -1))
        log = self.df * half_log_det(lower) - (self.df + self.dim + 1) * half_log_det(x)
        return np.squeeze(log - trace / 2 - normaliser)
