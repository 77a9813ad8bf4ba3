"""Views of a tensor in another shape or order, and copies of it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.access import as_scalar, has_views, unwrap
from ..core.array import NdArray, asarray
from ..core.interpreter import mode
from ..functions._ops import BroadcastTo, Reshape, Transpose
from ._sizes import along, axes, axis, sizes
from ._tables import enter, mirror, offer
from ._tensor import Size, Tensor
from ._writing import is_unseen, note_false_view

# mypy: disable-error-code="no-any-return"


def reshaped(x: NdArray, shape: tuple[int, ...]) -> NdArray:
    return Reshape(shape)(as_scalar(x, False))  # or there could be no view of a sum


def in_rows(result: NdArray) -> NdArray:
    """A new array in PyTorch's layout, so that `reshape` gives a view of it. A trace knows no layouts."""
    return result if unwrap(result).flags.c_contiguous or mode.get().follows_values else result.copy()


@offer()
def _reshape(input: NdArray, *given: Any, shape: Any = None) -> NdArray:
    shape = sizes(*given) if shape is None else sizes(shape)
    if shape and min(shape) < -1:
        raise RuntimeError(f"reshape: a size must be -1 or more, got {shape}")
    return reshaped(input, shape)


@mirror
def _view(input: NdArray, *given: Any, size: Any = None, dtype: Any = None) -> NdArray:
    if dtype is not None or (given and isinstance(given[0], np.dtype)):
        dtype = dtype or given[0]
        return input[...] if dtype == input.dtype else asarray(input.detach().data.view(dtype))
    y = _reshape(input, *given, shape=size)
    if not has_views(y) and y.size:
        note_false_view(y, input)
    return y


def view(self: Tensor, *args: Any, **kwargs: Any) -> Any:
    is_scattered = not unwrap(self._x).flags.c_contiguous and not mode.get().follows_values  # a trace knows no layouts
    if is_scattered and is_unseen(self) and not self._x.requires_grad:
        self._x = self._x.copy()  # now there can be a true view
    return _view(self, *args, **kwargs)


enter(view, "view", function=False)
enter(lambda self, other: view(self, other.shape), "view_as", function=False)


@offer(function=False)
def _reshape_as(input: NdArray, other: NdArray) -> NdArray:
    return reshaped(input, other.shape)


