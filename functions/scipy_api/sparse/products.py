"""A sparse matrix times a dense one.

Here a sparse matrix is a *pattern* and its values. The pattern is a SciPy matrix in CSR, CSC or COO format that says
only where the values stand. No user holds it, and nothing changes it.
"""

import copy
from typing import Any

import numpy as np

from kaiten.core.kinds import Bilinear
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from ..stacks import as_more_columns

MOST_GATHERED = 1 << 22  # elements at a time, for the gradient of the values


def filled(pattern: Any, values: Plain) -> Any:
    """A SciPy matrix that shares its indices with `pattern`, and so must not be sorted in place."""
    if values.shape != pattern.data.shape:  # SciPy's loops would read out of bounds
        raise ValueError(f"a sparse matrix with {len(pattern.data)} places was given data of shape {values.shape}")
    matrix = copy.copy(pattern)
    matrix.data = np.ascontiguousarray(values)
    return matrix


def places(pattern: Any) -> tuple[Plain, ...]:
    """The row and the column of each stored value."""
    return tuple(pattern.tocoo(copy=False).coords)


def meetings(a: Any, b: Any) -> tuple[Plain, Plain, tuple[Plain, Plain]]:
    """The pairs of stored values that `a @ b` multiplies, and the place of each product. `b` is in CSR format."""
    (rows, inner), starts = places(a), b.indptr.astype(np.intp)
    counts = np.diff(starts)[inner]  # a value at (i, k) meets all of row k
    left = np.repeat(np.arange(a.nnz), counts)
    right = np.arange(len(left)) + (starts[inner] + counts - np.cumsum(counts))[left]
    return left, right, (rows[left], b.indices[right])


def sampled_product(pattern: Any, left: Value, right: Value) -> Value:
    """`left @ right.T`, at the places of `pattern` alone."""
    (rows, columns), step = places(pattern), max(MOST_GATHERED // max(pattern.nnz, 1), 1)
    blocks = [slice(start, start + step) for start in range(0, max(left.shape[1], 1), step)]
    return sum((left[:, block][rows] * right[:, block][columns]).sum(1) for block in blocks)


class SparseProduct(Bilinear):
    """The matrix with these values, times the columns of `x`."""

    def __init__(self, pattern: Any) -> None:
        self.pattern = pattern

    def forward(self, call: Call, values: Plain, x: Plain) -> Any:
        return filled(self.pattern, values) @ np.asarray(x)

    def backward(self, call: Call, grad: Value) -> Any:
        """values gets g @ x.T, at the places that are stored
        x gets A.T @ g
        """
        (values, x), (need_values, need_x) = call.inputs, call.parents
        return (
            need_values and sampled_product(self.pattern, grad, x),
            need_x and SparseProduct(self.pattern.T)(values, grad),
        )


@batch_rule.register(SparseProduct)
def with_one_matrix(op: Any, batch: Batch) -> Any:
    return NotImplemented if batch.mapped[0] else as_more_columns(op, *batch.xs)
