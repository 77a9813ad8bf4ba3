"""`cdist`, `pdist` and `squareform`. A gradient takes memory for the table, not for each coordinate of each pair."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import distance

from kaiten.core.array import asarray, plain
from kaiten.core.function import Op
from kaiten.core.peeking import constant, not_finite, rarely
from kaiten.core.tape import Call
from kaiten.guards.arguments import choice, real
from kaiten.support.types import ArrayLike, Plain, Value
from kaiten.transforms.batching import Batch, batch_rule
from kaiten.transforms.recomputation import recompute

from ...numpy_api.elementwise import over_radius
from ...operators.dispatch import NoRuleError, implements
from .metrics import METRICS, directions, from_cosine, tips, vector, weights

BLOCK = 2**20  # how many differences are held at once

ALIASES = {
    alias: name
    for name, aliases in dict(
        chebyshev="c ch cheb cheby chebychev",
        cityblock="cb cblock",
        correlation="co",
        cosine="cos",
        euclidean="e eu euclid",
        jensenshannon="js",
        mahalanobis="mah mahal",
        minkowski="m mi pnorm",
        seuclidean="s se",
        sqeuclidean="sqe sqeuclid",
    ).items()
    for alias in aliases.split()
}


def _blocks(rows: int, row_size: int) -> list[slice]:
    step = max(1, BLOCK // max(1, row_size))
    return [slice(start, start + step) for start in range(0, max(1, rows), step)]


def _square(condensed: Value, n: int) -> Any:
    """The symmetric matrices whose upper triangles lie along the last axis."""
    places = distance.squareform(np.arange(1, condensed.shape[-1] + 1))[:n, :n]
    return np.pad(condensed, [(0, 0)] * (condensed.ndim - 1) + [(1, 0)])[..., places]


class Euclidean(Op):
    """The distances, or their squares, between the rows of two matrices, or between the pairs of rows of one."""

    keeps_inputs = keeps_output = True

    def __init__(self, is_squared: bool) -> None:
        self.is_squared = is_squared
        self.squared = None if is_squared else Euclidean(True)

    def forward(self, call: Call, *points: Plain) -> Any:
        table = functools.partial(
            distance.cdist if points[1:] else distance.pdist, metric="sq" * self.is_squared + "euclidean"
        )
        if points[0].ndim == 2:
            return table(*points)
        *stack, n, _ = points[0].shape
        y = np.empty((*stack, n, points[1].shape[-2]) if points[1:] else (*stack, n * (n - 1) // 2))
        for place in np.ndindex(*stack):
            y[place] = table(*[x[place] for x in points])
        return y

    def backward(self, call: Call, grad: Value) -> Any:
        """a[i] gets the sum over j of g[i, j] * (a[i] - b[j]) / y[i, j], where y is not 0; b likewise"""
        a, b, y = call.inputs[0], call.inputs[-1], call.output
        pulls = 2 * grad if self.is_squared else over_radius(grad, y)
        pulls = pulls if call.inputs[1:] else _square(pulls, a.shape[-2])
        # A matrix product adds the pulls up fastest. It subtracts last, so it needs points that are not too close.
        middle = constant(b).sum(-2, keepdims=True) / max(1, b.shape[-2])
        near_a, near_b = a - middle, b - middle
        reach = np.maximum(*[abs(constant(x)).max((-2, -1), initial=0) for x in (near_a, near_b)]) * 1e-5
        reach = (reach * reach if self.is_squared else reach).reshape(*a.shape[:-2], *[1] * len(call.inputs))
        if rarely((y < reach) & (y > 0)):
            sides = _pulled_exactly, (pulls, a, b), (pulls.mT, b, a)
        else:
            sides = _pulled, (pulls, near_a, near_b), (pulls.mT, near_b, near_a)
        grads = [parent and sides[0](*side) for parent, side in zip(call.parents, sides[1:])]
        if call.is_recorded and not self.is_squared and rarely(level := (y == 0) & (grad == 0)):
            self.guard(call, grad, np.nonzero(plain(level)), grads)
        return tuple(grads)

    def guard(self, call: Call, grad: Value, pairs: tuple[Plain, ...], grads: list[Any]) -> None:
        """Make `grads` refuse a second derivative through these `pairs` of points, which coincide."""
        if call.inputs[1:]:
            *stack, i, j = pairs
        else:
            stack, (i, j) = [*pairs[:-1]], (index[pairs[-1]] for index in np.triu_indices(call.inputs[0].shape[-2], 1))
        zeros = tips(call, grad[pairs], call.output[pairs], call.inputs[0][*stack, i] - call.inputs[-1][*stack, j])
        for g, index, sign in (grads[0], i, 1), (grads[-1], j, -1):
            if g is not None:
                np.add.at(g, (*stack, index), sign * zeros)


def _pulled(pulls: Value, a: Value, b: Value) -> Any:
    return a * pulls.sum(-1, keepdims=True) - pulls @ b


def _pulled_exactly(pulls: Value, a: Value, b: Value) -> Any:
    parts = [
        (pulls[..., rows, :, None] * (a[..., rows, None, :] - b[..., None, :, :])).sum(-2)
        for rows in _blocks(a.shape[-2], b.size)
    ]
    return np.concatenate(parts, -2)


@batch_rule.register
def _euclidean(op: Euclidean, batch: Batch) -> Any:
    return op(*batch.wholes())


def _points(op: str, name: str, x: ArrayLike) -> Any:
    array = real(op, x)
    if array.ndim != 2:
        raise ValueError(f"{op}: {name} must be a matrix with a row for each point, got the shape {array.shape}")
    return array.astype(np.float64, copy=False)


def _settings(op: str, name: str, points: list[Any], given: dict[str, Any]) -> dict[str, Any]:
    """The metric's own arguments. Variances that are not given are those of the points, and move with them."""
    settings = {key: value for key, value in given.items() if value is not None}
    if name == "seuclidean" and "V" not in settings:
        settings["V"] = np.concatenate(points).var(0, ddof=1)
    if name == "mahalanobis" and "VI" not in settings:
        if len(everything := np.concatenate(points)) <= everything.shape[1]:
            raise ValueError(f"{op}: points of shape {everything.shape} are too few for a covariance with an inverse")
        settings["VI"] = np.linalg.inv(np.atleast_2d(np.cov(everything.T)))
    if unknown := settings.keys() - [*inspect.signature(METRICS[name]).parameters][2:]:
        raise TypeError(f"{op}: the metric {name!r} has no argument {unknown.pop()!r}")
    return settings


