"""Losses, and the other layers that reduce. Caffe keeps labels as floats."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from .... import functions as F
from ....core.array import NdArray
from ....core.interpreter import composite
from ....guards.arguments import axis_of, class_labels
from ....support.types import Shape
from ..layer import Layer, Simple, positive, register
from ..schema import Enum, Options

_LOSS = dict(ignore_label=0, normalize=True, normalization=("FULL", "VALID", "BATCH_SIZE", "NONE"))


def _ignored(options: Options) -> int | None:
    return options.ignore_label if "ignore_label" in options else None


def _normalization(options: Options, default: str) -> str:
    if "normalization" in options:
        return str(options.normalization).lower()
    return default if "normalize" not in options else "valid" if options.normalize else "batch_size"


@composite
def _check_labels(labels: NdArray, classes: int, ignored: int | None) -> None:
    values = labels.data
    if not (whole := np.isfinite(values) & (values == np.round(values))).all():
        raise ValueError(f"each label must be a whole number, got {values[~whole][0]}")
    class_labels("its labels", values.astype(np.int64), classes, ignored)


def _labels(x: NdArray, labels: NdArray, axis: int, ignored: int | None) -> NdArray:
    """Integer labels, shaped like the scores without their class axis."""
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    if labels.size != math.prod(shape):
        raise ValueError(f"scores of shape {x.shape} need {math.prod(shape)} labels, got shape {labels.shape}")
    _check_labels(labels, x.shape[axis], ignored)
    return labels.astype(np.int64).reshape(shape)


class _Loss(Layer):
    bottom_counts: ClassVar[Sequence[int]] = (2,)
    top_counts: ClassVar[Sequence[int]] = (1,)
    _is_loss = True

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(), bottoms[0]][: len(self.tops)]


@register("SoftmaxWithLoss")
class SoftmaxWithLoss(_Loss):
    settings = {"loss_param": _LOSS, "softmax_param": dict(axis=1)}
    top_counts = (1, 2)

    def forward(self, x: NdArray, labels: NdArray) -> Any:
        axis, ignored = axis_of("its bottom", self.description.softmax_param.axis, x.shape), _ignored(self.options)
        loss = F.softmax_loss(
            x, _labels(x, labels, axis, ignored), axis, ignored, _normalization(self.options, "valid")
        )
        return loss if len(self.tops) == 1 else (loss, F.softmax(x.detach(), axis))


@register("EuclideanLoss")
class EuclideanLoss(_Loss):
    def forward(self, a: NdArray, b: NdArray) -> NdArray:
        return F.euclidean_loss(a, b)


@register("SigmoidCrossEntropyLoss")
class SigmoidCrossEntropyLoss(_Loss):
    settings = {"loss_param": _LOSS}

    def forward(self, x: NdArray, target: NdArray) -> Any:
        if x.size != target.size or not x.ndim:
            raise ValueError(f"scores of shape {x.shape} need as many targets, got shape {target.shape}")
        target = target.reshape(x.shape)
        losses: Any = F.binary_cross_entropy_with_logits(x, target, reduction="none")
        divisors: dict[str, Any] = dict(full=x.size, valid=x.size, batch_size=len(x), none=1)
        if (ignored := _ignored(self.options)) is not None:
            counted = np.trunc(target.detach()) != ignored
            losses, divisors["valid"] = np.where(counted, losses, 0), np.maximum(counted.sum().astype(x.dtype), 1)
        return losses.sum() / divisors[_normalization(self.options, "batch_size")]


@register("ContrastiveLoss")
class ContrastiveLoss(_Loss):
    settings = {"contrastive_loss_param": dict(margin=1.0, legacy_version=False)}
    bottom_counts = (3,)

    def forward(self, a: NdArray, b: NdArray, similar: NdArray) -> Any:
        if a.shape != b.shape or a.ndim < 2 or similar.size != len(a):
            raise ValueError(f"it needs two bottoms (N, C) and N labels, got {a.shape}, {b.shape} and {similar.shape}")
        gaps: Any = F.flatten(a - b, 1)
        squares, margin = (gaps * gaps).sum(1), self.options.margin
        apart = (
            F.relu(margin - squares)
            if self.options.legacy_version
            else F.relu(margin - np.linalg.norm(gaps, axis=1)) ** 2
        )
        return np.where(similar.reshape(-1) != 0, squares, apart).mean() / 2


@register("Accuracy")
class Accuracy(Layer):
    """Of equal scores, the last class ranks first. A second top has the accuracy of each class."""

    settings = {"accuracy_param": dict(top_k=1, axis=1, ignore_label=0)}
    bottom_counts, top_counts = (2,), (1, 2)

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(), (bottoms[0][axis_of("its bottom", self.options.axis, bottoms[0])],)][: len(self.tops)]

    def forward(self, x: NdArray, labels: NdArray) -> Any:
        axis, ignored = axis_of("its bottom", self.options.axis, x.shape), _ignored(self.options)
        classes = np.arange(x.shape[axis])
        if positive(self.options, "top_k") > len(classes):
            raise ValueError(f"top_k is {self.options.top_k}, but there are only {len(classes)} classes")
        truth: Any = _labels(x, labels, axis, ignored).reshape(-1, 1)
        scores: Any = np.moveaxis(x.detach(), axis, -1).reshape(-1, len(classes))  # type: ignore[type-var]
        own = truth == classes if ignored is None else (truth == classes) & (truth != ignored)
        mine = np.where(own, scores, 0).sum(1, keepdims=True)
        ahead = ~(scores <= mine) | ((scores == mine) & (truth < classes))
        right = own & (ahead.sum(1, keepdims=True) < self.options.top_k)
        counts = [[hits.sum(over).astype(x.dtype) for hits in (right, own)] for over in (None, 0)[: len(self.tops)]]
        return [hits / np.maximum(total, 1) for hits, total in counts]


@register("ArgMax")
class ArgMax(Simple):
    """Of equal values, the last ranks first."""

    settings = {"argmax_param": dict(out_max_val=False, top_k=1, axis=0)}

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        (shape,), count = bottoms, positive(self.options, "top_k")
        axis = axis_of("its bottom", self.options.axis, shape)
        if count > (shape[axis] if "axis" in self.options else math.prod(shape[1:])):
            raise ValueError(f"top_k is {count}, which is more than there is to choose from in shape {shape}")
        if "axis" in self.options:
            return [(*shape[:axis], count, *shape[axis + 1 :])]
        return [(shape[0], 1 + self.options.out_max_val, count, *[1] * (len(shape) - 3))]

    def forward(self, x: NdArray) -> Any:
        (shape,), options = self.top_shapes(x.shape), self.options
        rows, axis = (x, options.axis % x.ndim) if "axis" in options else (x.reshape(len(x), -1), 1)
        best: Any = (*[slice(None)] * axis, slice(-1, -1 - options.top_k, -1))
        values: Any = rows.detach()
        places = np.argsort(values, axis, stable=True)[best]
        tops = [places.astype(x.dtype)]
        if options.out_max_val:
            tops = [*tops[: "axis" not in options], np.take_along_axis(values, places, axis)]
        return np.concatenate(tops, 1).reshape(shape)


@register("Reduction")
class Reduction(Simple):
    settings = {"reduction_param": dict(operation=Enum(dict(SUM=1, ASUM=2, SUMSQ=3, MEAN=4), "SUM"), axis=0, coeff=1.0)}

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        return [bottoms[0][: axis_of("its bottom", self.options.axis, bottoms[0] or (1,))]]

    def forward(self, x: NdArray) -> NdArray:
        operation, axes = self.options.operation, tuple(range(len(self.top_shapes(x.shape)[0]), x.ndim))
        terms = abs(x) if operation == "ASUM" else x * x if operation == "SUMSQ" else x
        return (terms.mean(axes) if operation == "MEAN" else terms.sum(axes)) * float(self.options.coeff)
