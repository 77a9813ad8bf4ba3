"""Reading and writing the elements that indices or masks name."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.array import NdArray, asarray
from ..core.interpreter import mode
from ..core.peeking import constant
from ..functions._ops import added, assigned
from ..functions.densities import refuse
from ._dtypes import as_long, promoted
from ._shapes import _expand, in_rows, reshaped
from ._sizes import along, axis, sizes
from ._tables import enter, mirror, offer, reraise
from ._tensor import Tensor, box, lacks, unbox
from ._writing import assign

# mypy: disable-error-code="no-any-return"


def _value(op: str, value: Any, dtype: np.dtype[Any]) -> Any:
    """A number or a tensor with one element, such that NumPy keeps `dtype`."""
    if not isinstance(value, NdArray):
        return value if dtype.kind in "fc" and not isinstance(value, complex) else np.array(value).astype(dtype)
    if value.size != 1:
        raise RuntimeError(f"{op}: the value must be a single number, got a tensor of shape {value.shape}")
    return asarray(reshaped(value, ()), dtype)


def _mask(op: str, mask: Any) -> NdArray:
    if not isinstance(mask, NdArray) or mask.dtype not in (bool, np.uint8):
        raise RuntimeError(f"{op}: the mask must be a tensor of bool, got {getattr(mask, 'dtype', type(mask))}")
    return asarray(mask, bool)


def _checked(op: str, index: Any, length: int) -> NdArray:
    if not isinstance(index, NdArray) or (index.dtype.kind != "i" and index.size):
        raise RuntimeError(f"{op}: the index must be a tensor of int64, got {getattr(index, 'dtype', type(index))}")
    if index.size and mode.get().follows_values:  # a check has no ONNX form, so the look-up itself must fail
        return np.where(index < 0, length, asarray(index, np.int64))  # type: ignore[return-value]
    refuse((index < 0) | (index >= length), f"{op}: an index is out of range for a dimension of size {length}", index)
    return index if index.size else index.astype(np.int64)


def _solid(x: NdArray) -> NdArray:
    return x if x.ndim else reshaped(x, (1,))


def _like(x: NdArray, model: NdArray) -> NdArray:
    return x if model.ndim else reshaped(x, ())


def _elements(op: str, x: NdArray, dim: int, index: NdArray) -> tuple[Any, ...]:
    """The key for an index that names a place along `dim` for each of its own elements."""
    dim = axis(op, dim, x.ndim)
    index = _solid(_checked(op, index, x.shape[dim]))
    if index.ndim != x.ndim and not index.size:
        index = reshaped(index, (0,) * x.ndim)
    if index.ndim != x.ndim or any(m > n for k, (m, n) in enumerate(zip(index.shape, x.shape)) if k != dim):
        raise RuntimeError(f"{op}: an index of shape {index.shape} does not fit shape {x.shape} along dimension {dim}")
    return tuple(index if k == dim else grid for k, grid in enumerate(np.indices(index.shape, sparse=True)))


def _slices(op: str, x: NdArray, dim: int, index: NdArray) -> tuple[Any, ...]:
    """The key for a vector that names whole slices along `dim`."""
    dim = axis(op, dim, x.ndim)
    if (index := _solid(_checked(op, index, x.shape[dim]))).ndim > 1:
        raise IndexError(f"{op}: the index must be a vector, got shape {index.shape}")
    return *[slice(None)] * dim, index


@offer()
def _gather(input: NdArray, dim: int, index: NdArray, *, sparse_grad: bool = False) -> NdArray:
    if sparse_grad:
        lacks("sparse gradients")
    x = _solid(input)
    return reshaped(y, index.shape) if (y := x[_elements("gather", x, dim, index)]).ndim != index.ndim else y


@offer()
def _index_select(input: NdArray, dim: int, index: NdArray) -> NdArray:
    key = _slices("index_select", x := _solid(input), dim, index)
    return _like(in_rows(x[key[0] if len(key) == 1 else key]), input)


@offer()
def _take(input: NdArray, index: NdArray) -> NdArray:
    return reshaped(reshaped(input, (-1,))[_solid(index)], index.shape)


@offer()
def _take_along_dim(input: Any, indices: Any, dim: int | None = None) -> Any:
    return _take(input, reshaped(indices, (-1,))) if dim is None else np.take_along_axis(input, indices, dim)


def _extreme(ufunc: np.ufunc, x: NdArray, key: Any, source: NdArray) -> Any:
    """As `ufunc.at`, with the gradient shared evenly among those that tie."""
    best: Any = x.detach().copy()
    ufunc.at(best, key, source.detach())
    if not (x.requires_grad or source.requires_grad):
        return best
    wins = [asarray(x == best), asarray(source == best[key])]
    zeros = [np.where(won & np.isfinite(each), each - constant(each), 0) for won, each in zip(wins, (x, source))]
    return best + added(zeros[0], key, zeros[1]) / np.maximum(added(wins[0].astype(x.dtype), key, wins[1]), 1)


def _reduced(op: str, x: NdArray, key: Any, source: NdArray, reduce: str, include_self: bool = True) -> Any:
    """`x`, with `source` folded in at `key`."""
    if reduce not in ("sum", "mean", "prod", "amax", "amin"):
        raise RuntimeError(f"{op}: reduce must be 'sum', 'mean', 'prod', 'amax' or 'amin', got {reduce!r}")
    if not include_self:
        limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        low, high = (limits.min, limits.max) if limits else (0, 1) if x.dtype == bool else (-np.inf, np.inf)
        x = assigned(x, key, dict(prod=1, amax=low, amin=high).get(reduce, 0))
    if reduce in ("amax", "amin"):
        return _extreme(np.maximum if reduce == "amax" else np.minimum, x, key, source)
    if reduce == "prod":
        np.multiply.at(y := x.copy(), key, source)
        return y
    if reduce == "sum":
        return added(x, key, source)
    counts = np.maximum(added(asarray(np.full(x.shape, include_self, x.dtype)), key, 1), 1)
    return added(x, key, source) / counts if x.dtype.kind in "fc" else added(x, key, source) // counts


def _scattered(op: str, input: NdArray, dim: int, index: NdArray, src: Any, *how: Any) -> NdArray:
    key = _elements(op, x := _solid(input), dim, index)
    if not index.size:
        return input.copy()
    shape = _solid(index).shape
    if not isinstance(src, NdArray) or (not src.ndim and index.ndim):
        src = _expand(asarray(_value(op, src, x.dtype), x.dtype), shape)
    elif (src := asarray(_solid(src), x.dtype)).shape != shape:
        if src.ndim != len(shape) or any(m > n for m, n in zip(shape, src.shape)):
            raise RuntimeError(f"{op}: src of shape {src.shape} is too small for an index of shape {index.shape}")
        src = src[tuple(map(slice, shape))]
    return _like(_reduced(op, x, key, src, *how) if how else assigned(x, key, src), input)


@offer(in_place=True)
def _scatter(
    input: NdArray, dim: int, index: NdArray, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> NdArray:
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', got {reduce!r}")
    how = [] if reduce is None else ["sum" if reduce == "add" else "prod"]
    return _scattered("scatter", input, dim, index, value if src is None else src, *how)


@offer(in_place=True)
def _scatter_add(input: NdArray, dim: int, index: NdArray, src: NdArray) -> NdArray:
    return _scattered("scatter_add", input, dim, index, src, "sum")


@offer(in_place=True)
def _scatter_reduce(
    input: NdArray, dim: int, index: NdArray, src: NdArray, reduce: str, *, include_self: bool = True
) -> NdArray:
    return _scattered("scatter_reduce", input, dim, index, src, reduce, include_self)


def _indexed(op: str, input: NdArray, dim: int, index: NdArray, source: NdArray, *how: Any) -> NdArray:
    key, source = _slices(op, x := _solid(input), dim, index), asarray(_solid(source), input.dtype)
    if source.shape != (shape := (*x.shape[: len(key) - 1], index.size, *x.shape[len(key) :])):
        raise RuntimeError(f"{op}: the source must have shape {shape}, got {source.shape}")
    return _like(_reduced(op, x, key, source, *how) if how else assigned(x, key, source), input)


@offer(in_place=True)
def _index_copy(input: NdArray, dim: int, index: NdArray, source: NdArray) -> NdArray:
    return _indexed("index_copy", input, dim, index, source)


@offer(in_place=True)
def _index_add(input: NdArray, dim: int, index: NdArray, source: NdArray, *, alpha: Any = 1) -> NdArray:
    return _indexed("index_add", input, dim, index, source if alpha == 1 else source * alpha, "sum")


@offer(in_place=True)
def _index_reduce(
    input: NdArray, dim: int, index: NdArray, source: NdArray, reduce: str, *, include_self: bool = True
) -> NdArray:
    return _indexed("index_reduce", input, dim, index, source, reduce, include_self)


@offer(in_place=True)
def _index_fill(input: NdArray, dim: int, index: NdArray, value: Any) -> NdArray:
    key = along(axis("index_fill", dim, input.ndim), _solid(index))
    return _like(assigned(_solid(input), key, _value("index_fill", value, input.dtype)), input)


@offer(in_place=True)
def _index_put(input: NdArray, indices: Any, values: NdArray, accumulate: bool = False) -> NdArray:
    key = tuple(asarray(part, bool) if part.dtype == np.uint8 else part for part in indices)
    return (added if accumulate else assigned)(input, key, asarray(values, input.dtype))


@offer(in_place=True)
def _put(input: NdArray, index: NdArray, source: NdArray, accumulate: bool = False) -> NdArray:
    if index.size != source.size:
        raise IndexError(f"put: there are {index.size} indices for {source.size} values")
    x, index, source = (reshaped(each, (each.size,)) for each in (input, index, source))
    return reshaped(_index_put(x, (index,), source, accumulate), input.shape)


@offer()
def _select_scatter(input: NdArray, src: NdArray, dim: int, index: int) -> NdArray:
    return assigned(input, along(axis("select_scatter", dim, input.ndim), index), src)


@offer()
def _slice_scatter(
    input: NdArray, src: NdArray, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> NdArray:
    return assigned(input, along(axis("slice_scatter", dim, input.ndim), slice(start, end, step)), src)


@offer(in_place=True)
def _masked_fill(input: Any, mask: NdArray, value: Any) -> Any:
    return np.where(_mask("masked_fill", mask), _value("masked_fill", value, input.dtype), input)


def _with_mask(op: str, x: NdArray, mask: NdArray) -> tuple[NdArray, NdArray]:
    shape = np.broadcast_shapes(x.shape, mask.shape)
    return _solid(_expand(x, shape)), _solid(_expand(_mask(op, mask), shape))


@offer()
def _masked_select(input: NdArray, mask: NdArray) -> NdArray:
    x, mask = _with_mask("masked_select", input, mask)
    return x[mask]


@offer(in_place=True)
def _masked_scatter(input: NdArray, mask: NdArray, source: NdArray) -> NdArray:
    x, marks = _with_mask("masked_scatter", input, mask)
    if (count := int(marks.sum())) > source.size:
        raise RuntimeError(f"masked_scatter: the mask holds in {count} places, but the source has {source.size}")
    y = assigned(x, marks, asarray(reshaped(source, (source.size,))[:count], x.dtype))
    return y if mask.ndim else _like(y, input)


@offer()
def _argwhere(input: Any) -> Any:
    return asarray(np.argwhere(input)).astype(np.int64, "C")


@offer()
def _nonzero(input: Any, *, as_tuple: bool = False) -> Any:
    return tuple(map(as_long, np.nonzero(_solid(input)))) if as_tuple else _argwhere(input)


@offer(method=False)
def _where(condition: Any, input: Any = None, other: Any = None) -> Any:
    if input is None and other is None:
        return _nonzero(condition, as_tuple=True)
    return np.where(_mask("where", asarray(condition)), *promoted(input, other))


enter(mirror(lambda input, condition, other: _where(condition, input, other), "where"), "where", function=False)


@offer(method=False)
def _unravel_index(indices: NdArray, shape: Any) -> tuple[Any, ...]:
    return tuple(map(as_long, np.unravel_index(indices.data, sizes(shape))))


@offer(method=False)
def _fill(input: NdArray, value: Any) -> NdArray:
    return assigned(input, ..., _value("fill", value, input.dtype))


def copy_(self: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    try:
        return assign(self, ..., unbox(src), "copy_")
    except ValueError as error:
        reraise(error)


def fill_(input: Tensor, value: Any) -> Tensor:
    return assign(input, ..., _value("fill_", unbox(value), input._x.dtype), "fill_")


def apply_(self: Tensor, callable: Any) -> Tensor:
    values = self.numpy()
    return copy_(self, box(np.array([*map(callable, values.ravel().tolist())], values.dtype).reshape(values.shape)))


enter(copy_, "copy_", function=False)
enter(apply_, "apply_", function=False)
enter(fill_, "fill_")
enter(lambda input: assign(input, ..., 0, "zero_"), "zero_")
