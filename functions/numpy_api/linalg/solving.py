"""Inverses, linear systems and determinants."""

import math
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.function import OUTPUT, Op
from kaiten.core.tape import Call
from kaiten.support.types import ArrayLike, Plain, Value

from ...operators.dispatch import implements
from ..elementwise import squared_magnitude
from ..shapes import moveaxis
from .common import Matrices, adjoint, precision
from .common import hermitian as hermitian_part

SlogdetResult: Any = type(np.linalg.slogdet(np.zeros((0, 0))))


class Inv(Matrices):
    keeps_output = True

    def forward(self, call: Call, a: Plain) -> Any:
        return np.linalg.inv(a)

    def backward(self, call: Call, grad: Value) -> Value:
        return -call.output.mT @ grad @ call.output.mT


class Solve(Op):
    """`b` is a matrix, or a stack of them."""

    def keeps(self, call: Call) -> tuple[int, ...]:
        return 0, OUTPUT

    def forward(self, call: Call, a: Plain, b: Plain) -> Any:
        return np.linalg.solve(a, b)

    def backward(self, call: Call, grad: Value) -> Any:
        b_grad = np.linalg.solve(call.inputs[0].mT, grad)
        return call.parents[0] and -b_grad @ call.output.mT, b_grad


class Det(Matrices):
    keeps_inputs = keeps_output = True

    def forward(self, call: Call, a: Plain) -> Any:
        return np.linalg.det(a)

    def backward(self, call: Call, grad: Value) -> Value:
        (a,), det = call.inputs, call.output
        lost = np.isinf(det) | (abs(plain(det)) < np.finfo(det.dtype).tiny)
        # det * inv stays accurate however close to singular the matrix is, but its own derivatives do not.
        if a.size and (call.is_recorded or not (~lost).all()) and np.isfinite(a).all():
            # The cofactors may be in the dtype's range where det is not. Scaled by `unit`, the matrix has det ±1.
            log, n = np.linalg.slogdet(plain(a))[1], a.shape[-1]
            unit = np.exp(np.where(plain(lost) & np.isfinite(log), log / n, 0))[..., None, None]
            return grad[..., None, None] * unit ** (n - 1) * _cofactors(a / unit)
        return (grad * det)[..., None, None] * np.linalg.inv(a).mT


def _cofactors(a: Value) -> Value:
    """The derivative of det, for singular matrices too, in ops that can be differentiated further.

    Let E have rank k and fill in the directions that `a` lacks. The cofactors of `a + tE` are polynomials in t of
    degree k, so their value at 0 is their mean over the k + 1 roots of unity, where the matrix is well conditioned.
    """
    rows = _positive(np.abs(plain(a)).max(-1, keepdims=True))  # a badly scaled matrix is not a singular one
    columns = _positive(np.abs(plain(a) / rows).max(-2, keepdims=True))
    u, s, vh = np.linalg.svd(plain(a) / rows / columns)
    lacking = s <= s.shape[-1] * precision(a) * s[..., :1]
    lacking[..., -1] |= s[..., -1] < 1e-3 * s[..., -min(2, s.shape[-1])]
    k = int(lacking.sum(-1).max())
    if not k:
        return np.linalg.det(a)[..., None, None] * np.linalg.inv(a).mT
    # The mean cancels terms as large as the filling, so that is kept to the size of the least value that stays.
    size = 2 * np.where(lacking, 1, s).min(-1, keepdims=True)
    filler = rows * ((u * (size * lacking)[..., None, :]) @ vh) * columns
    roots = np.exp(2j * np.pi * np.arange(k + 1) / (k + 1)).reshape(-1, *[1] * a.ndim)
    shifted = a + roots * filler
    mean = (np.linalg.det(shifted)[..., None, None] * np.linalg.inv(shifted).mT).mean(0)
    return mean if a.dtype.kind == "c" else mean.real


def _positive(sizes: Plain) -> Plain:
    return np.where(sizes > 0, sizes, 1)


class LogDet(Matrices):
    """The logarithm of the determinant's magnitude, with its angle as the imaginary part if it is complex."""

    keeps_inputs = True

    def forward(self, call: Call, a: Plain) -> Any:
        sign, log = np.linalg.slogdet(a)
        return log + 1j * np.angle(sign) if a.dtype.kind == "c" else log

    def backward(self, call: Call, grad: Value) -> Value:
        return grad[..., None, None] * np.linalg.inv(call.inputs[0]).mT


