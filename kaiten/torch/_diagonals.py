"""Diagonals and triangles."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.array import NdArray, asarray
from ..functions._ops import assigned
from ._dtypes import default_float
from ._joining import _alike
from ._shapes import _movedim, in_rows, reshaped
from ._sizes import axes
from ._tables import enter, mirror, offer
from ._tensor import Tensor, fresh, unbox
from ._writing import assign


def _triangle(name: str) -> Any:
    def triangle(input: NdArray, diagonal: int = 0) -> Any:
        if input.ndim < 2:
            raise RuntimeError(f"{name}: needs at least 2 dimensions, got shape {input.shape}")
        return getattr(np, name)(input, diagonal)

    return mirror(triangle, name)


for _name in "tril", "triu":
    enter(_triangle(_name), _name, in_place=True)


def _key(length: int, offset: int) -> tuple[Any, ...]:
    return ..., np.arange(length) + max(-offset, 0), np.arange(length) + max(offset, 0)


@offer()
def _diagonal(input: NdArray, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    x = _movedim(input, axes("diagonal", (dim1, dim2), input.ndim), (-2, -1))
    if unwrap(x).strides[-2] < unwrap(x).strides[-1]:
        x, offset = x.mT, -offset
    *batch, rows, columns = x.shape
    if unwrap(x).strides[-2] != columns * unwrap(x).strides[-1]:
        return np.diagonal(x, offset, -2, -1)  # which is read-only, unlike the slice below
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    start = max(offset, -offset * columns)
    return reshaped(x, (*batch, rows * columns))[..., start : start + length * (columns + 1) : columns + 1]


@offer()
def _diag_embed(input: NdArray, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    *batch, length = input.shape
    blank = asarray(np.zeros((*batch, *[length + abs(offset)] * 2), input.dtype))
    return in_rows(_movedim(assigned(blank, _key(length, offset), input), (-2, -1), (dim1, dim2)))


@offer()
def _diagflat(input: NdArray, offset: int = 0) -> Any:
    return _diag_embed(reshaped(input, (input.size,)), offset)


@offer()
def _diag(input: NdArray, diagonal: int = 0) -> Any:
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag: needs a vector or a matrix, got shape {input.shape}")
    return _diag_embed(input, diagonal) if input.ndim == 1 else _diagonal(input, diagonal).copy()


@offer()
def _diagonal_scatter(input: NdArray, src: NdArray, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    if src.shape != (shape := _diagonal(input, offset, dim1, dim2).shape):
        raise RuntimeError(f"diagonal_scatter: src must have shape {shape}, got {src.shape}")
    x = _movedim(input, (dim1, dim2), (-2, -1))
    return _movedim(assigned(x, _key(shape[-1], offset), src), (-2, -1), (dim1, dim2))


@offer(method=False)
def _block_diag(*tensors: Any) -> NdArray:
    if not tensors:
        return fresh(np.zeros((1, 0), default_float()))
    blocks = [np.atleast_2d(x) for x in _alike("block_diag", tensors)]
    if any(block.ndim > 2 for block in blocks):
        raise RuntimeError("block_diag: each tensor must have at most 2 dimensions")
    result, top, left = fresh(np.zeros(np.sum([block.shape for block in blocks], 0), blocks[0].dtype)), 0, 0
    for block in blocks:
        result[top : (top := top + block.shape[0]), left : (left := left + block.shape[1])] = block
    return result


def fill_diagonal_(self: Tensor, fill_value: Any, wrap: bool = False) -> Tensor:
    if self.ndim < 2 or (self.ndim > 2 and len(set(self.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_: needs a matrix, or dimensions of one size; got {tuple(self.shape)}")
    np.fill_diagonal(marks := np.zeros(self.shape, bool), True, wrap)
    return assign(self, marks.nonzero(), unbox(fill_value), "fill_diagonal_")


enter(fill_diagonal_, "fill_diagonal_", function=False)
