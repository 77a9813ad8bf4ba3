"""Eigenvalues and singular values, with their vectors.

The textbook rules divide by the gap between two values. Where a gap is zero, the derivative is still returned if the
result depends only on the values, only on the other vectors, or only on the space that the tied vectors span. Anything
else is refused: either there is no derivative, or it cannot be recovered from the gradients that arrive.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, plain
from kaiten.core.peeking import constant, rarely
from kaiten.core.tape import Call
from kaiten.guards.arguments import choice
from kaiten.support.types import Plain, Value

from ...operators.dispatch import implements
from .common import Factorisation, Used, adjoint, fold_complement, precision, undefined
from .common import hermitian as hermitian_part

EigResult: Any = type(np.linalg.eig(np.zeros((0, 0))))
EighResult: Any = type(np.linalg.eigh(np.zeros((0, 0))))
SVDResult: Any = type(np.linalg.svd(np.zeros((0, 0))))


def _largest(x: Value) -> Any:
    """The largest magnitude in each matrix."""
    return np.abs(constant(x)).max((-2, -1), keepdims=True)


def _is_negligible(gaps: Value, values: Value) -> Any:
    return np.abs(constant(gaps)) <= 100 * precision(values) * _largest(values[..., None])


def _over_gaps(op: str, turns: Value, values: Value, both_used: Callable[[], Plain], *vector_grads: Value) -> Value:
    """`turns[i, j] / (values[j] - values[i])`, with zeros on the diagonal.

    `both_used()` says for each value whether the result depends on it and on its vectors too.
    """
    gaps = values[..., None, :] - values[..., None]
    level = _is_negligible(gaps, values)
    if rarely(tied := level & ~np.eye(values.shape[-1], dtype=bool)):
        size = sum(map(_largest, vector_grads))
        mixes = np.abs(plain(turns)) > math.sqrt(precision(values)) * size
        if (tied & (mixes | both_used()[..., None])).any():
            raise undefined(
                op, "a value is repeated, and the result depends on its vectors; perturb the matrix to part them"
            )
    return np.where(level, 0, turns / np.where(level, 1, gaps))


def _with_vectors(used: Used) -> Callable[[], Plain]:
    return lambda: used()[0] & used()[1].any(-2)


def _values_only(used: Used, *vector_grads: Value) -> bool:
    if any(rarely(grad != 0) for grad in vector_grads):
        return False
    return not any(rarely(part) for part in used() if part.ndim == vector_grads[0].ndim)


def _on_diagonal(values: Value) -> Value:
    return np.where(np.eye(values.shape[-1], dtype=bool), values[..., None], 0)


def _overlap(vectors: Value, grad: Value) -> Value:
    return (vectors.conj() * grad).sum(-2, keepdims=True)


def _hold_phase(vectors: Value, grad: Value, sensitivity: Value, by_first_row: bool) -> Value:
    """LAPACK fixes each complex vector's free phase by keeping one entry real. Add to `grad` what that turning does."""
    if vectors.dtype.kind != "c":
        return grad
    sizes = np.abs(plain(vectors)) * (plain(vectors).imag == 0)
    rows = (sizes > 0).argmax(-2, keepdims=True) if by_first_row else sizes.argmax(-2, keepdims=True)
    anchors = np.take_along_axis(vectors, rows, -2).real
    return grad - 1j * np.where(
        np.arange(vectors.shape[-2])[:, None] == rows, sensitivity.imag / (anchors + (anchors == 0)), 0
    )


class Eigh(Factorisation):
    def __init__(self, triangle: Any) -> None:
        self.triangle = triangle

    def forward(self, call: Call, a: Plain) -> Any:
        return tuple(np.linalg.eigh(a, self.triangle))

    def gradient(self, used: Used, w: Value, v: Value, w_grad: Value, v_grad: Value) -> Value:
        if _values_only(used, v_grad):
            return (v * w_grad[..., None, :]) @ adjoint(v)
        rows = ..., slice(None, None, 1 if self.triangle == "L" else -1), slice(None)
        turns = adjoint(v) @ _hold_phase(v[rows], v_grad[rows], _overlap(v, v_grad), by_first_row=True)[rows]
        return (
            v
            @ (_on_diagonal(w_grad) + _over_gaps("eigh", (turns - adjoint(turns)) / 2, w, _with_vectors(used), v_grad))
            @ adjoint(v)
        )


