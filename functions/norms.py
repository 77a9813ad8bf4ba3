"""Dividing vectors by their length, and comparing them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.backend import kernel_for
from kaiten.core.kinds import AlongAxis
from kaiten.core.peeking import constant, rarely
from kaiten.core.tape import Call
from kaiten.guards.arguments import Size, axes_of, in_single_precision, number, real, same_dtype
from kaiten.support.interrupts import errstate
from kaiten.support.torch_hints import advising
from kaiten.support.types import ArrayLike, Plain, Value

from .extremes import squares_badly


def _root_mean_square(x: Value, eps: float) -> Value:
    with errstate(over="ignore", invalid="ignore"):
        root = np.sqrt((x * x).mean(-1, keepdims=True) + eps)
        if rarely(squares_badly(constant(root))):
            unit = abs(constant(x)).max(-1, keepdims=True, initial=eps**0.5)
            root = unit * np.sqrt(((x / unit) ** 2).mean(-1, keepdims=True) + eps / unit / unit)
    return root


def over_rms(x: Plain, eps: float) -> Any:
    with errstate(invalid="ignore"):
        return x / _root_mean_square(x, eps)


def over_rms_gradient(x: Value, grad: Value, eps: float) -> Value:
    y = x / (root := _root_mean_square(x, eps))
    return (grad - y * (grad * y).mean(-1, keepdims=True)) / root


class RmsNorm(AlongAxis):
    """`x / sqrt(mean(x²) + eps)` along the last axis."""

    keeps_inputs = True

    def __init__(self, axis: int, eps: float) -> None:
        self.axis, self.eps = axis, eps

    def forward(self, call: Call, x: Plain) -> Any:
        return kernel_for(over_rms, x, x.size, "f")(x, self.eps)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets (g - y * mean(g * y)) / sqrt(mean(x * x) + eps)"""
        (x,) = call.inputs
        return kernel_for(over_rms_gradient, x, x.size, "f")(x, grad, self.eps)


@in_single_precision
def rms_norm(
    x: ArrayLike, normalized_shape: int | Sequence[int], weight: ArrayLike = None, eps: float | None = None
) -> Any:
    """`x / sqrt(mean(x²) + eps) * weight` over the last axes: `layer_norm` with neither a mean nor a bias.

    `eps` defaults to the precision of the dtype.

    >>> F.rms_norm([1.0, -7.0], 2, eps=0)
    NdArray([ 0.2, -1.4])
    """
    op = "rms_norm"
    x, shape = real(op, x), tuple(np.ravel(normalized_shape).tolist())
    eps = number(op, "eps", np.finfo(x.dtype).eps if eps is None else eps, 0)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"{op}: input {x.shape} does not end in the normalized shape {shape}")
    if weight is not None and (weight := asarray(real(op, weight), x.dtype)).shape != shape:
        raise ValueError(f"{op}: input {x.shape} needs a weight of shape {shape}, got {weight.shape}")
    if not x.size:
        y = x.copy()
    elif len(shape) == 1:
        y = RmsNorm(x.ndim - 1, eps)(x)
    else:
        y = RmsNorm(1, eps)(x.reshape(-1, math.prod(shape))).reshape(x.shape)
    return y if weight is None else y * weight


def _over_norm(op: str, x: NdArray, p: float, axis: Size | None, eps: float) -> Any:
    axes, eps = axes_of(op, axis, x.shape), number(op, "eps", eps, 0)
    norms = np.linalg.vector_norm(x, ord=number(op, "p", p), axis=axes, keepdims=True)
    return x / np.where(norms < eps, eps, norms)


@in_single_precision
@advising
def normalize(x: ArrayLike, p: float = 2.0, axis: Size | None = 1, eps: float = 1e-12) -> Any:
    """`x / max(norm(x), eps)`, with the `p`-norm along `axis`.

    >>> F.normalize([[3.0, 4.0]])
    NdArray([[0.6, 0.8]])
    """
    return _over_norm("normalize", real("normalize", x), p, axis, eps)


def _broadcast_shape(op: str, a: NdArray, b: NdArray) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ValueError(f"{op}: shapes {a.shape} and {b.shape} do not broadcast together") from None


@in_single_precision
@advising
def cosine_similarity(x1: ArrayLike, x2: ArrayLike, axis: int = 1, eps: float = 1e-8) -> Any:
    """The cosine of the angle between vectors along `axis`. The inputs broadcast, and no norm counts as under `eps`.

    >>> F.cosine_similarity([[2.0, 0.0]], [[3.0, 4.0]])
    NdArray([0.6])
    """
    op = "cosine_similarity"
    pair = same_dtype(op, x1, x2)
    axes = axes_of(op, axis, shape := _broadcast_shape(op, *pair))
    # Each is stretched along `axis` alone, so that comparing all pairs takes only one norm for each vector.
    pair = [x.reshape((1,) * (len(shape) - x.ndim) + x.shape) for x in pair]
    pair = [np.broadcast_to(x, [shape[k] if k in axes else n for k, n in enumerate(x.shape)]) for x in pair]
    a, b = (_over_norm(op, x, 2, axes, eps) for x in pair)
    return (a * b).sum(axes)


def distance(op: str, x1: ArrayLike, x2: ArrayLike, p: float, eps: float, keepdims: bool = False) -> Any:
    a, b = same_dtype(op, x1, x2)
    axes = axes_of(op, -1, _broadcast_shape(op, a, b))
    return np.linalg.vector_norm(a - b + number(op, "eps", eps), ord=number(op, "p", p), axis=axes, keepdims=keepdims)


@in_single_precision
@advising
def pairwise_distance(x1: ArrayLike, x2: ArrayLike, p: float = 2.0, eps: float = 1e-6, keepdims: bool = False) -> Any:
    """The `p`-norm of `x1 - x2 + eps` along the last axis.

    >>> F.pairwise_distance([[3.0, 4.0]], [[0.0, 0.0]], eps=0)
    NdArray([5.])
    """
    return distance("pairwise_distance", x1, x2, p, eps, keepdims)
