"""Fully connected layers."""

import math
from typing import Any

from kaiten.core.array import NdArray
from kaiten.core.backend import kernel_for
from kaiten.core.kinds import Bilinear
from kaiten.core.tape import Call
from kaiten.guards.arguments import axis_of, same_dtype
from kaiten.support.types import ArrayLike, Plain, Value

from .operators.matmul import product, sum_rows


class Linear(Bilinear):
    """`x @ weight.T + bias` for a matrix `x`, as one entry on the tape."""

    def forward(self, call: Call, x: Plain, weight: Plain, bias: Plain | None = None) -> Any:
        return product(x, weight.T, bias)

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets g @ weight
        weight gets g.T @ x
        bias gets g.sum(0)
        """
        (x, weight, *_), (need_x, need_weight, *need_bias) = call.inputs, call.parents
        return (
            need_x and product(grad, weight),
            need_weight and product(grad.T, x),
            kernel_for(sum_rows, grad, grad.size / 4)(grad) if any(need_bias) else None,
        )


_LINEAR = Linear()


def linear(x: ArrayLike, weight: ArrayLike, bias: ArrayLike = None) -> NdArray:
    """`x @ weight.T + bias` over the last axis of `x`, for a weight (out, in).

    >>> F.linear([[1.0, 2.0]], [[3.0, 4.0]], [0.5])
    NdArray([[11.5]])
    """
    return _affine("linear", x, weight, bias, -1, False)


def bilinear(x1: ArrayLike, x2: ArrayLike, weight: ArrayLike, bias: ArrayLike = None) -> Any:
    """`x1 @ weight[k] @ x2 + bias[k]` for each output `k`, over the last axes. The weight is (out, in1, in2).

    >>> F.bilinear([1.0, 2.0], [3.0], [[[1.0], [10.0]]])
    NdArray([63.])
    """
    a, b, w, bias = same_dtype("bilinear", x1, x2, weight, bias)
    if w.ndim != 3 or a.shape[-1:] + b.shape[-1:] != w.shape[1:] or a.shape[:-1] != b.shape[:-1]:
        raise ValueError(
            f"bilinear: needs inputs (..., in1) and (..., in2) for a weight (out, in1, in2), "
            f"got {a.shape}, {b.shape} and {w.shape}"
        )
    if bias is not None and bias.shape != w.shape[:1]:
        raise ValueError(f"bilinear: bias has shape {bias.shape}, but weight {w.shape} needs {w.shape[:1]}")
    halfway = b.reshape(math.prod(b.shape[:-1]), w.shape[2]) @ w.reshape(len(w) * w.shape[1], w.shape[2]).T
    y = (halfway.reshape(*a.shape[:-1], *w.shape[:2]) * a[..., None, :]).sum(-1)
    return y if bias is None else y + bias


def inner_product(
    x: ArrayLike, weight: ArrayLike, bias: ArrayLike = None, axis: int = 1, transpose: bool = False
) -> NdArray:
    """Caffe's `linear`: the axes of `x` from `axis` on are flattened to K.

    The weight is (M, K), or (K, M) with `transpose`.

    >>> F.inner_product(np.ones((2, 3, 4)), np.ones((5, 12))).shape
    (2, 5)
    """
    return _affine("inner_product", x, weight, bias, axis, transpose)


def _affine(op: str, x: ArrayLike, weight: ArrayLike, bias: ArrayLike, axis: int, transpose: bool) -> NdArray:
    x, weight, bias = same_dtype(op, x, weight, bias)
    shape, weight_shape = x.shape, weight.shape
    axis = axis_of(op, axis, shape)
    if len(weight_shape) != 2:
        raise ValueError(f"{op}: the weight must be a matrix, got shape {weight_shape}")
    outputs, features = weight_shape[::-1] if transpose else weight_shape
    if math.prod(shape[axis:]) != features:
        raise ValueError(
            f"{op}: input {shape} has {math.prod(shape[axis:])} features, but weight {weight_shape} needs {features}"
        )
    if outputs < 1:
        raise ValueError(f"{op}: weight {weight_shape} has no outputs")
    if bias is not None and bias.shape != (outputs,):
        raise ValueError(f"{op}: bias has shape {bias.shape}, but weight {weight_shape} needs ({outputs},)")
    parameters = [weight.T if transpose else weight] + ([] if bias is None else [bias])
    if len(shape) == 2 and axis == 1:
        return _LINEAR(x, *parameters)
    return _LINEAR(x.reshape(math.prod(shape[:axis]), features), *parameters).reshape(*shape[:axis], outputs)