def _table(op: str, points: list[Any], metric: Any, given: dict[str, Any]) -> Any:
    a, b, is_condensed = points[0], points[-1], len(points) == 1
    if callable(metric):
        pairs = zip(*np.triu_indices(len(a), 1)) if is_condensed else np.ndindex(len(a), len(b))
        y = asarray([metric(a[i], b[j], **given) for i, j in pairs], np.float64)
        return y if is_condensed else y.reshape(len(a), len(b))
    if (name := ALIASES.get(str(metric).lower(), str(metric).lower())) not in METRICS:
        raise NoRuleError(f"kaiten has no derivative with metric={metric!r}, only with {', '.join(sorted(METRICS))}")
    settings = _settings(op, name, points, given)
    if name == "minkowski" and isinstance(p := settings.get("p", 2), int | float) and p == 2:
        name, settings = "euclidean", {key: value for key, value in settings.items() if key != "p"}
    if name == "seuclidean":
        name, settings = "euclidean", {"w": 1 / vector(op, "V", settings["V"], a.shape[1])}
    if name in ("euclidean", "sqeuclidean") and not any(map(not_finite, points)):  # a NaN must stay in its own pairs
        w = weights(op, settings["w"], a.shape[1]) if settings else None
        if w is None or not rarely(w == 0):  # at 0 the root of a weight has no slope
            return Euclidean(name == "sqeuclidean")(*(points if w is None else [x * np.sqrt(w) for x in points]))
    if name in ("cosine", "correlation"):
        w, centered = settings.get("w"), settings.get("centered", name == "correlation")
        y = from_cosine(directions(a, w, centered)[0] @ directions(b, w, centered)[1].T)
        return y[np.triu_indices(len(a), 1)] if is_condensed else y
    return _in_blocks(METRICS[name], points, settings)


def _in_blocks(function: Callable[..., Any], points: list[Any], settings: dict[str, Any]) -> Any:
    """A large table is made a block at a time. None keeps its differences, and the backward pass makes them again."""
    a, b = points[0], points[-1]
    arrays = {key: asarray(value) for key, value in settings.items() if key != "p"}

    def compare(u: Value, v: Value, *values: Value) -> Any:
        return function(u, v, **settings | dict(zip(arrays, values)))

    def block(rows: slice, a: Value, b: Value, *values: Value) -> Any:
        return compare(a[i[rows]], b[j[rows]], *values) if len(points) == 1 else compare(a[rows, None], b, *values)

    i, j = np.triu_indices(len(a) if len(points) == 1 else 0, 1)
    blocks = _blocks(len(i), a.shape[1]) if len(points) == 1 else _blocks(len(a), b.size)
    if len(blocks) == 1:
        return block(blocks[0], a, b, *arrays.values())
    return np.concatenate([recompute(functools.partial(block, rows), a, b, *arrays.values()) for rows in blocks])


@implements(distance.cdist)
def cdist(XA: ArrayLike, XB: ArrayLike, metric: Any = "euclidean", **kwargs: Any) -> Any:
    a, b = _points("cdist", "XA", XA), _points("cdist", "XB", XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"cdist: XA and XB must have as many columns, got the shapes {a.shape} and {b.shape}")
    return _table("cdist", [a, b], metric, kwargs)


@implements(distance.pdist)
def pdist(X: ArrayLike, metric: Any = "euclidean", **kwargs: Any) -> Any:
    return _table("pdist", [_points("pdist", "X", X)], metric, kwargs)


@implements(distance.squareform)
def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> Any:
    """Of a matrix it reads the upper triangle, so the other's gradient is 0."""
    x: Any = asarray(X)
    ranks = {"no": (1, 2), "tomatrix": (1,), "tovector": (2,)}
    if x.ndim not in ranks[choice("squareform", "force", force.lower(), ranks)] or x.shape[0] != x.shape[-1]:
        raise ValueError(f"squareform: needs a vector or a square matrix, got the shape {x.shape} with force={force!r}")
    if x.ndim == 1:
        return _square(x, math.isqrt(2 * len(x)) + 1)
    if checks and (rarely(x != x.T) or rarely(x.diagonal() != 0)):
        raise ValueError("squareform: a matrix of distances must be symmetric, with zeros on its diagonal")
    return x[np.triu_indices(len(x), 1)]
