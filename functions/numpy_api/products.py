"""Products of vectors, matrices and tensors. All but `convolve` come down to `matmul` and `multiply`."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.kinds import Bilinear
from kaiten.core.tape import Call
from kaiten.guards.arguments import axes_of, choice
from kaiten.support.types import ArrayLike, Plain, Value

from ..operators.dispatch import implements
from ..operators.matmul import matmul
from .shapes import moveaxis

implements(np.linalg.matmul)(matmul)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> NdArray:
    x, y = asarray(a), asarray(b)
    pair = (list(range(-axes, 0)), list(range(axes))) if isinstance(axes, int | np.integer) else axes
    summed_x, summed_y = axes_of("tensordot", pair[0], x.shape), axes_of("tensordot", pair[1], y.shape)
    lengths = [x.shape[k] for k in summed_x]
    if lengths != [y.shape[k] for k in summed_y]:
        raise ValueError(f"shapes {x.shape} and {y.shape} do not agree along the axes {summed_x} and {summed_y}")
    free_x, free_y = ([k for k in range(z.ndim) if k not in summed] for z, summed in [(x, summed_x), (y, summed_y)])
    rows, columns = [x.shape[k] for k in free_x], [y.shape[k] for k in free_y]
    left = x.transpose([*free_x, *summed_x]).reshape(math.prod(rows), math.prod(lengths))
    right = y.transpose([*summed_y, *free_y]).reshape(math.prod(lengths), math.prod(columns))
    return (left @ right).reshape(rows + columns)


@implements(np.dot)
def dot(a: ArrayLike, b: ArrayLike) -> NdArray:
    x, y = asarray(a), asarray(b)
    if not (x.ndim and y.ndim):
        return x * y
    return x @ y if y.ndim <= 2 else tensordot(x, y, (-1, -2))


@implements(np.inner)
def inner(a: ArrayLike, b: ArrayLike) -> NdArray:
    x, y = asarray(a), asarray(b)
    return dot(x, y) if y.ndim < 2 or not x.ndim else tensordot(x, y, (-1, -1))


@implements(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike) -> NdArray:
    return asarray(a).ravel().conj() @ asarray(b).ravel()


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: ArrayLike, x2: ArrayLike, *, axis: int = -1, keepdims: bool = False) -> Any:
    x, y = (moveaxis(asarray(z), axis, -1) for z in (x1, x2))
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"vecdot: shapes {np.shape(x1)} and {np.shape(x2)} do not agree along axis {axis}")
    products = x.conj() * y
    total = products.sum(-1).astype(products.dtype, copy=False)  # a sum widens small integers
    return np.expand_dims(total, axis) if keepdims else total


if hasattr(np, "matvec"):  # since NumPy 2.2
    implements(np.matvec)(lambda x1, x2: matmul(x1, asarray(x2)[..., None])[..., 0])
    implements(np.vecmat)(lambda x1, x2: matmul(asarray(x1).conj()[..., None, :], x2)[..., 0, :])


@implements(np.outer, np.linalg.outer)
def outer(a: ArrayLike, b: ArrayLike) -> NdArray:
    return asarray(a).ravel()[:, None] * asarray(b).ravel()


@implements(np.kron)
def kron(a: ArrayLike, b: ArrayLike) -> NdArray:
    x, y = asarray(a), asarray(b)
    outside, inside = ((1,) * (max(x.ndim, y.ndim) - z.ndim) + z.shape for z in (x, y))
    product = x.reshape([k for n in outside for k in (n, 1)]) * y.reshape([k for n in inside for k in (1, n)])
    return product.reshape(list(map(operator.mul, outside, inside)))


@implements(np.cross, np.linalg.cross)
def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = moveaxis(asarray(a), axisa, -1), moveaxis(asarray(b), axisb, -1)
    lengths = {x.shape[-1], y.shape[-1]}
    if not lengths <= {2, 3}:
        raise ValueError(f"cross: needs vectors of length 2 or 3, got shapes {np.shape(a)} and {np.shape(b)}")
    x, y = (asarray(np.pad(z, [(0, 0)] * (z.ndim - 1) + [(0, 3 - z.shape[-1])])) for z in (x, y))
    product = x[..., [1, 2, 0]] * y[..., [2, 0, 1]] - x[..., [2, 0, 1]] * y[..., [1, 2, 0]]
    return product[..., 2] if lengths == {2} else moveaxis(product, -1, axisc)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[ArrayLike]) -> NdArray:
    xs = [asarray(x) for x in arrays]
    if len(xs) < 2 or (len(xs) > 2 and any(x.ndim != 2 for x in xs[1:-1])):
        raise ValueError(
            f"multi_dot: needs two or more arrays, with matrices between the ends; got {[x.shape for x in xs]}"
        )
    while len(xs) > 1:  # the product with the smallest result goes first
        i = min(range(len(xs) - 1), key=lambda i: math.prod(xs[i].shape[:-1] + xs[i + 1].shape[1:]))
        xs[i : i + 2] = [dot(xs[i], xs[i + 1])]
    return xs[0]


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power: needs square matrices, got shape {a.shape}")
    if operator.index(n) == 0:
        return np.where(False, a, np.eye(a.shape[-1], dtype=a.dtype))
    squares = [a if n > 0 else np.linalg.inv(a)]
    while 1 << len(squares) <= abs(n):
        squares.append(squares[-1] @ squares[-1])
    return functools.reduce(matmul, [square for bit, square in enumerate(squares) if abs(n) >> bit & 1])


class Convolve(Bilinear):
    """`np.convolve`. Its gradient is a convolution with the other vector reversed."""

    def __init__(self, mode: Any, a: NdArray, v: NdArray) -> None:
        self.mode, self.lengths = mode, (len(a), len(v))

    def forward(self, call: Call, a: Plain, v: Plain) -> Any:
        return np.convolve(a, v, self.mode)

    def backward(self, call: Call, grad: Value) -> Any:
        cut = min(self.lengths) - 1
        full = np.pad(grad, {"full": (0, 0), "same": (cut // 2, cut - cut // 2), "valid": (cut, cut)}[self.mode])
        return tuple(
            need and np.convolve(full, other[::-1], "valid") for need, other in zip(call.parents, call.inputs[::-1])
        )


def _vectors(op: str, a: Any, v: Any, mode: str) -> tuple[Any, Any]:
    choice(op, "mode", mode, ("full", "same", "valid"))
    x, y = np.atleast_1d(asarray(a), asarray(v))
    if x.ndim > 1 or y.ndim > 1 or not (x.size and y.size):
        raise ValueError(f"{op}: needs two non-empty vectors, got shapes {x.shape} and {y.shape}")
    return x, y


@implements(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> NdArray:
    x, y = _vectors("convolve", a, v, mode)
    return Convolve(mode, x, y)(x, y)


@implements(np.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> NdArray:
    x, y = _vectors("correlate", a, v, mode)
    if len(x) < len(y):  # NumPy swaps them and reverses the result, which moves the middle of "same"
        return convolve(y.conj(), x[::-1], mode)[::-1]
    return convolve(x, y[::-1].conj(), mode)
