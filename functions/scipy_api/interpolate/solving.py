"""The linear systems behind splines, each of whose equations names only a few unknowns."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from kaiten.core.array import asarray
from kaiten.core.function import Op
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule


class SplineSolve(Op):
    """Solves `A x = b` or its transpose, where row `i` of `A` has `entries[i]` in `columns[i]`, and repeats add up."""

    keeps_inputs = keeps_output = True

    def __init__(self, transposed: bool) -> None:
        self.transposed = transposed

    def forward(self, call: Call, entries: Plain, columns: Plain, b: Plain) -> Any:
        if not b.size:
            return b.copy()
        rows = np.arange(len(b)).repeat(entries.shape[1])
        try:
            factors = splu(sparse.csc_array((entries.ravel(), (rows, columns.ravel())), (len(b), len(b))))
        except RuntimeError:
            raise np.linalg.LinAlgError("the conditions on the spline do not determine it") from None
        way = "T" if self.transposed else "N"
        return (
            factors.solve(b.real, way) + 1j * factors.solve(b.imag, way)
            if b.dtype.kind == "c"
            else factors.solve(b, way)
        )

    def backward(self, call: Call, grad: Value) -> Any:
        """b gets the solution u of the transposed system for g, and A[i, j] gets -u[i] * y[j]"""
        entries, columns, _ = call.inputs
        u = SplineSolve(not self.transposed)(entries, columns, grad)
        by_row, by_column = (call.output, u) if self.transposed else (u, call.output)
        return call.parents[0] and -(by_row[:, None] * by_column[columns]).sum(-1), None, u


@batch_rule.register
def _one_system_for_all(op: SplineSolve, batch: Batch) -> Any:
    size, (n, count) = batch.size, batch.result.shape
    if not any(batch.mapped[:2]):  # more right-hand sides
        y = op(*batch.xs[:2], batch.xs[2].swapaxes(0, 1).reshape(n, size * count))
        return y.reshape(n, size, count).swapaxes(0, 1)
    entries, columns, b = batch.wholes()  # more blocks along the diagonal
    parts = entries, columns + n * np.arange(size)[:, None, None], b
    return op(*[x.reshape(size * n, x.shape[-1]) for x in parts]).reshape(size, n, count)


def solve(entries: Value, columns: Value, b: Value) -> Any:
    """The solution for each vector along the first axis of `b`."""
    return SplineSolve(False)(entries, asarray(columns), b.reshape(len(b), math.prod(b.shape[1:]))).reshape(b.shape)
