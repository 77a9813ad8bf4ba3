"""The metrics. Each compares `u` and `v` along their last axis, and broadcasts over the others."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import distance

from kaiten.core.kinds import Local
from kaiten.core.peeking import constant, rarely
from kaiten.core.tape import Call
from kaiten.guards.arguments import number, real
from kaiten.guards.cones import guard_tip
from kaiten.support.types import ArrayLike, Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from ...numpy_api.elementwise import over_radius
from ...operators.dispatch import implements
from ..special import sc

METRICS: dict[str, Callable[..., Any]] = {}


def tips(call: Call, grad: Value, lengths: Value, differences: Value) -> Any:
    """Zeros like `differences`, which refuse a second derivative that would pass through one of `lengths` at 0."""
    cone = Call(call.function, [call])
    cone.inputs, cone.output = (differences,), lengths
    zeros = np.zeros(differences.shape, differences.dtype)
    return guard_tip(cone, grad, [zeros], lambda level: np.broadcast_to(level[..., None], zeros.shape))[0]


class Length(Local):
    """The root of `square`, a smooth function of `differences` that is least where they are 0.

    It is a cone in those, with the gradient 0 at its tip, where `np.sqrt` would have an infinite one.
    """

    keeps_inputs = keeps_output = True

    def squared(self, square: Value, differences: Value) -> Value:
        return square

    def forward(self, call: Call, square: Plain, differences: Plain) -> Any:
        return np.sqrt(square)

    def backward(self, call: Call, grad: Value) -> Any:
        """the square gets g / (2 * y), and 0 where y is 0"""
        guard = tips(call, grad, call.output, call.inputs[1]) if call.is_recorded and call.parents[1] else None
        return over_radius(grad / 2, call.output), guard

    def usage(self, call: Call, used: Value) -> Any:
        return used, used[..., None]


@batch_rule.register
def _length(op: Length, batch: Batch) -> Any:
    return op(*batch.wholes())


def vector(op: str, name: str, x: ArrayLike, size: int | None = None) -> Any:
    array = real(op, x)
    if array.ndim != 1 or size not in (None, len(array)):
        raise ValueError(
            f"{op}: {name} must be a vector{f' of {size} elements' * (size is not None)}, got {array.shape}"
        )
    return array


def weights(op: str, w: ArrayLike, size: int) -> Any:
    array = vector(op, "w", w, size).astype(np.float64, copy=False)
    if rarely(array < 0):
        raise ValueError(f"{op}: the weights `w` must not be negative")
    return array


def _total(op: str, terms: Value, w: ArrayLike | None) -> Any:
    return (terms if w is None else terms * weights(op, w, terms.shape[-1])).sum(-1)


def metric(function: Callable[..., Any]) -> Any:
    """Offer a metric to `cdist` and `pdist`, and enter it for SciPy's function of two vectors."""
    name = function.__name__
    METRICS[name] = function

    @implements(getattr(distance, name))
    @functools.wraps(function)
    def of_two_vectors(u: ArrayLike, v: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        first = vector(name, "u", u)
        return function(first, vector(name, "v", v, len(first)), *args, **kwargs)[()]

    return function


@metric
def sqeuclidean(u: Value, v: Value, w: ArrayLike | None = None) -> Any:
    return _total("sqeuclidean", np.square(u - v), w)


@metric
def euclidean(u: Value, v: Value, w: ArrayLike | None = None) -> Any:
    return np.linalg.norm(u - v, axis=-1) if w is None else Length()(_total("euclidean", np.square(u - v), w), u - v)


@metric
def seuclidean(u: Value, v: Value, V: ArrayLike) -> Any:
    return euclidean(u, v, 1 / vector("seuclidean", "V", V, u.shape[-1]))


@metric
def mahalanobis(u: Value, v: Value, VI: ArrayLike) -> Any:
    differences, matrix = u - v, np.atleast_2d(real("mahalanobis", VI))
    if matrix.shape != (u.shape[-1],) * 2:
        raise ValueError(f"mahalanobis: VI must have the shape {(u.shape[-1],) * 2}, got {matrix.shape}")
    return Length()((differences @ matrix * differences).sum(-1), differences)


@metric
def cityblock(u: Value, v: Value, w: ArrayLike | None = None) -> Any:
    return _total("cityblock", abs(u - v), w)


@metric
def chebyshev(u: Value, v: Value, w: ArrayLike | None = None) -> Any:
    return abs(u - v if w is None else np.where(weights("chebyshev", w, u.shape[-1]) > 0, u - v, 0)).max(-1)


@metric
def minkowski(u: Value, v: Value, p: float = 2, w: ArrayLike | None = None) -> Any:
    if (p := number("minkowski", "p", p)) <= 0:
        raise ValueError(f"minkowski: p must be positive, got {p}")
    if p in (1, 2, np.inf):
        return (cityblock if p == 1 else euclidean if p == 2 else chebyshev)(u, v, w)
    scale = 1 if w is None else weights("minkowski", w, u.shape[-1]) ** (1 / p)
    return np.linalg.vector_norm((u - v) * scale, axis=-1, ord=p)


@metric
def braycurtis(u: Value, v: Value, w: ArrayLike | None = None) -> Any:
    v = v.astype(np.float64, copy=False)
    return _total("braycurtis", abs(u - v), w) / _total("braycurtis", abs(u + v), w)


@metric
def canberra(u: Value, v: Value, w: ArrayLike | None = None) -> Any:
    v = v.astype(np.float64, copy=False)
    return _total("canberra", over_radius(abs(u - v), abs(u) + abs(v)), w)


def directions(x: Value, w: ArrayLike | None, centered: bool) -> tuple[Any, Any]:
    """`x` at unit length, twice: as it is, and times the weights. One of each gives a cosine as their product."""
    shares = 1 / x.shape[-1] if w is None else (given := weights("correlation", w, x.shape[-1])) / given.sum()
    if centered:
        x = x - (x * shares).sum(-1, keepdims=True)
    x = x / np.sqrt((x * x * shares).sum(-1, keepdims=True))
    return x, x * shares


def from_cosine(cosine: Value) -> Any:
    """`1 - cosine`. Rounding may carry that out of [0, 2], and clipping it must not change its derivatives."""
    y = 1 - cosine
    return y + (np.clip(constant(y), 0, 2) - constant(y))


@metric
def correlation(u: Value, v: Value, w: ArrayLike | None = None, centered: bool = True) -> Any:
    return from_cosine((directions(u, w, centered)[0] * directions(v, w, centered)[1]).sum(-1))


@metric
def cosine(u: Value, v: Value, w: ArrayLike | None = None) -> Any:
    return correlation(u, v, w, centered=False)


def _shares(x: Value) -> Any:
    """`x` over its sum. An empty bin has an infinite slope, which must not reach the others through that sum."""
    total = x.sum(-1, keepdims=True)
    return x / np.where(x == 0, constant(total), total)


def _jensenshannon(p: Value, q: Value, log_base: Any = 1) -> Any:
    p, q = _shares(p), _shares(q)
    is_empty = (p == 0) & (q == 0)  # where the entropies' slopes are 0 / 0, and their sum grows by log(2)
    a, b = np.where(is_empty, 1, p), np.where(is_empty, 1, q)
    terms = np.where(is_empty, (p + q) * math.log(2), sc.rel_entr(a, (a + b) / 2) + sc.rel_entr(b, (a + b) / 2))
    return Length()(terms.sum(-1) / 2 / log_base, p - q)


METRICS["jensenshannon"] = lambda p, q: _jensenshannon(p, q)


@implements(distance.jensenshannon)
def jensenshannon(p: ArrayLike, q: ArrayLike, base: Any = None, *, axis: int = 0, keepdims: bool = False) -> Any:
    p, q = (np.moveaxis(x, axis, -1) for x in np.broadcast_arrays(real("jensenshannon", p), real("jensenshannon", q)))
    y = _jensenshannon(p, q, 1 if base is None else np.log(base))
    return np.expand_dims(y, axis) if keepdims else y
