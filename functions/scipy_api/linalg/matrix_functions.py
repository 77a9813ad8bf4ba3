"""Functions of a matrix. No derivative here goes through eigenvectors, so repeated or defective eigenvalues do no harm.

The derivative of f at A in the direction E is the top right block of f([[A, E], [0, A]]). That is f again, so it serves
every order.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from kaiten.core.array import NdArray, asarray
from kaiten.core.peeking import constant, rarely
from kaiten.core.tape import Call
from kaiten.guards.arguments import choice, number
from kaiten.support.types import Plain, Value

from ...numpy_api.linalg.common import Matrices, adjoint, undefined
from ...operators.dispatch import implements
from ..stacks import doubled, floats, over_stack
from .solving import square
from .systems import Dense, Sylvester


def _slope(f: Callable[[Value], Value], a: Value, direction: Value, size: Value = 1) -> Value:
    """The derivative of `f` at `a`. The direction is scaled to `size`, so that it does not spoil the algorithm's."""
    a, direction = np.broadcast_arrays(a, direction)
    largest = abs(constant(direction)).max((-2, -1), keepdims=True, initial=0)
    unit, n = np.where(largest > 0, largest, 1), a.shape[-1]
    rows = np.concatenate([a, direction / unit * size], -1), np.concatenate([np.zeros(a.shape, a.dtype), a], -1)
    return f(np.concatenate(rows, -2))[..., :n, n:] / size * unit


class Expm(Matrices):
    keeps_inputs = True

    def forward(self, call: Call, a: Plain) -> Any:
        return scipy.linalg.expm(np.asarray(a))

    def backward(self, call: Call, grad: Value) -> Value:
        """a gets the top right block of expm([[a.T, g], [0, a.T]])"""
        return _slope(self, call.inputs[0].mT, grad)


class Sqrtm(Matrices):
    keeps_output = True

    def forward(self, call: Call, a: Plain) -> Any:
        return over_stack(scipy.linalg.sqrtm, [a], a.shape[-2:])

    def backward(self, call: Call, grad: Value) -> Value:
        """a gets the solution h of y.T @ h + h @ y.T = g"""
        return Sylvester("sqrtm")(call.output.mT, call.output.mT, grad)


def _triangular_form(a: Plain) -> Any:
    t, basis = scipy.linalg.schur(a)
    return (t, basis) if a.dtype.kind == "c" else scipy.linalg.rsf2csf(t, basis)  # so real eigenvalues stay real


class Schur(Matrices):
    """A triangular T and a unitary Z with `A = Z T Z^H`. It has no gradient, so it is given a detached matrix."""

    def forward(self, call: Call, a: Plain) -> Any:
        return over_stack(_triangular_form, [a], a.shape[-2:], a.shape[-2:])


class Branched(Matrices):
    """A function with a cut along the negative reals. It is `quiet` as part of a derivative."""

    keeps_inputs = True

    def __init__(self, name: str, function: Callable[[Plain], Any], quiet: bool = False) -> None:
        self.title, self.function, self.quiet = name, function, quiet

    @property
    def name(self) -> str:
        return self.title

    def forward(self, call: Call, a: Plain) -> Any:
        if not self.quiet:
            return over_stack(self.function, [a], a.shape[-2:])
        with warnings.catch_warnings(action="ignore"):  # they would be about a matrix that the user has never seen
            return over_stack(self.function, [a], a.shape[-2:]).astype(a.dtype, copy=False)

    def backward(self, call: Call, grad: Value) -> Value:
        """a gets the top right block of f([[a, g.T], [0, a]]), transposed"""
        # The blocks double each eigenvalue. Only in triangular form does rounding not part the two across the cut.
        a = doubled(call.inputs[0])
        t, basis = Schur()(constant(a))
        if rarely(np.linalg.diagonal(t) == 0):
            raise undefined(self.name, "the matrix is singular")
        size = abs(t).max((-2, -1), keepdims=True, initial=0)
        t = t + adjoint(basis) @ (a - constant(a)) @ basis  # this adds zeros, but they move with `a`
        slope = _slope(Branched(self.name, self.function, quiet=True), t, adjoint(basis) @ grad.mT @ basis, size)
        return (basis @ slope @ adjoint(basis)).mT


def _matrix(op: str, a: Any, check_finite: bool = False) -> Any:
    (a,) = floats(a, check_finite=check_finite)
    return square(op, np.atleast_2d(a) if a.size == 1 else a)


@implements(scipy.linalg.expm)
def expm(A: Any) -> Any:
    return Expm()(_matrix("expm", A))


@implements(scipy.linalg.expm_frechet)
def expm_frechet(A: Any, E: Any, method: Any = None, compute_expm: bool = True, check_finite: bool = True) -> Any:
    choice("expm_frechet", "method", method, (None, "SPS", "blockEnlarge"))
    a, direction = (doubled(square("expm_frechet", x)) for x in floats(A, E, check_finite=check_finite))
    if a.shape[-1] != direction.shape[-1]:
        raise ValueError(f"expm_frechet: A has shape {a.shape}, and E has shape {direction.shape}")
    slope = _slope(Expm(), a, direction)
    return (Expm()(a), slope) if compute_expm else slope


@implements(scipy.linalg.sqrtm)
def sqrtm(A: Any) -> Any:
    return Sqrtm()(_matrix("sqrtm", A))


@implements(scipy.linalg.logm)
def logm(A: Any) -> Any:
    return Branched("logm", scipy.linalg.logm)(_matrix("logm", A))


@implements(scipy.linalg.fractional_matrix_power)
def fractional_matrix_power(A: Any, t: Any) -> Any:
    a = _matrix("fractional_matrix_power", A)
    if isinstance(t, NdArray) and t.ndim == 0 and t.requires_grad:
        return expm(t * logm(a))
    if (power := number("fractional_matrix_power", "t", t)).is_integer():
        return np.linalg.matrix_power(a, int(power))
    return Branched("fractional_matrix_power", functools.partial(scipy.linalg.fractional_matrix_power, t=power))(a)


@implements(scipy.linalg.signm)
def signm(A: Any) -> Any:
    a = _matrix("signm", A)
    return Dense(None)(*floats(sqrtm(a @ a), a))


def _circular(a: Any) -> tuple[Any, Any]:
    """The cosine and the sine."""
    turn = expm(1j * asarray(a))
    if asarray(a).dtype.kind != "c":
        return turn.real, turn.imag
    back = expm(-1j * a)
    return (turn + back) / 2, (turn - back) / 2j


def _hyperbolic(a: Any) -> tuple[Any, Any]:
    up, down = expm(a), expm(-asarray(a))
    return (up + down) / 2, (up - down) / 2


implements(scipy.linalg.cosm)(lambda A: _circular(A)[0])
implements(scipy.linalg.sinm)(lambda A: _circular(A)[1])
implements(scipy.linalg.tanm)(lambda A: Dense(None)(*_circular(A)))
implements(scipy.linalg.coshm)(lambda A: _hyperbolic(A)[0])
implements(scipy.linalg.sinhm)(lambda A: _hyperbolic(A)[1])
implements(scipy.linalg.tanhm)(lambda A: Dense(None)(*_hyperbolic(A)))
