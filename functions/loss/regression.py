"""Losses that compare a prediction with a target, element by element."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.guards.arguments import choice, in_single_precision, number, real
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike

from ..activation.rectifiers import hardtanh
from ..activation.smooth import bnll
from ..extremes import weigh
from .common import REDUCTIONS, paired, reduce, weighted
from .reports import binary_hits


def _reduce_weighted(op: str, losses: Any, weight: ArrayLike, reduction: str, count: int | None = None) -> NdArray:
    """The mean is over `count`, or else over the sum of the weights."""
    if weight is None:
        return reduce(op, losses, reduction)
    if (weight := real(op, weight).astype(losses.dtype, copy=False)).shape != losses.shape:
        raise ValueError(f"{op}: the input has shape {losses.shape}, but the weight {weight.shape}")
    return reduce(op, weigh(weight, losses), reduction, weight.sum() if count is None else count)


@in_single_precision
def mse_loss(x: ArrayLike, target: ArrayLike, *, reduction: str = "mean", weight: ArrayLike = None) -> NdArray:
    """`(x - target) ** 2`. With a `weight` for each element, the mean is over the sum of those.

    >>> print(F.mse_loss([1.0, 2.0], [0.0, 0.0]))
    2.5
    """
    x, target = paired("mse_loss", x, target)
    return _reduce_weighted("mse_loss", (x - target) ** 2, weight, reduction)


@in_single_precision
def l1_loss(x: ArrayLike, target: ArrayLike, *, reduction: str = "mean", weight: ArrayLike = None) -> NdArray:
    """`abs(x - target)`, weighted as in `mse_loss`."""
    x, target = paired("l1_loss", x, target)
    return _reduce_weighted("l1_loss", abs(x - target), weight, reduction)


@in_single_precision
def huber_loss(
    x: ArrayLike, target: ArrayLike, reduction: str = "mean", delta: float = 1.0, weight: ArrayLike = None
) -> NdArray:
    """Half the squared error up to an error of `delta`, and a straight line from there on.

    As in PyTorch, the mean is over the number of elements even if each has a `weight`.
    """
    x, target = paired("huber_loss", x, target)
    if (delta := number("huber_loss", "delta", delta)) <= 0:
        raise ValueError(f"huber_loss: delta must be positive, got {delta}")
    error = x - target
    capped: Any = np.where(abs(error) > delta, np.where(error > 0, x.dtype.type(delta), -delta), error)
    return _reduce_weighted("huber_loss", capped * (error - capped / 2), weight, reduction, x.size)


@in_single_precision
def smooth_l1_loss(x: ArrayLike, target: ArrayLike, *, reduction: str = "mean", beta: float = 1.0) -> NdArray:
    """`huber_loss` with `delta=beta`, over `beta`, so that its slope is 1 far out. At `beta=0` it is `l1_loss`."""
    op = "smooth_l1_loss"
    (x, target), beta = paired(op, x, target), number(op, "beta", beta, 0)
    if beta < float(np.finfo(x.dtype).tiny):
        return reduce(op, abs(x - target), reduction)
    capped = hardtanh(error := x - target, -beta, beta)
    return reduce(op, capped / beta * (error - capped / 2), reduction)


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
    losses = weighted(op, weigh(target, bnll(-x)), "pos_weight", pos_weight) + weigh(1 - target, bnll(x))
    return reduce(op, weighted(op, losses, "weight", weight), reduction, hits=binary_hits(x, target, weight))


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