class Eig(Factorisation):
    def forward(self, call: Call, a: Plain) -> Any:
        return tuple(np.linalg.eig(a))

    def gradient(self, used: Used, w: Value, v: Value, w_grad: Value, v_grad: Value) -> Value:
        if (np.linalg.cond(plain(v)) > 0.1 / math.sqrt(precision(v))).any():
            raise undefined("eig", "the matrix is defective, or nearly: its eigenvectors are not independent")
        if _values_only(used, v_grad):
            return np.linalg.solve(adjoint(v), w_grad[..., None] * adjoint(v))
        overlap = _overlap(v, v_grad)
        turns = adjoint(v) @ _hold_phase(v, v_grad - v * overlap.real, overlap, by_first_row=False)  # lengths stay 1
        middle = _on_diagonal(w_grad) + _over_gaps("eig", turns, w.conj(), _with_vectors(used), v_grad)
        return np.linalg.solve(adjoint(v), middle @ adjoint(v))


class Svd(Factorisation):
    def __init__(self, full_matrices: bool) -> None:
        self.full_matrices = full_matrices

    def forward(self, call: Call, a: Plain) -> Any:
        return tuple(np.linalg.svd(a, self.full_matrices))

    def gradient(
        self, used: Used, u: Value, s: Value, vh: Value, u_grad: Value, s_grad: Value, vh_grad: Value
    ) -> Value:
        rank = s.shape[-1]
        if _values_only(used, u_grad, vh_grad):  # a zero value is the tip of a cone
            return (u[..., :rank] * np.where(s == 0, 0, s_grad)[..., None, :]) @ vh[..., :rank, :]

        def both_used() -> Any:
            return used()[1] & (used()[0][..., :rank].any(-2) | used()[2][..., :rank, :].any(-1))

        (u, u_grad), (v, v_grad) = (
            fold_complement("svd", u, u_grad, rank),
            fold_complement("svd", adjoint(vh), adjoint(vh_grad), rank),
        )
        sensitivity = _overlap(u, u_grad) + _overlap(v, v_grad)
        if u.shape[-2] >= v.shape[-2]:
            v_grad = _hold_phase(v, v_grad, sensitivity, by_first_row=True)
        else:
            u_grad = _hold_phase(u, u_grad, sensitivity, by_first_row=True)

        def divided(x: Value, divisors: Value) -> Value:
            zero = _is_negligible(divisors, s)
            if rarely(zero & (np.abs(constant(x)) > math.sqrt(precision(s)) * (_largest(u_grad) + _largest(v_grad)))):
                raise undefined("svd", "a singular value is zero, and the result depends on its vectors")
            return np.where(zero, 0, x / np.where(zero, 1, divisors))

        # A zero value's vectors are tied with those outside the factors, or with their own opposites.
        vanishes = _is_negligible(s[..., None, :], s)[..., 0, :]
        in_use = vanishes & both_used() if rarely(vanishes) else vanishes
        if rarely(in_use.sum(-1) > (u.shape == v.shape and u.dtype.kind != "c")):
            raise undefined("svd", "a singular value is zero, and the result depends on its vectors")

        left, right = adjoint(u) @ u_grad, adjoint(v) @ v_grad
        j, k = (left - adjoint(left)) / 2, (right - adjoint(right)) / 2
        middle = _over_gaps("svd", j + k, s, both_used, u_grad, v_grad) + divided(j - k, s[..., None, :] + s[..., None])
        slopes = np.where((s == 0) & ~in_use, 0, s_grad)
        result = u @ (middle + _on_diagonal(slopes)) @ adjoint(v)
        if u.shape[-2] > rank:
            result = result + divided(u_grad - u @ left, s[..., None, :]) @ adjoint(v)
        if v.shape[-2] > rank:
            result = result + u @ adjoint(divided(v_grad - v @ right, s[..., None, :]))
        return result


@implements(np.linalg.eigh)
def eigh(a: NdArray, UPLO: str = "L") -> Any:
    triangle = choice("eigh", "UPLO", UPLO.upper(), "LU")
    return EighResult(*Eigh(triangle)(hermitian_part("eigh", a, triangle == "L")))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: NdArray, UPLO: str = "L") -> Any:
    return eigh(a, UPLO)[0]


@implements(np.linalg.eig)
def eig(a: NdArray) -> Any:
    return EigResult(*Eig()(a))


@implements(np.linalg.eigvals)
def eigvals(a: NdArray) -> Any:
    return eig(a)[0]


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if hermitian:
        w, v = eigh(a)
        order = np.argsort(np.abs(w.data))[..., ::-1]
        w, u = np.take_along_axis(w, order, -1), np.take_along_axis(v, order[..., None, :], -1)
        factors: Any = [u, abs(w), adjoint(u * np.copysign(1, w.data)[..., None, :])]
    else:
        factors = Svd(bool(full_matrices and compute_uv))(a)
    return SVDResult(*factors) if compute_uv else factors[1]


@implements(np.linalg.svdvals)
def svdvals(x: NdArray) -> Any:
    return svd(x, compute_uv=False)
