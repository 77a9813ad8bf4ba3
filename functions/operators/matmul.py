"""The matrix product."""

from __future__ import annotations

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.backend import kernel_for
from kaiten.core.kinds import Bilinear
from kaiten.core.table import provides
from kaiten.core.tape import Call
from kaiten.guards import foreign
from kaiten.support.types import ArrayLike, Plain, Value

MULTIPLY_ADDS_PER_COST = 32


def multiply(a: Value, b: Value, bias: Value = None) -> Value:
    return a @ b if bias is None else a @ b + bias


def product(a: Value, b: Value, bias: Value = None) -> Value:
    """`a @ b + bias`, in a kernel if that pays."""
    alike = type(a) is type(b) and (bias is None or type(bias) is type(a))
    cost = alike * max(a.size * b.shape[-1], b.size * a.shape[-2]) / MULTIPLY_ADDS_PER_COST
    return kernel_for(multiply, a, cost, None)(a, b, bias)


def sum_rows(matrix: Value) -> Value:
    return matrix.sum(0, np.promote_types(matrix.dtype, np.float32))  # a sum in float16 stalls at 2048


class MatMul(Bilinear):
    """`a @ b` for matrices or stacks of them."""

    name = "matmul"

    def forward(self, call: Call, a: Plain, b: Plain) -> Any:
        return product(a, b)

    def backward(self, call: Call, grad: Value) -> Any:
        """a gets g @ b.T
        b gets a.T @ g
        """
        (a, b), (need_a, need_b) = call.inputs, call.parents
        return need_a and product(grad, b.mT), need_b and product(a.mT, grad)


_MATMUL = MatMul()


@provides("matmul")
def _operator(a: ArrayLike, b: ArrayLike) -> Any:
    result = None if isinstance(a, NdArray) and isinstance(b, NdArray) else foreign.ufunc_result(np.matmul, (a, b))
    return matmul(a, b) if result is None else result


def matmul(x1: ArrayLike, x2: ArrayLike) -> NdArray:
    """`np.matmul`: a vector counts as one row on the left, and as one column on the right."""
    a, b = asarray(x1), asarray(x2)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} do not fit together")
    if a.ndim > 2 and b.ndim > 2 and any(m != n and m != 1 != n for m, n in zip(a.shape[-3::-1], b.shape[-3::-1])):
        raise ValueError(f"matmul: the batch axes of shapes {a.shape} and {b.shape} do not broadcast")
    if a.ndim == 1:
        return _MATMUL(a[None], b[:, None])[0, 0] if b.ndim == 1 else _MATMUL(a[None], b)[..., 0, :]
    if b.ndim == 1:
        return _MATMUL(a, b[:, None])[..., 0]
    if a.ndim > 2 and b.ndim == 2 and a.size:  # one tall product is faster than many, and so is its gradient
        return _MATMUL(a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[1])
    return _MATMUL(a, b)
