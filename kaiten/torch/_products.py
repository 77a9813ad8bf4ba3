"""Products of vectors, matrices and tensors, and distances between rows."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.array import NdArray
from ..support.types import Value
from ._dtypes import promoted
from ._pointwise import pair, scaled, tensor_only
from ._tables import enter, mirror, offer


def _operands(name: str, a: Value, b: Value, *ndims: int) -> Any:
    """For a product that does not broadcast."""
    left, right = unwrap(tensor_only(name, a)).shape, unwrap(tensor_only(name, b)).shape
    if (len(left), len(right)) != ndims or left[:-2] != right[:-2]:
        raise ValueError(
            f"{name}: needs tensors with {ndims[0]} and {ndims[1]} axes, and does not broadcast; got the shapes "
            f"{a.shape} and {b.shape}"
        )
    return pair(a, b)


@offer()
def matmul(input: Value, other: Value) -> Any:
    a, b = pair(tensor_only("matmul", input), tensor_only("matmul", other))
    return a @ b


@offer()
def _mm(input: Value, mat2: Value) -> Any:
    return operator.matmul(*_operands("mm", input, mat2, 2, 2))


@offer()
def _bmm(input: Value, mat2: Value) -> Any:
    return operator.matmul(*_operands("bmm", input, mat2, 3, 3))


@offer()
def _mv(input: Value, vec: Value) -> Any:
    return operator.matmul(*_operands("mv", input, vec, 2, 1))


@offer()
def _dot(input: Value, tensor: Value) -> Any:
    return operator.matmul(*_operands("dot", input, tensor, 1, 1))


@offer()
def _vdot(input: Value, other: Value) -> Any:
    return np.vdot(*_operands("vdot", input, other, 1, 1))


@offer("ger")
def _outer(input: Value, vec2: Value) -> Any:
    return np.outer(*_operands("outer", input, vec2, 1, 1))


@offer()
def _inner(input: Value, other: Value) -> Any:
    return np.inner(*promoted(input, other))


@offer()
def _kron(input: Value, other: Value) -> Any:
    return np.kron(*promoted(input, other))


def _adding(name: str, product: Callable[..., Any], *keywords: str) -> None:
    def function(input: Value, *given: Any, beta: Any = 1, alpha: Any = 1, **named: Any) -> Any:
        factors = [*given, *(named.pop(key) for key in keywords if key in named)]
        if len(factors) == 4:  # x.addmm(beta, alpha, a, b)
            beta, alpha, *factors = factors
        if named or len(factors) != 2:
            raise TypeError(f"{name}: takes input, {', '.join(keywords)}, beta= and alpha=")
        x, y = promoted(input, product(*factors))
        if y.dtype.kind not in "fc":
            beta, alpha = int(beta), int(alpha)
        x = np.broadcast_to(x, y.shape)
        return scaled(y, alpha) + (scaled(x, beta) if beta != 0 else np.where(False, x, x.dtype.type(0)))

    enter(mirror(function, name), name, in_place=True)


_adding("addmm", _mm, "mat1", "mat2")
_adding("addmv", _mv, "mat", "vec")
_adding("addr", _outer, "vec1", "vec2")
_adding("baddbmm", _bmm, "batch1", "batch2")
_adding("addbmm", lambda a, b: (y := _bmm(a, b)).sum(0, y.dtype), "batch1", "batch2")


@offer(method=False)
def _chain_matmul(*matrices: Value) -> Any:
    return np.linalg.multi_dot(promoted(*matrices)) if len(matrices) > 1 else matrices[0].copy()


@offer(method=False)
def _tensordot(a: Value, b: Value, dims: Any = 2) -> Any:
    if isinstance(dims, NdArray):
        dims = dims.item() if dims.size == 1 else dims.tolist()
    a, b = promoted(a, b)
    mine, theirs = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    for i, j in zip(mine, theirs):  # an axis of length 1 broadcasts
        if a.shape[i] != b.shape[j] and 1 in (a.shape[i], b.shape[j]):
            a, b = a.sum(i, a.dtype, keepdims=True), b.sum(j, b.dtype, keepdims=True)
    return np.tensordot(a, b, dims)


@offer(method=False)
def _einsum(*given: Any) -> Any:
    """Unlike NumPy's, it takes a list of operands, and sums over an ellipsis that the output leaves out."""
    if not isinstance(given[0], str):
        each = iter(promoted(*[x for x in given if isinstance(x, NdArray)]))
        return np.einsum(*[next(each) if isinstance(x, NdArray) else x for x in given])
    equation, operands = "".join(given[0].split()), given[1:]
    tensors = promoted(*(operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands))
    inputs, arrow, output = equation.partition("->")
    if not arrow or "..." in output or "..." not in inputs:
        return np.einsum(equation, *tensors)
    y = np.einsum(f"{inputs}->...{output}", *tensors)
    return y.sum(tuple(range(y.ndim - len(output))), y.dtype)


@offer()
def cross(input: Value, other: Value, dim: int | None = None) -> Any:
    if dim is None and 3 in input.shape:
        dim = input.shape.index(3)
    if dim is None or input.ndim != other.ndim or (input.shape[dim], other.shape[dim]) != (3, 3):
        raise ValueError(f"cross: needs vectors of length 3, got the shapes {input.shape} and {other.shape}")
    return np.cross(*promoted(input, other), axis=dim)  # type: ignore[call-overload]


@offer(method=False)
def _cdist(x1: Value, x2: Value, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Any:
    """For p = 2 and more than 25 rows it goes by a matrix product, which needs far less memory than all differences."""
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1] or p < 0:
        raise ValueError(f"cdist: needs matrices with rows of one length and p >= 0, got {x1.shape}, {x2.shape}, {p}")
    is_large = max(x1.shape[-2], x2.shape[-2]) > 25
    modes = {"use_mm_for_euclid_dist_if_necessary": is_large, "use_mm_for_euclid_dist": True}
    if compute_mode not in (modes := modes | {"donot_use_mm_for_euclid_dist": False}):
        raise ValueError(f"cdist: compute_mode must be one of {[*modes]}, got {compute_mode!r}")
    a, b = promoted(x1, x2, floating=True)
    if p != 2 or not modes[compute_mode]:
        return np.linalg.vector_norm(a[..., None, :] - b[..., None, :, :], axis=-1, ord=p)
    squares = (a * a).sum(-1)[..., None] + (b * b).sum(-1)[..., None, :] - 2 * a @ b.mT
    return np.where(squares <= 0, 0, np.sqrt(np.where(squares <= 0, 1, squares)))
