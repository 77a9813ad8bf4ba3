"""Labels as vectors."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import composite
from kaiten.guards.arguments import class_labels, integer
from kaiten.support.types import ArrayLike


@composite
def indicators(labels: NdArray, classes: int) -> Any:
    matches = class_labels("one_hot", labels, classes)[..., None] == np.arange(classes)
    return asarray(matches.astype(np.int64))


def one_hot(x: ArrayLike, num_classes: int = -1) -> Any:
    """A new last axis of integers, with a 1 at each label and 0 elsewhere. By default it ends at the largest label.

    >>> F.one_hot([2, 0])
    NdArray([[0, 0, 1],
             [1, 0, 0]])
    """
    labels, classes = asarray(x), integer("one_hot", "num_classes", num_classes, -1)
    if classes == -1 and not labels.size:
        raise ValueError(f"one_hot: needs num_classes, since an input of shape {labels.shape} has no largest label")
    if classes == -1 and labels.dtype.kind in "iu":  # read here, where an interpreter sees that a shape depends on it
        classes = max(labels.max().item(), 0) + 1
    return indicators(labels, classes)
