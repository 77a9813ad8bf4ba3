"""The ops that solve linear equations, each in the storage that suits its matrix.

All have one derivative. If `A x = b`, then b's gradient solves the transposed equations for x's, and A's gradient is
minus the product of that with x, taken only at the places that are stored.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from kaiten.core.function import OUTPUT, Op
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from ...numpy_api.linalg.common import undefined
from ..stacks import as_more_columns, over_stack, padded


class Stacked(Op):
    """An op whose inputs are stacks of matrices, which broadcast."""


@batch_rule.register
def _stacked(op: Stacked, batch: Batch) -> Any:
    return op(*batch.aligned(batch.result.ndim))


class System(Stacked):
    """`inv(A) @ b`, where the first input stores A."""

    def solve(self, a: Plain, b: Plain) -> Any:
        raise NotImplementedError

    def solve_transposed(self, a: Value, b: Value) -> Value:
        return self(a.mT, b)

    def outer(self, left: Value, right: Value) -> Value:
        """`left @ right.T`, stored as A is."""
        return left @ right.mT

    def keeps(self, call: Call) -> tuple[int, ...]:
        return (0, OUTPUT) if call.parents[0] else (0,)

    def forward(self, call: Call, a: Plain, b: Plain) -> Any:
        return over_stack(self.solve, (a, b), b.shape[-2:])

    def backward(self, call: Call, grad: Value) -> Any:
        """b gets the solution h of a.T @ h = g
        a gets -h @ y.T
        """
        b_grad = self.solve_transposed(call.inputs[0], grad)
        return call.parents[0] and self.outer(-b_grad, call.output), b_grad


@batch_rule.register
def _system(op: System, batch: Batch) -> Any:
    return _stacked(op, batch) if batch.mapped[0] or batch.xs[0].ndim > 2 else as_more_columns(op, *batch.xs)


class Dense(System):
    """The matrix is given whole, and has the `structure` that SciPy is told to assume."""

    name = "solve"

    def __init__(self, structure: str | None) -> None:
        self.structure = structure

    def solve(self, a: Plain, b: Plain) -> Any:
        return scipy.linalg.solve(a, b, check_finite=False, assume_a=self.structure)


class Triangular(System):
    name = "solve_triangular"

    def __init__(self, lower: bool, unit: bool = False) -> None:
        self.lower, self.unit = lower, unit

    def solve(self, a: Plain, b: Plain) -> Any:
        return scipy.linalg.solve_triangular(a, b, lower=self.lower, unit_diagonal=self.unit, check_finite=False)

    def solve_transposed(self, a: Value, b: Value) -> Value:
        return Triangular(not self.lower, self.unit)(a.mT, b)

    def outer(self, left: Value, right: Value) -> Value:
        return np.tril(left @ right.mT, -self.unit) if self.lower else np.triu(left @ right.mT, int(self.unit))


def shifted(x: Value, offset: int) -> Value:
    """`x[..., j + offset]` at each j, with zeros beyond the ends."""
    before = max(-offset, 0)
    return padded(x, before, max(offset, 0))[..., before + offset : before + offset + x.shape[-1]]


def transposed_band(band: Value, above: int) -> list[Value]:
    """The rows that store the transpose of a matrix with `above` diagonals over its main one."""
    return [shifted(band[..., row, :], above - row) for row in reversed(range(band.shape[-2]))]


class Banded(System):
    """`A[i, j]` is stored at `[above + i - j, j]`."""

    name = "solve_banded"

    def __init__(self, below: int, above: int, definite: bool = False) -> None:
        self.below, self.above, self.definite = below, above, definite

    def solve(self, a: Plain, b: Plain) -> Any:
        if self.definite:
            return scipy.linalg.solveh_banded(a[self.above :][: len(b)], b, lower=True, check_finite=False)
        return scipy.linalg.solve_banded((self.below, self.above), a, b, check_finite=False)

    def solve_transposed(self, a: Value, b: Value) -> Value:
        return Banded(self.above, self.below, self.definite)(np.stack(transposed_band(a, self.above), -2), b)

    def outer(self, left: Value, right: Value) -> Value:
        offsets = range(-self.above, self.below + 1)
        return np.stack([(shifted(left.mT, offset) * right.mT).sum(-2) for offset in offsets], -2)


def cyclic_product(a: Value, b: Value, size: int) -> Value:
    """The cyclic convolution of columns, each filled up with zeros to `size`."""
    y = np.fft.ifft(np.fft.fft(a, size, -2) * np.fft.fft(b, size, -2), axis=-2)
    return y if a.dtype.kind == "c" else y.real


class Toeplitz(System):
    """A is stored as one column, with a number for each diagonal from the top right corner on."""

    name = "solve_toeplitz"

    def solve(self, a: Plain, b: Plain) -> Any:
        middle = len(b) - 1
        return scipy.linalg.solve_toeplitz((a[middle:, 0], a[middle::-1, 0]), b, check_finite=False)

    def solve_transposed(self, a: Value, b: Value) -> Value:
        return self(a[..., ::-1, :], b)

    def outer(self, left: Value, right: Value) -> Value:
        return cyclic_product(left, right[..., ::-1, :], 2 * left.shape[-2] - 1).sum(-1, keepdims=True)


class Sylvester(Stacked):
    """The X of `A X + X B = Q`.

    Where that is singular, LAPACK solves a nearby equation. If this is for the derivative `of` a function, it raises.
    """

    name = "solve_sylvester"
    keeps_inputs = keeps_output = True

    def __init__(self, of: str | None = None) -> None:
        self.of = of

    def solve(self, a: Plain, b: Plain, q: Plain) -> Any:
        if self.of is None:
            return scipy.linalg.solve_sylvester(a, b, q)
        a, b, q = (x.astype(np.result_type(a, b, q), copy=False) for x in (a, b, q))
        (s, u), (t, v) = scipy.linalg.schur(a), scipy.linalg.schur(b)
        y, scale, is_singular = scipy.linalg.get_lapack_funcs("trsyl", (s,))(s, t, u.conj().T @ q @ v)
        if is_singular:
            raise undefined(self.of, "the problem is singular, so the slope is infinite")
        return u @ (y / scale) @ v.conj().T

    def forward(self, call: Call, a: Plain, b: Plain, q: Plain) -> Any:
        return over_stack(self.solve, (a, b, q), q.shape[-2:])

    def backward(self, call: Call, grad: Value) -> Any:
        """q gets the solution h of a.T @ h + h @ b.T = g
        a gets -h @ y.T
        b gets -y.T @ h
        """
        (a, b, _), x = call.inputs, call.output
        h = Sylvester(self.of or self.name)(a.mT, b.mT, grad)
        return call.parents[0] and -h @ x.mT, call.parents[1] and -x.mT @ h, h


class Stein(Stacked):
    """The X of `X = A X B + Q`. B must be the adjoint of A; as an input of its own, it keeps the op holomorphic."""

    name = "solve_discrete_lyapunov"
    keeps_inputs = keeps_output = True

    def __init__(self, method: str | None) -> None:
        self.method = method

    def forward(self, call: Call, a: Plain, b: Plain, q: Plain) -> Any:
        return over_stack(lambda a, q: scipy.linalg.solve_discrete_lyapunov(a, q, self.method), (a, q), q.shape[-2:])

    def backward(self, call: Call, grad: Value) -> Any:
        """q gets the solution h of h = a.T @ h @ b.T + g
        a gets h @ (y @ b).T
        b gets (a @ y).T @ h
        """
        (a, b, _), x = call.inputs, call.output
        h = self(a.mT, b.mT, grad)
        return call.parents[0] and h @ (x @ b).mT, call.parents[1] and (a @ x).mT @ h, h


class Interchange(Stacked):
    """Swaps each row i of `b` in turn with row `pivots[i]`, or `undoes` that. The pivots are a column."""

    def __init__(self, undoes: bool = False) -> None:
        self.undoes = undoes

    def keeps(self, call: Call) -> tuple[int, ...]:
        return (0,)

    def swap(self, pivots: Plain, b: Plain) -> Any:
        if not ((pivots >= 0) & (pivots < len(b))).all():
            raise ValueError(f"lu_solve: the pivots must be in [0, {len(b)}), got {np.asarray(pivots)[:, 0]}")
        order = list(range(len(b)))
        for i, j in enumerate(pivots[:, 0].tolist()):
            order[i], order[j] = order[j], order[i]
        return b[np.argsort(order) if self.undoes else order]

    def forward(self, call: Call, pivots: Plain, b: Plain) -> Any:
        return over_stack(self.swap, (pivots, b), b.shape[-2:]).astype(b.dtype, copy=False)

    def backward(self, call: Call, grad: Value) -> Any:
        """b gets g with the rows swapped back"""
        return None, Interchange(not self.undoes)(call.inputs[0], grad)
