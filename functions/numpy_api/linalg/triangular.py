"""The Cholesky and QR factorisations."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.peeking import constant, rarely
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value

from ...operators.dispatch import NoRuleError, implements
from .common import Factorisation, Matrices, Used, adjoint, fold_complement, hermitian, precision, undefined

QRResult: Any = type(np.linalg.qr(np.zeros((0, 0))))


def _divide_by_adjoint(x: Value, matrix: Value) -> Value:
    """`x @ inv(adjoint(matrix))`."""
    return adjoint(np.linalg.solve(matrix, adjoint(x)))


class Cholesky(Matrices):
    keeps_output = True

    def forward(self, call: Call, a: Plain) -> Any:
        return np.linalg.cholesky(a)

    def backward(self, call: Call, grad: Value) -> Value:
        size, upper = grad.shape[-1], adjoint(call.output)
        weights = (np.tri(size) - np.eye(size) / 2).astype(upper.dtype)
        return _divide_by_adjoint(np.linalg.solve(upper, weights * (upper @ grad.conj())), upper).conj()


class Qr(Factorisation):
    """For a matrix that is not wider than it is high."""

    def __init__(self, mode: Any) -> None:
        self.mode = mode

    def forward(self, call: Call, a: Plain) -> Any:
        return tuple(np.linalg.qr(a, self.mode))

    def gradient(self, used: Used, q: Value, r: Value, q_grad: Value, r_grad: Value) -> Value:
        rank = r.shape[-1]
        (q, q_grad), r, r_grad = fold_complement("qr", q, q_grad, rank), r[..., :rank, :], r_grad[..., :rank, :]
        pivots, lengths = np.abs(np.linalg.diagonal(constant(r))), np.linalg.norm(constant(r), axis=-2)
        if rarely(pivots <= 10 * precision(r) * lengths):
            raise undefined("qr", "the leading columns are linearly dependent")
        middle = hermitian("qr", r @ adjoint(r_grad) - adjoint(q_grad) @ q, lower=True)
        return _divide_by_adjoint(q_grad + q @ middle, r)


@implements(np.linalg.cholesky)
def cholesky(a: NdArray, *, upper: bool = False) -> Any:
    lower = Cholesky()(hermitian("cholesky", a, not upper))
    return adjoint(lower) if upper else lower


@implements(np.linalg.qr)
def qr(a: NdArray, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise NoRuleError(f"kaiten has no derivative for mode {mode!r}")
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"qr: needs matrices, got shape {a.shape}")
    height = a.shape[-2]
    factors: Any = Qr("reduced" if mode == "r" else mode)(a[..., :height])
    q, r = factors
    if a.shape[-1] > height:  # the first columns settle Q
        r = np.concatenate([r, adjoint(q) @ a[..., height:]], -1)
    return r if mode == "r" else QRResult(q, r)