@offer()
def _flatten(input: NdArray, start_dim: int = 0, end_dim: int = -1) -> NdArray:
    shape, start, end = input.shape, axis("flatten", start_dim, input.ndim), axis("flatten", end_dim, input.ndim)
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    if start == end and shape:
        return input
    return reshaped(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


@offer()
def _unflatten(input: NdArray, dim: int, sizes: Any) -> NdArray:
    dim = axis("unflatten", dim, input.ndim)
    parts = np.broadcast_to(False, input.shape[dim]).reshape(sizes).shape
    return reshaped(input, (*input.shape[:dim], *parts, *input.shape[dim + 1 :]))


@offer()
def _ravel(input: NdArray) -> NdArray:
    return reshaped(_contiguous(input), (-1,))


@offer()
def _squeeze(input: NdArray, *dims: Any, dim: Any = None) -> NdArray:
    chosen = axes("squeeze", sizes(*dims) if dims else range(input.ndim) if dim is None else dim, input.ndim)
    return reshaped(input, tuple([n for k, n in enumerate(input.shape) if n != 1 or k not in chosen]))


@offer()
def _unsqueeze(input: NdArray, dim: int) -> NdArray:
    shape = input.shape
    dim = axis("unsqueeze", dim, len(shape) + 1)
    return reshaped(input, (*shape[:dim], 1, *shape[dim:]))


@offer("swapdims")
def _transpose(input: NdArray, dim0: int, dim1: int) -> NdArray:
    order = [*range(ndim := input.ndim)]
    i, j = axis("transpose", dim0, ndim), axis("transpose", dim1, ndim)
    if ndim:
        order[i], order[j] = j, i
    return Transpose(order)(input)


@offer()
def _swapaxes(input: NdArray, axis0: int, axis1: int) -> NdArray:
    return _transpose(input, axis0, axis1)


@offer()
def _t(input: NdArray) -> NdArray:
    if input.ndim > 2:
        raise RuntimeError(f"t: needs at most 2 dimensions, got shape {input.shape}; use transpose")
    return _transpose(input, 0, -1)


@offer()
def _permute(input: NdArray, *given: Any, dims: Any = None) -> NdArray:
    if len(order := sizes(*given) if dims is None else sizes(dims)) != input.ndim:
        raise RuntimeError(f"permute: the order {order} does not fit a tensor of shape {input.shape}")
    return Transpose(axes("permute", order, input.ndim))(input)


@offer("moveaxis")
def _movedim(input: Any, source: Any, destination: Any) -> Any:
    moves = axes("movedim", source, input.ndim), axes("movedim", destination, input.ndim)
    return np.moveaxis(input, *moves) if input.ndim else input[...]


@offer()
def _adjoint(input: NdArray) -> NdArray:
    return _transpose(input, -2, -1).conj() if input.ndim else input.conj()


@offer(function=False)
def _expand(input: NdArray, *given: Any, size: Any = None) -> NdArray:
    wanted = sizes(*given) if size is None else sizes(size)
    own = (1,) * (extra := len(wanted) - input.ndim) + input.shape
    shape = tuple([own[k] if n == -1 and k >= extra else n for k, n in enumerate(wanted)])
    if extra < 0 or any(n < 0 or m not in (1, n) for m, n in zip(own, shape)):
        raise RuntimeError(f"expand: a tensor of shape {input.shape} cannot be expanded to {wanted}")
    return reshaped(input, shape) if shape == own else BroadcastTo(shape)(as_scalar(input, False))


@offer(function=False)
def _expand_as(input: NdArray, other: NdArray) -> NdArray:
    return _expand(input, other.shape)


@offer()
def _broadcast_to(input: NdArray, size: Any) -> NdArray:
    return _expand(input, size)


@offer(method=False)
def _broadcast_shapes(*shapes: Any) -> Size:
    return Size(np.broadcast_shapes(*shapes))


@offer(method=False)
def _broadcast_tensors(*tensors: NdArray) -> tuple[NdArray, ...]:
    shape = np.broadcast_shapes(*[x.shape for x in tensors])
    return tuple(_expand(x, shape) for x in tensors)


@offer(function=False)
def _sum_to_size(input: NdArray, *size: Any) -> NdArray:
    own = (1,) * (input.ndim - len(shape := sizes(*size))) + shape
    if np.broadcast_shapes(own, input.shape) != input.shape:
        raise RuntimeError(f"sum_to_size: the size {shape} cannot be expanded to {input.shape}")
    summed = tuple(k for k, n in enumerate(own) if n != input.shape[k] or k < len(own) - len(shape))
    return reshaped(input.sum(summed), shape) if summed or not input.ndim else input


@offer()
def _select(input: NdArray, dim: int, index: int) -> NdArray:
    return input[along(axis("select", dim, input.ndim), *sizes(index))]


@offer()
def _narrow(input: NdArray, dim: int, start: int, length: int) -> NdArray:
    (start, length), dim = sizes(start, length), axis("narrow", dim, input.ndim)
    if not input.ndim or not -(count := input.shape[dim]) <= start <= count:
        raise (IndexError if input.ndim else RuntimeError)(f"narrow: {start} is no place in shape {input.shape}")
    if not 0 <= length <= count - (start := start + count * (start < 0)):
        raise RuntimeError(f"narrow: {length} elements from {start} on do not fit a dimension of size {count}")
    return input[along(dim, slice(start, start + length))]


@offer(function=False)
def _unfold(input: Any, dimension: int, size: int, step: int) -> Any:
    dim = axis("unfold", dimension, input.ndim)
    if step < 1 or size > (input.shape or (1,))[dim]:
        raise RuntimeError(f"unfold: windows of {size} at steps of {step} do not fit shape {input.shape}")
    if not input.ndim:
        return input[None][:size]
    return np.lib.stride_tricks.sliding_window_view(input, size, dim)[along(dim, slice(None, None, step))]


@offer()
def _clone(input: NdArray, *, memory_format: Any = None) -> NdArray:
    is_dense = 0 not in unwrap(input).strides and memory_format != "torch.contiguous_format"
    return input.copy("K" if is_dense else "C")


@offer(function=False)
def _is_contiguous(input: NdArray, memory_format: Any = "torch.contiguous_format") -> bool:
    data = unwrap(input)
    if "channels_last" in memory_format:
        return data.ndim == 4 + ("3d" in memory_format) and np.moveaxis(data, 1, -1).flags.c_contiguous
    return data.flags.c_contiguous


@offer(function=False)
def _contiguous(input: NdArray, memory_format: Any = None) -> NdArray:
    return input if unwrap(input).flags.c_contiguous else input.copy()


@offer()
def _numel(input: NdArray) -> int:
    return input.size


enter(mirror(_numel), "nelement", function=False)
enter(lambda self: self.ndim, "ndimension", function=False)
enter(lambda input, other: input.shape == other.shape, "is_same_size")
enter(lambda input: bool(input), "is_nonzero")
for _name, _function in dict(
    T=lambda x: x.T, mT=lambda x: _transpose(x, -2, -1) if x.ndim else x, H=lambda x: _t(x).conj(), mH=_adjoint
).items():
    enter(property(mirror(_function, _name)), _name, function=False)
