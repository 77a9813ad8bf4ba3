"""Each loss reports what it is a mean over, so that training can put the losses of batches and of ranks together."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from kaiten.core.array import NdArray, plain
from kaiten.support.types import ArrayLike, Plain

Hits = Callable[[], Plain | None]


class Report(NamedTuple):
    result: NdArray
    reduction: str
    terms: ArrayLike  # how many a mean is over, or their weight
    total: NdArray  # stands in for a mean over nothing: the sum, undivided
    hits: Hits | None  # for a classifier: whether each label that counts was predicted


listener: ContextVar[Callable[[Report], object] | None] = ContextVar("loss listener", default=None)


def reported(result: NdArray, reduction: str, terms: ArrayLike, total: NdArray, hits: Hits | None) -> NdArray:
    if (listen := listener.get()) is not None:
        listen(Report(result, reduction, terms, total, hits))
    return result


def class_hits(scores: NdArray, labels: Any) -> Hits:
    return lambda: scores.data.argmax(1) == plain(labels) if scores.shape[1] > 1 else None


def binary_hits(scores: NdArray, target: NdArray, weight: ArrayLike, boundary: float = 0) -> Hits:
    def hits() -> Plain | None:
        counted = np.broadcast_to(True if weight is None else np.asarray(plain(weight)) != 0, target.shape)
        labels = target.data[counted]
        return (scores.data[counted] > boundary) == labels if ((labels == 0) | (labels == 1)).all() else None

    return hits