class DetSign(Matrices):
    """The sign of a real determinant. It has no gradient, so it is given a detached matrix."""

    def forward(self, call: Call, a: Plain) -> Any:
        return np.linalg.slogdet(a)[0]


class Pinv(Matrices):
    """Its derivative is that among matrices of the same rank: where the rank changes, pinv is not even continuous."""

    keeps_inputs = keeps_output = True

    def __init__(self, cutoff: ArrayLike) -> None:
        self.cutoff = cutoff

    def forward(self, call: Call, a: Plain) -> Any:
        return np.linalg.pinv(a, self.cutoff)

    def backward(self, call: Call, grad: Value) -> Value:
        (a,), y, g = call.inputs, call.output, grad.mT  # g is the adjoint of the textbook's gradient
        result, rank = (
            -adjoint(y) @ adjoint(g) @ adjoint(y),
            np.rint(np.linalg.trace(plain(y) @ plain(a)).real).min(initial=np.inf),
        )
        if rank < a.shape[-2]:
            part = g @ y @ adjoint(y)
            result = result + part - a @ (y @ part)
        if rank < a.shape[-1]:
            part = adjoint(y) @ y @ g
            result = result + part - part @ y @ a
        return result.conj()


@implements(np.linalg.inv)
def inv(a: NdArray) -> NdArray:
    return Inv()(a)


@implements(np.linalg.det)
def det(a: NdArray) -> NdArray:
    return Det()(a)


@implements(np.linalg.slogdet)
def slogdet(a: NdArray) -> Any:
    log = LogDet()(a)
    if a.dtype.kind != "c":
        return SlogdetResult(DetSign()(a.detach()), log)
    return SlogdetResult(np.exp(1j * log.imag) * (log.real > -np.inf), log.real)


@implements(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> NdArray:
    matrix, sides = asarray(a), asarray(b)
    if matrix.ndim < 2 or not sides.ndim or matrix.shape[-2] != sides.shape[-min(sides.ndim, 2)]:
        raise np.linalg.LinAlgError(f"solve: shapes {matrix.shape} and {sides.shape} do not fit together")
    return Solve()(matrix, sides[:, None])[..., 0] if sides.ndim == 1 else Solve()(matrix, sides)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = 1e-15) -> Any:
    a = asarray(a, np.result_type(a.dtype, 1.0))
    a = hermitian_part("pinv", a, lower=True) if hermitian else a
    if rcond is None:
        rcond = max(a.shape[-2:]) * precision(a) if rtol is None else rtol
    values = np.linalg.svdvals(a.data)
    dropped = values <= np.asarray(plain(rcond))[..., None] * values[..., :1]
    if not (dropped & (values > 100 * max(a.shape[-2:]) * precision(a) * values[..., :1])).any():
        return Pinv(plain(rcond))(a)
    u, s, vh = np.linalg.svd(a, full_matrices=False)  # more than rounding is cut off, and that moves with `a` too
    return (adjoint(vh) * np.where(dropped, 0, 1 / np.where(dropped, 1, s))[..., None, :]) @ adjoint(u)


@implements(np.linalg.lstsq)
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Any, ...]:
    matrix, sides = asarray(a), asarray(b)
    _, residuals, rank, values = np.linalg.lstsq(matrix.data, sides.data, rcond)
    # Any cutoff between the last value that NumPy kept and the first that it dropped gives its rank.
    edges = np.r_[2 * values[:1], values, 0]
    x = pinv(matrix, (edges[rank] + edges[rank + 1]) / 2 / values[0] if rank else 1.0) @ sides
    errors = squared_magnitude(sides - matrix @ x).sum(0).reshape(-1) if residuals.size else asarray(residuals)
    return x, errors, rank, np.linalg.svdvals(matrix)


@implements(np.linalg.tensorinv)
def tensorinv(a: NdArray, ind: int = 2) -> NdArray:
    if ind < 1:
        raise ValueError(f"tensorinv: ind must be positive, got {ind}")
    return inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Any = None) -> NdArray:
    tensor, sides = asarray(a), asarray(b)
    if axes is not None:
        tensor = moveaxis(tensor, axes, range(-len(axes), 0))
    shape = tensor.shape[sides.ndim :]
    return solve(tensor.reshape(-1, math.prod(shape)), sides.ravel()).reshape(shape)
