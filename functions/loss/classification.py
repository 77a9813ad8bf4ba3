"""Losses over classes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.backend import kernel_for
from kaiten.core.function import Op
from kaiten.core.interpreter import composite
from kaiten.core.peeking import rarely
from kaiten.core.tape import Call
from kaiten.guards.arguments import axis_of, choice, class_labels, in_single_precision, integer, number, real
from kaiten.support.types import ArrayLike, Plain, Value

from ..activation.softmax import log_probabilities, log_softmax, softmax
from ..extremes import weigh
from .common import REDUCTIONS, paired, reduce
from .reports import class_hits, reported


def surprise(x: Plain, labels: Plain, divisor: int) -> tuple[Any, Plain]:
    """The loss, and the log-probabilities."""
    logs = log_probabilities(x, 1)
    return -(logs[np.arange(len(x)), labels] / divisor).sum(), logs


def surprise_gradient(logs: Plain, labels: Plain, grad: Plain, divisor: int) -> Any:
    result = np.exp(logs)
    result[np.arange(len(logs)), labels] -= 1
    return result * (grad / divisor)


class CrossEntropy(Op):
    """`-Σ log_softmax(x)[row, label] / divisor` for a matrix `x`: the usual case, as one entry on the tape."""

    keeps_inputs = True
    pushes = ("the log-probabilities",)

    def __init__(self, divisor: int) -> None:
        self.divisor = divisor

    def forward(self, call: Call, x: Plain, labels: Plain) -> Any:
        loss, logs = kernel_for(surprise, x, 4 * x.size, "f")(x, labels, self.divisor)
        call.stack.append(logs)
        return loss

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets g * (softmax(x) - one_hot(labels)), over the batch size if the loss is a mean"""
        x, labels = call.inputs
        if call.is_recorded:
            return (softmax(x) - (labels[:, None] == np.arange(x.shape[1]))) * (grad / self.divisor), None
        return kernel_for(surprise_gradient, x, 4 * x.size, "f")(call.stack.pop(), labels, grad, self.divisor), None


class _Labelled:
    """Scores as a matrix with a row for each position that is not ignored, and those positions' labels."""

    def __init__(self, op: str, x: NdArray, labels: ArrayLike, axis: int, ignored: int | None) -> None:
        self.shape, classes = x.shape[:axis] + x.shape[axis + 1 :], x.shape[axis]
        labels = asarray(labels)
        if labels.shape != self.shape:
            raise ValueError(f"{op}: scores of shape {x.shape} need labels of shape {self.shape}, got {labels.shape}")
        self.labels = class_labels(op, labels, classes, ignored).reshape(-1)
        self.scores = x if (x.ndim, axis) == (2, 1) else x.transpose(_last(axis, x.ndim)).reshape(labels.size, classes)
        self.kept: Any = None  # which positions are not ignored, if any is
        if ignored is not None and rarely(self.labels == ignored):
            self.kept = plain(self.labels) != ignored
            self.scores, self.labels = self.scores[self.kept], self.labels[self.kept]
        self.hits = class_hits(self.scores, self.labels)

    def fused_loss(self, reduction: str, count: int) -> NdArray:
        """The cross-entropy of `scores`: their sum, or that over `count`."""
        loss = CrossEntropy(max(count, 1) if reduction == "mean" else 1)(self.scores, self.labels)
        return reported(loss, reduction, count, loss, self.hits)

    def likelihood_loss(
        self, op: str, logs: NdArray, weight: NdArray | None, reduction: str, smoothing: float = 0
    ) -> NdArray:
        """The loss, given the log-probabilities of `scores`."""
        losses = -logs[np.arange(len(logs)), self.labels]
        count: Any = len(logs)
        if weight is not None:
            losses, count = weigh(weight[self.labels], losses), weight[self.labels].sum()
        if smoothing:
            uniform = -(logs if weight is None else weigh(weight, logs)).mean(1)
            losses = uniform if smoothing == 1 else (1 - smoothing) * losses + smoothing * uniform
        losses = reduce(op, losses, reduction, count, self.hits)
        if reduction != "none":
            return losses
        if self.kept is None:
            return losses.reshape(self.shape)
        everywhere = asarray(np.zeros(len(self.kept), losses.dtype)).copy()
        everywhere[self.kept] = losses
        return everywhere.reshape(self.shape)


