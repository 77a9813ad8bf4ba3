"""Kullback-Leibler divergences in closed form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .. import functions as F
from ..core.array import NdArray, asarray
from ..core.interpreter import mode
from ..core.peeking import rarely
from ..functions import densities
from ..functions.densities import LOG_2PI, digamma, gammaln, half_log_det, squared_distance, xlogy
from ..support.types import Value
from .base import Distribution, Independent, broadcast_shapes, sum_of_last
from .bounded import Beta, Exponential, Gamma, LogNormal, Uniform
from .classes import Categorical, OneHotCategorical
from .counts import Bernoulli, Binomial, Poisson, expectation
from .symmetric import Laplace, Normal
from .vectors import Dirichlet, MultivariateNormal

Rule = TypeVar("Rule", bound=Callable[..., Any])

_RULES: dict[tuple[type, type], Callable[..., Any]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[Rule], Rule]:
    """A decorator that gives `kl_divergence` a rule for these two classes and their subclasses."""
    if not all(isinstance(kind, type) and issubclass(kind, Distribution) for kind in (type_p, type_q)):
        raise TypeError(f"register_kl: needs two subclasses of Distribution, got {type_p!r} and {type_q!r}")

    def register(rule: Rule) -> Rule:
        _RULES[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> NdArray:
    """The mean under `p` of `p.log_prob(x) - q.log_prob(x)`, for each member of the batch.

    The rule is that for the nearest base class of `p`, and then of `q`. A pair with none raises NotImplementedError.
    """
    if not (isinstance(p, Distribution) and isinstance(q, Distribution)):
        raise TypeError(f"kl_divergence: needs two distributions, got a {type(p).__name__} and a {type(q).__name__}")
    pairs = [(first, second) for first in type(p).__mro__ for second in type(q).__mro__ if (first, second) in _RULES]
    if not pairs:
        names = f"{type(p).__name__} and {type(q).__name__}"
        raise NotImplementedError(f"kl_divergence: has no rule for {names}; give it one with register_kl")
    if (rule := _RULES[pairs[0]]).__module__ != __name__:
        mode.get().effect("kl_divergence uses a rule of your own, which cannot be watched; call that rule itself")
        return rule(p, q)  # type: ignore[no-any-return]
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: the events must be shaped alike, got {p.event_shape} and {q.event_shape}")
    broadcast_shapes("kl_divergence", p=p.batch_shape, q=q.batch_shape)
    has_numbers = (p._dtype is None) != (q._dtype is None)  # such as Normal(0, 1), which takes the dtype of the other
    return asarray(rule(p, q), (q._dtype if p._dtype is None else p._dtype) if has_numbers else None)


@register_kl(Normal, Normal)
@register_kl(Uniform, Normal)
@register_kl(Gamma, Normal)
@register_kl(Beta, Normal)
@register_kl(Exponential, Normal)
@register_kl(Laplace, Normal)
def _from_normal(p: Value, q: Value) -> Value:
    """A normal's log-density is quadratic, so only two moments of `p` count."""
    squares = (p.stddev / q.scale) ** 2 + ((p.mean - q.loc) / q.scale) ** 2
    if isinstance(p, Normal):  # with no constants to cancel, a distribution is at exactly 0 from itself
        return (squares - 1) / 2 - np.log(p.scale / q.scale)
    return (squares + LOG_2PI) / 2 + np.log(q.scale) - p.entropy()


@register_kl(LogNormal, LogNormal)
def _log_normals(p: Value, q: Value) -> Value:
    return _from_normal(p.base_dist, q.base_dist)


@register_kl(Laplace, Laplace)
@register_kl(Normal, Laplace)
def _from_laplace(p: Value, q: Value) -> Value:
    """Only the mean distance of `p` from `q.loc` counts."""
    z = (p.loc - q.loc) / p.scale
    if isinstance(p, Normal):
        distance = 2 * np.exp(densities.normal(z)) + z * densities.special("erf")(z / 2**0.5)
    else:
        far = np.where(z < 0, -z, z)  # abs would hide the curvature at 0
        distance = far + np.exp(-far)
    return distance * p.scale / q.scale + np.log(2 * q.scale) - p.entropy()


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: Value, q: Value) -> Value:
    lower = np.tril(q._factor)
    trace = (np.linalg.solve(lower, p._factor) ** 2).sum((-2, -1))
    distance = squared_distance(p.loc - q.loc, lower)
    return (trace + distance - lower.shape[-1]) / 2 + half_log_det(lower) - half_log_det(p._factor)


def _terms(p: Value, log_p: Value, log_q: Value, is_ruled_out: Value) -> Value:
    """`p * log(p / q)`, which is 0 where `p` is, and otherwise infinite where `q` is 0."""
    return np.where(is_ruled_out & (p > 0), np.inf, expectation(p, log_p) - expectation(p, log_q))


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Value, q: Value) -> Value:
    # A chance that was given as 0 or 1 rules a value out. One that a finite logit rounds to that does not.
    ones, zeros = (q.probs == 0, q.probs == 1) if "probs" in vars(q) else (False, False)
    a, b, chance = p.logits, q.logits, p.probs
    rest = 1 - chance if "probs" in vars(p) else F.sigmoid(-a)
    return _terms(chance, -F.softplus(-a), -F.softplus(-b), ones) + _terms(rest, -F.softplus(a), -F.softplus(b), zeros)


