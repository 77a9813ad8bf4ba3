"""What the factorisations share."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kaiten.core.array import plain
from kaiten.core.kinds import Local
from kaiten.core.tape import Call
from kaiten.guards.unused import used
from kaiten.support.trees import leaves
from kaiten.support.types import Plain, Value

Used = Callable[[], Sequence[Plain]]  # for each factor, which of its elements the result depends on


def adjoint(a: Value) -> Value:
    return a.conj().mT


def precision(a: Value) -> float:
    return float(np.finfo(a.dtype).eps)


def hermitian(op: str, a: Any, lower: bool) -> Any:
    """The matrix that NumPy sees in one triangle of `a`. The other triangle is never read, so its gradient is 0."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"{op}: needs square matrices, got shape {a.shape}")
    below = np.tri(a.shape[-1], k=-1) > 0
    return np.where(below | below.T, np.where(below if lower else below.T, a, adjoint(a)), a.real)


class Matrices(Local):
    """An operation that treats each matrix of a stack by itself."""

    def usage(self, call: Call, used: Value) -> Any:
        stack = len(call.input_shape()) - 2
        total: Any = sum(part.sum(tuple(range(stack, part.ndim))) for part in leaves(used))
        return total[..., None, None]


class Factorisation(Matrices):
    """Has a tuple of factors for its result.

    `gradient` uses the textbook convention for complex numbers, which is the conjugate of the walk's.
    """

    keeps_output = True

    def gradient(self, *used_factors_and_grads: Any, **_: Any) -> Value:
        raise NotImplementedError

    def backward(self, call: Call, grad: Value) -> Value:
        if not math.prod(call.input_shape()):
            return np.zeros(call.input_shape())
        usage = functools.cache(functools.partial(used, call))
        return self.gradient(usage, *call.output, *(part.conj() for part in grad)).conj()


def undefined(op: str, reason: str) -> Exception:
    return np.linalg.LinAlgError(f"{op}: kaiten cannot differentiate here: {reason}")


def fold_complement(op: str, basis: Value, grad: Value, rank: int) -> tuple[Value, Value]:
    """The first `rank` columns of a square orthonormal `basis`, and their gradient with that of the others folded in.

    The others span what the first leave, so they turn when the first do. Within that span their choice is arbitrary.
    """
    first, rest, rest_grad = basis[..., :rank], basis[..., rank:], grad[..., rank:]
    if not rest.size:
        return basis, grad
    spin = adjoint(plain(rest)) @ plain(rest_grad)
    if np.abs(spin - adjoint(spin)).max() > math.sqrt(precision(basis)) * np.abs(plain(rest_grad)).max():
        raise undefined(op, "the result depends on the arbitrary extra columns; ask for the reduced factors")
    return first, grad[..., :rank] - rest @ (adjoint(rest_grad) @ first)
