"""Losses that compare a prediction with a target, element by element."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.guards.arguments import choice, in_single_precision, number, real
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike

from ..activation.smooth import bnll
from ..extremes import weigh
from .common import REDUCTIONS, paired, reduce
from .reports import binary_hits


@in_single_precision
def mse_loss(x: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> NdArray:
    """`(x - target) ** 2`.

    >>> print(F.mse_loss([1.0, 2.0], [0.0, 0.0]))
    2.5
    """
    x, target = paired("mse_loss", x, target)
    return reduce("mse_loss", (x - target) ** 2, reduction)


@in_single_precision
def l1_loss(x: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> NdArray:
    """`abs(x - target)`."""
    x, target = paired("l1_loss", x, target)
    return reduce("l1_loss", abs(x - target), reduction)


@in_single_precision
def huber_loss(x: ArrayLike, target: ArrayLike, reduction: str = "mean", delta: float = 1.0) -> NdArray:
    """Half the squared error up to an error of `delta`, and a straight line from there on."""
    x, target = paired("huber_loss", x, target)
    if (delta := number("huber_loss", "delta", delta)) <= 0:
        raise ValueError(f"huber_loss: delta must be positive, got {delta}")
    error = x - target
    capped: Any = np.where(abs(error) > delta, np.where(error > 0, x.dtype.type(delta), -delta), error)
    return reduce("huber_loss", capped * (error - capped / 2), reduction)


@in_single_precision
def euclidean_loss(x0: ArrayLike, x1: ArrayLike) -> NdArray:
    """Caffe's: `Σ (x0 - x1)² / 2N`, where N is the length of the first axis.

    As in Caffe, the shapes may differ if N and the number of elements agree. Nothing is ever broadcast.

    >>> print(F.euclidean_loss([[3.0, 4.0]], [[0.0, 0.0]]))
    12.5
    """
    a, b = real("euclidean_loss", x0), real("euclidean_loss", x1)
    if not a.ndim or a.shape[:1] != b.shape[:1] or a.size != b.size:
        raise ValueError(
            f"euclidean_loss: shapes {a.shape} and {b.shape} must agree in their first axis and their size"
        )
    a, b = paired("euclidean_loss", a, b.reshape(a.shape))
    return reduce("euclidean_loss", (a - b) ** 2, "mean", 2 * len(a))


@in_single_precision
def binary_cross_entropy_with_logits(
    x: ArrayLike, target: ArrayLike, weight: ArrayLike = None, *, reduction: str = "mean", pos_weight: ArrayLike = None
) -> NdArray:
    """`-target * log(p) - (1 - target) * log(1 - p)` with `p = sigmoid(x)`, without ever rounding `p`.

    `weight` scales each loss, and `pos_weight` only its first term. Both broadcast to the shape of `x`.
    """
    op = "binary_cross_entropy_with_logits"
    x, target = paired(op, x, target)

    def weighted(losses: NdArray, name: str, factors: ArrayLike) -> NdArray:
        if factors is None:
            return losses
        factors = asarray(factors, x.dtype)
        if factors.ndim > x.ndim or any(n not in (1, m) for n, m in zip(factors.shape[::-1], x.shape[::-1])):
            raise ValueError(
                f"{op}: {name} has shape {factors.shape}, which does not broadcast to the input's {x.shape}"
            )
        return asarray(weigh(factors, losses))

    losses = weighted(weigh(target, bnll(-x)), "pos_weight", pos_weight) + weigh(1 - target, bnll(x))
    return reduce(op, weighted(losses, "weight", weight), reduction, hits=binary_hits(x, target, weight))


@in_single_precision
def kl_div(x: ArrayLike, target: ArrayLike, *, reduction: str = "mean", log_target: bool = False) -> NdArray:
    """`target * (log(target) - x)` for log-probabilities `x`, and 0 where the target is 0.

    The Kullback-Leibler divergence itself is `reduction="batchmean"`: the sum, over the length of the first axis.
    """
    choice("kl_div", "reduction", reduction, (*REDUCTIONS, "batchmean"))
    logs, given = paired("kl_div", x, target)
    shares: Any = np.exp(given) if log_target else given
    with errstate(invalid="ignore"):
        gaps = (given if log_target else np.log(given + (given == 0))) - logs
    losses = shares * np.where(shares == 0, 0, gaps)
    if reduction == "batchmean":
        return reduce("kl_div", losses, "mean", len(logs) if logs.ndim else 1)
    return reduce("kl_div", losses, reduction)