@register_kl(Binomial, Binomial)
def _binomials(p: Value, q: Value) -> Value:
    if rarely(p.total_count < q.total_count):
        raise NotImplementedError("kl_divergence: has no rule for Binomials where q has more trials than p")
    return np.where(p.total_count > q.total_count, np.inf, p.total_count * _bernoullis(p, q))


@register_kl(Poisson, Poisson)
def _poissons(p: Value, q: Value) -> Value:
    return xlogy(p.rate, p.rate) - xlogy(p.rate, q.rate) - p.rate + q.rate


@register_kl(Bernoulli, Poisson)
def _bernoulli_from_poisson(p: Value, q: Value) -> Value:
    return q.rate - xlogy(p.probs, q.rate) - p.entropy()


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categoricals(p: Value, q: Value) -> Value:
    if p._num_events != q._num_events:
        raise ValueError(f"kl_divergence: needs equally many classes, got {p._num_events} and {q._num_events}")
    return _terms(p.probs, p.logits, q.logits, "probs" in vars(q) and q.probs == 0).sum(-1)


def _log_of(p: Value) -> tuple[Value, Value]:
    """The mean of `log(x)`, and where `x` may be negative."""
    if isinstance(p, Gamma):
        return digamma(p.concentration) - np.log(p.rate), False
    if isinstance(p, Exponential):
        return -np.euler_gamma - np.log(p.rate), False
    if isinstance(p, Beta):
        return digamma(p.concentration1) - digamma(p.concentration1 + p.concentration0), False
    return _mean_log(p.low, p.high), p.low < 0


def _mean_log(low: Value, high: Value) -> Value:
    """Of a uniform variable, if that is never negative."""
    low, high = np.where(low < 0, 0, low), np.where(low < 0, 1, high)
    return (xlogy(high, high) - xlogy(low, low)) / (high - low) - 1


@register_kl(Gamma, Gamma)
@register_kl(Beta, Gamma)
@register_kl(Uniform, Gamma)
@register_kl(Exponential, Gamma)
def _from_gamma(p: Value, q: Value) -> Value:
    (log, is_outside), a = _log_of(p), q.concentration
    return np.where(is_outside, np.inf, gammaln(a) - a * np.log(q.rate) - (a - 1) * log + q.rate * p.mean - p.entropy())


@register_kl(Exponential, Exponential)
@register_kl(Gamma, Exponential)
@register_kl(Beta, Exponential)
@register_kl(Uniform, Exponential)
def _from_exponential(p: Value, q: Value) -> Value:
    return np.where(isinstance(p, Uniform) and p.low < 0, np.inf, q.rate * p.mean - np.log(q.rate) - p.entropy())


def _on_simplex(a: Value, b: Value) -> Value:
    mean_logs = digamma(a) - digamma(a.sum(-1, keepdims=True))
    return densities.log_beta(b) - densities.log_beta(a) + ((a - b) * mean_logs).sum(-1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Value, q: Value) -> Value:
    return _on_simplex(p.concentration, q.concentration)


@register_kl(Beta, Beta)
def _betas(p: Value, q: Value) -> Value:
    return _on_simplex(p._alpha, q._alpha)


@register_kl(Uniform, Beta)
def _uniform_from_beta(p: Value, q: Value) -> Value:
    a, b = q.concentration1, q.concentration0
    logs = (a - 1) * _mean_log(p.low, p.high) + (b - 1) * _mean_log(1 - p.high, 1 - p.low)
    return np.where((p.low < 0) | (p.high > 1), np.inf, densities.betaln(a, b) - logs - p.entropy())


@register_kl(Uniform, Uniform)
@register_kl(Beta, Uniform)
def _from_uniform(p: Value, q: Value) -> Value:
    low, high = (p.low, p.high) if isinstance(p, Uniform) else (0, 1)
    return np.where((q.low > low) | (q.high < high), np.inf, q.entropy() - p.entropy())


def _infinite(p: Value, q: Value) -> Value:
    """`p` has mass where `q` has none."""
    return np.full(np.broadcast_shapes(p.batch_shape, q.batch_shape), np.inf, np.result_type(p.mean, q.mean))


_WIDER = (
    ((Normal, Laplace), (Gamma, Exponential, Uniform, Beta)),
    ((Gamma, Exponential), (Uniform, Beta)),
    ((Poisson,), (Bernoulli, Binomial)),
)
_RULES.update({(p, q): _infinite for wide, narrow in _WIDER for p in wide for q in narrow})


@register_kl(Independent, Independent)
def _independents(p: Value, q: Value) -> Value:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: has no rule for Independents that take different numbers of axes")
    return sum_of_last(p.reinterpreted_batch_ndims, kl_divergence(p.base_dist, q.base_dist))
