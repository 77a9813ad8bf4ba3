"""Losses that want one score or distance to beat another by a margin."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.guards.arguments import in_single_precision, number, real, same_dtype
from kaiten.support.types import ArrayLike

from ..norms import distance
from .common import reduce

TINY_SQUARE = 1e-12  # which PyTorch adds to each squared norm in a cosine


def _hinge(shortfall: Any) -> Any:
    """`max(shortfall, 0)`. Unlike in a ReLU, the gradient passes at 0, so a tie with no margin is pushed apart."""
    return np.where(shortfall < 0, 0, shortfall)


def _check_alike(op: str, *xs: NdArray) -> None:
    """A length of 1 may stretch, but a missing axis may not, since (N,) would meet (N, 1) as a table of all pairs."""
    shapes = [x.shape for x in xs]
    if len({*map(len, shapes)}) > 1 or any(len({*lengths} - {1}) > 1 for lengths in zip(*shapes)):
        raise ValueError(f"{op}: the shapes {', '.join(map(str, shapes))} must agree, apart from lengths of 1")


@in_single_precision
def margin_ranking_loss(
    x1: ArrayLike, x2: ArrayLike, target: ArrayLike, margin: float = 0.0, *, reduction: str = "mean"
) -> NdArray:
    """`max(0, margin - target * (x1 - x2))`, where `target` is 1 if `x1` should be the larger, and -1 if `x2` should.

    >>> print(F.margin_ranking_loss([1.0], [3.0], [1], margin=0.5))
    2.5
    """
    op = "margin_ranking_loss"
    a, b = same_dtype(op, x1, x2)
    _check_alike(op, a, b, signs := asarray(real(op, target), a.dtype))
    return reduce(op, _hinge(number(op, "margin", margin) - signs * (a - b)), reduction)


def _triplet(op: str, triplet: Any, measure: Callable[..., Any], margin: float, swap: bool, reduction: str) -> NdArray:
    anchor, positive, negative = same_dtype(op, *triplet)
    _check_alike(op, anchor, positive, negative)
    if (margin := number(op, "margin", margin)) <= 0:
        raise ValueError(f"{op}: margin must be positive, got {margin}")
    near, far = measure(anchor, positive), measure(anchor, negative)
    far = np.minimum(far, measure(positive, negative)) if swap else far
    return reduce(op, _hinge(margin + near - far), reduction)


@in_single_precision
def triplet_margin_loss(
    anchor: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> NdArray:
    """`max(0, margin + d(anchor, positive) - d(anchor, negative))`, where `d` is `pairwise_distance`.

    With `swap`, the negative is measured from the positive if that is nearer.
    """
    op = "triplet_margin_loss"
    return _triplet(op, (anchor, positive, negative), lambda a, b: distance(op, a, b, p, eps), margin, swap, reduction)


@in_single_precision
def triplet_margin_with_distance_loss(
    anchor: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    *,
    distance_function: Callable[..., Any] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> NdArray:
    """`triplet_margin_loss` with a distance of your own."""
    op = "triplet_margin_with_distance_loss"
    measure = (lambda a, b: distance(op, a, b, 2, 1e-6)) if distance_function is None else distance_function
    return _triplet(op, (anchor, positive, negative), measure, margin, swap, reduction)


@in_single_precision
def cosine_embedding_loss(
    x1: ArrayLike, x2: ArrayLike, target: ArrayLike, margin: float = 0.0, *, reduction: str = "mean"
) -> NdArray:
    """`1 - cos(x1, x2)` where `target` is 1, and `max(0, cos(x1, x2) - margin)` where it is -1.

    The inputs are (N, D) for a target (N,), or (D,) for a single one. As in PyTorch, any other target costs nothing.
    """
    op = "cosine_embedding_loss"
    (a, b), target = same_dtype(op, x1, x2), real(op, target)
    _check_alike(op, a, b)
    if a.ndim not in (1, 2) or target.shape not in (
        rows := np.broadcast_shapes(a.shape, b.shape)[:-1],
        (1,) * len(rows),
    ):
        raise ValueError(
            f"{op}: needs inputs (N, D) and a target (N,), or (D,) and (), got {a.shape}, {b.shape} and {target.shape}"
        )
    first, second = (np.sqrt((x * x).sum(-1) + TINY_SQUARE) for x in (a, b))
    cosine = (a * b).sum(-1) / first / second
    apart = np.where(target == -1, _hinge(cosine - number(op, "margin", margin)), 0)
    return reduce(op, asarray(np.where(target == 1, 1 - cosine, apart)), reduction)
