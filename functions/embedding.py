"""Embeddings."""

from typing import Any

import numpy as np

from kaiten.core.array import asarray
from kaiten.core.interpreter import composite
from kaiten.guards.arguments import OutOfRangeError, class_labels, integer
from kaiten.support.types import ArrayLike


@composite
def embedding(indices: ArrayLike, weight: ArrayLike, padding_idx: int | None = None) -> Any:
    """The rows of `weight` that `indices` name. The row `padding_idx` gets no gradient.

    >>> F.embedding([1, 1], [[0.0, 1.0], [2.0, 3.0]])
    NdArray([[2., 3.],
             [2., 3.]])
    """
    table = asarray(weight)
    if table.ndim != 2:
        raise ValueError(f"embedding: the weight must be a matrix, got shape {table.shape}")
    rows = class_labels("embedding", indices, len(table), noun="index")
    y = table[rows]
    if padding_idx is None:
        return y
    if not -len(table) <= integer("embedding", "padding_idx", padding_idx) < len(table):
        raise OutOfRangeError(f"embedding: padding_idx {padding_idx} is outside a weight of shape {table.shape}")
    return np.where((rows == padding_idx % len(table))[..., None], y.detach(), y)