def _last(axis: int, ndim: int) -> Sequence[int]:
    return [*range(axis), *range(axis + 1, ndim), axis]


def _scores(op: str, x: ArrayLike, weight: ArrayLike, reduction: str) -> tuple[NdArray, int, NdArray | None]:
    """PyTorch's scores, their class axis, and the weight of each class."""
    choice(op, "reduction", reduction, REDUCTIONS)
    x = real(op, x)
    if not x.ndim:
        raise ValueError(f"{op}: needs a score for each class, got shape ()")
    axis = min(1, x.ndim - 1)
    if weight is not None and (weight := asarray(weight, x.dtype)).shape != (x.shape[axis],):
        raise ValueError(f"{op}: weight has shape {weight.shape}, but scores {x.shape} have {x.shape[axis]} classes")
    return x, axis, weight


@composite
@in_single_precision
def cross_entropy(
    x: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> NdArray:
    """`-log softmax(x)[label]`, for scores (N, C), (C,) or (N, C, ...).

    `target` holds integer labels, shaped like `x` without its class axis, or probabilities shaped like `x`. With
    labels, the mean is over those that are not `ignore_index`, each counting for its class's `weight`.

    >>> print(F.cross_entropy([[1000.0, 0.0]], [1]))
    1000.0
    """
    op = "cross_entropy"
    x, axis, weight = _scores(op, x, weight, reduction)
    smoothing, target = number(op, "label_smoothing", label_smoothing, 0, 1), asarray(target)
    if target.dtype.kind == "f" and target.shape == x.shape:
        if ignore_index >= 0:
            raise ValueError(
                f"{op}: ignore_index={ignore_index} needs integer labels, but the target holds probabilities"
            )
        x, target = paired(op, x, target)
        shares = target * (1 - smoothing) + smoothing / x.shape[axis] if smoothing else target
        shares = shares if weight is None else shares * weight.reshape(-1, *[1] * (x.ndim - axis - 1))
        return reduce(op, -weigh(shares, log_softmax(x, axis)).sum(axis), reduction)
    rows = _Labelled(op, x, target, axis, integer(op, "ignore_index", ignore_index))
    if weight is None and not smoothing and reduction != "none" and len(rows.labels):
        return rows.fused_loss(reduction, len(rows.labels))
    return rows.likelihood_loss(op, log_softmax(rows.scores), weight, reduction, smoothing)


@composite
@in_single_precision
def nll_loss(
    x: ArrayLike, target: ArrayLike, weight: ArrayLike = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> NdArray:
    """`cross_entropy` with integer labels, for an `x` that already holds log-probabilities."""
    op = "nll_loss"
    x, axis, weight = _scores(op, x, weight, reduction)
    rows = _Labelled(op, x, target, axis, integer(op, "ignore_index", ignore_index))
    return rows.likelihood_loss(op, rows.scores, weight, reduction)


@composite
@in_single_precision
def softmax_loss(
    x: ArrayLike,
    labels: ArrayLike,
    axis: int = 1,
    ignore_label: int | None = None,
    normalization: str = "valid",
    return_probabilities: bool = False,
) -> Any:
    """Caffe's SoftmaxWithLoss: the sum of `-log softmax(x)[label]` along `axis`, over a divisor that is at least 1.

    `normalization` divides by the positions not ignored ("valid"), all positions ("full"), the product of the axes
    before `axis` ("batch_size") or 1 ("none"). `return_probabilities` adds `softmax(x)`, which carries no gradient.

    >>> print(F.softmax_loss([[0.0, 1000.0], [5.0, 5.0]], [0, 9], ignore_label=9))
    1000.0
    """
    op = "softmax_loss"
    x = real(op, x)
    axis = axis_of(op, axis, x.shape)
    rows = _Labelled(op, x, labels, axis, None if ignore_label is None else integer(op, "ignore_label", ignore_label))
    divisors = {
        "valid": len(rows.labels),
        "full": math.prod(rows.shape),
        "batch_size": math.prod(x.shape[:axis]),
        "none": 1,
    }
    divisor = divisors[choice(op, "normalization", normalization, divisors)]
    loss = rows.fused_loss("sum" if normalization == "none" else "mean", divisor)
    return (loss, softmax(x.detach(), axis)) if return_probabilities else loss
