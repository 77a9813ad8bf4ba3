"""Embeddings."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.interpreter import composite
from kaiten.core.views import protect
from kaiten.guards.arguments import OutOfRangeError, class_labels, integer, number, unsupported
from kaiten.support.types import ArrayLike


@composite
def embedding(
    indices: ArrayLike,
    weight: ArrayLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    """The rows of `weight` that `indices` name. The row `padding_idx` gets no gradient.

    Those of them whose `norm_type`-norm is over `max_norm` are first scaled down to it, *in place* and off the tape.
    With `scale_grad_by_freq`, a row gets the mean of its uses' gradients, and not their sum.

    >>> F.embedding([1, 1], [[0.0, 1.0], [2.0, 3.0]])
    NdArray([[2., 3.],
             [2., 3.]])
    """
    unsupported("embedding", sparse=sparse)
    table = asarray(weight)
    if table.ndim != 2:
        raise ValueError(f"embedding: the weight must be a matrix, got shape {table.shape}")
    rows = class_labels("embedding", indices, len(table), noun="index")
    if padding_idx is not None and not -len(table) <= integer("embedding", "padding_idx", padding_idx) < len(table):
        raise OutOfRangeError(f"embedding: padding_idx {padding_idx} is outside a weight of shape {table.shape}")
    if max_norm is not None:
        _shorten(table, rows, number("embedding", "max_norm", max_norm, 0), number("embedding", "norm_type", norm_type))
    y = table[rows]
    if scale_grad_by_freq:
        uses = np.bincount(rows.ravel().astype(np.intp), minlength=len(table))[rows]
        y = y.detach() + (y - y.detach()) / uses[..., None].astype(y.dtype)
    return y if padding_idx is None else np.where((rows == padding_idx % len(table))[..., None], y.detach(), y)


def _shorten(table: NdArray, rows: Any, max_norm: float, order: float) -> None:
    if table.dtype.kind != "f":
        raise TypeError(f"embedding: max_norm needs a weight of real floats, got {table.dtype}")
    used, values = np.unique(plain(rows)), protect(table)
    norms = np.linalg.norm(values[used].astype(np.float64), order, axis=1)
    is_long = norms > max_norm
    values[used[is_long]] *= max_norm / (norms[is_long, None] + 1e-7)
