"""Joining, splitting, repeating and reversing tensors."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.array import NdArray, asarray, plain
from ..core.interpreter import mode
from ..functions._ops import BroadcastTo
from ._dtypes import promote_types
from ._shapes import _expand, in_rows, reshaped
from ._sizes import along, axes, axis, sizes
from ._tables import enter, mirror, offer
from ._tensor import fresh


def _alike(op: str, tensors: Sequence[Any]) -> Sequence[Any]:
    """The tensors in one dtype."""
    if not isinstance(tensors, (tuple, list)) or not all(isinstance(x, NdArray) for x in tensors):
        raise TypeError(f"{op}: needs a list or a tuple of tensors")
    if not tensors:
        raise ValueError(f"{op}: needs at least one tensor")
    if len(dtypes := {unwrap(x).dtype for x in tensors}) == 1:
        return tensors
    common = functools.reduce(promote_types, dtypes)
    return [asarray(x, common) for x in tensors]


@offer("concat", "concatenate", method=False)
def _cat(tensors: Sequence[NdArray], dim: int = 0) -> Any:
    alike = _alike("cat", tensors)
    parts = [x for x in alike if unwrap(x).shape != (0,)]  # `torch.tensor([])` goes with any shape
    if parts and not parts[0].ndim:
        raise RuntimeError("cat: a tensor with no dimensions cannot be joined; use stack")
    joined: Any = np.concatenate(parts, axis("cat", dim, parts[0].ndim)) if parts else np.concatenate(alike)
    return joined if joined.ndim > 3 else in_rows(joined)  # images that are channels-last stay so, as in PyTorch


@offer(method=False)
def _stack(tensors: Sequence[NdArray], dim: int = 0) -> Any:
    alike = _alike("stack", tensors)
    return np.stack(alike, axis("stack", dim, alike[0].ndim + 1))


def _stacking(name: str, join: Callable[..., Any]) -> None:
    enter(mirror(lambda tensors: join(_alike(name, tensors)), name), name, method=False)


for _name in "hstack", "vstack", "dstack", "column_stack":
    _stacking(_name, getattr(np, _name))
_stacking("row_stack", np.vstack)


def _listed(given: tuple[Any, ...]) -> Any:
    return given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given


def _at_least(name: str) -> Callable[..., Any]:
    def each(*given: Any) -> Any:
        results = tuple(map(getattr(np, name), _listed(given)))
        return results[0] if _listed(given) is given and len(given) == 1 else results

    return mirror(each, name)


for _name in "atleast_1d", "atleast_2d", "atleast_3d":
    enter(_at_least(_name), _name, method=False)


def _pieces(x: NdArray, dim: int, edges: Sequence[Any]) -> tuple[NdArray, ...]:
    return tuple([x[along(dim, slice(*pair))] for pair in itertools.pairwise(edges)])


def _length(op: str, x: NdArray, dim: int) -> tuple[int, int]:
    if not x.ndim:
        raise RuntimeError(f"{op}: needs a tensor with at least one dimension")
    return x.shape[dim := axis(op, dim, x.ndim)], dim


@offer()
def _split_with_sizes(input: NdArray, split_sizes: Any, dim: int = 0) -> tuple[NdArray, ...]:
    (length, dim), parts = _length("split", input, dim), sizes(split_sizes)
    if sum(parts) != length or min(parts, default=0) < 0:
        raise RuntimeError(f"split: the sizes {parts} must add up to {length}, the size of dimension {dim}")
    return _pieces(input, dim, [0, *itertools.accumulate(parts)])


@offer(function=False)
def _split(input: NdArray, split_size: Any, dim: int = 0) -> tuple[NdArray, ...]:
    if isinstance(split_size, tuple | list):
        return _split_with_sizes(input, split_size, dim)
    (length, dim), (size,) = _length("split", input, dim), sizes(split_size)
    if size < bool(length):
        raise RuntimeError(f"split: the size of a piece must be positive, got {size}")
    return _pieces(input, dim, [*range(0, length or 1, size or 1), length])


_split_function = mirror(
    lambda tensor, split_size_or_sections, dim=0: _split(tensor, split_size_or_sections, dim), "split"
)
enter(_split_function, "split", method=False)


@offer()
def _chunk(input: NdArray, chunks: int, dim: int = 0) -> tuple[NdArray, ...]:
    if chunks < 1:
        raise RuntimeError(f"chunk: chunks must be positive, got {chunks}")
    length, dim = _length("chunk", input, dim)
    return _split(input, -(-length // chunks) if length else [0] * chunks, dim)


@offer()
def _tensor_split(
    input: Any, indices_or_sections: Any = None, dim: int = 0, *, sections: Any = None, indices: Any = None
) -> tuple[Any, ...]:
    how = next(each for each in (indices_or_sections, sections, indices, 0) if each is not None)
    return tuple(np.array_split(input, plain(how), _length("tensor_split", input, dim)[1]))


def _splitting(name: str) -> Callable[..., Any]:
    return mirror(lambda input, indices_or_sections: tuple(getattr(np, name)(input, indices_or_sections)), name)


for _name in "hsplit", "vsplit", "dsplit":
    enter(_splitting(_name), _name)


@offer()
def _unbind(input: NdArray, dim: int = 0) -> tuple[NdArray, ...]:
    dim = axis("unbind", dim, input.ndim)
    return tuple([input[along(dim, i)] for i in range(input.shape[dim])])


def _spread(x: NdArray, before: Sequence[int], after: Sequence[int]) -> NdArray:
    """A copy of `x`, with each dimension repeated `before` times as a whole, and `after` times element by element."""
    triples = [*zip(before, x.shape, after, strict=True)]
    wide = [(count, count if k == 1 else 1) for triple in triples for k, count in enumerate(triple)]
    if not mode.get().follows_values:  # an export needs the same steps at every size
        wide = [pair for pair in wide if pair[0] != 1]
    spread = BroadcastTo(tuple(n for n, _ in wide))(reshaped(x, tuple(n for _, n in wide)))
    return reshaped(spread.copy(), tuple(a * n * b for a, n, b in triples))


@offer(function=False)
def _repeat(input: NdArray, *given: Any, repeats: Any = None) -> NdArray:
    counts = sizes(*given) if repeats is None else sizes(repeats)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise RuntimeError(f"repeat: shape {input.shape} needs a count of 0 or more for each dimension, got {counts}")
    return _spread(reshaped(input, (1,) * (len(counts) - input.ndim) + input.shape), counts, [1] * len(counts))


@offer()
def _tile(input: NdArray, *given: Any, dims: Any = None) -> NdArray:
    counts = sizes(*given) if dims is None else sizes(dims)
    return _repeat(input, (1,) * (input.ndim - len(counts)) + counts)


@offer()
def _repeat_interleave(input: Any, repeats: Any = None, dim: int | None = None, *, output_size: Any = None) -> Any:
    if repeats is None:
        input, repeats = fresh(np.arange(len(input), dtype=np.int64)), input
    x = reshaped(input, (-1,)) if dim is None else input
    length, dim = _length("repeat_interleave", x, dim or 0)
    if isinstance(repeats, NdArray):
        y = in_rows(x[along(dim, np.repeat(np.arange(length), repeats.data.astype(np.intp, casting="same_kind")))])
    else:
        y = _spread(x, [1] * x.ndim, [repeats if k == dim else 1 for k in range(x.ndim)])
    if output_size not in (None, y.shape[dim]):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, but the repeats give {y.shape[dim]}")
    return y


@offer()
def _flip(input: Any, *given: Any, dims: Any = None) -> Any:
    chosen = axes("flip", sizes(*given) if dims is None else dims, input.ndim)
    return (np.flip(input, chosen) if input.ndim else input).copy()


@offer()
def _fliplr(input: Any) -> Any:
    return _flip(input, _length("fliplr", input, 1)[1])


@offer()
def _flipud(input: Any) -> Any:
    return _flip(input, _length("flipud", input, 0)[1])


enter(mirror(lambda input: _flip(input, 0), "__reversed__"), "__reversed__", function=False)


@offer()
def _rot90(input: Any, k: int = 1, dims: Any = (0, 1)) -> Any:
    return np.rot90(input, k, dims).copy()


@offer()
def _roll(input: Any, shifts: Any, dims: Any = ()) -> Any:
    shifts, dims = sizes(shifts), sizes(() if dims is None else dims)
    if len(shifts) != (len(dims) or 1):
        raise RuntimeError(f"roll: the shifts {shifts} do not match the dimensions {dims}")
    if not dims:
        return reshaped(_roll(reshaped(input, (-1,)), shifts, 0), input.shape)
    for shift, given in zip(shifts, dims):
        length, dim = _length("roll", input, given)
        input = np.concatenate(_pieces(input, dim, [0, -shift % (length or 1), None])[::-1], dim)
    return input


@offer(method=False)
def _meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[NdArray, ...]:
    vectors = _listed(tensors)
    if indexing not in (None, "ij", "xy") or any(x.ndim > 1 for x in vectors):
        raise RuntimeError("meshgrid: needs tensors with at most one dimension, and the indexing 'ij' or 'xy'")
    if indexing == "xy" and len(vectors) > 1:
        second, first, *rest = _meshgrid(vectors[1], vectors[0], *vectors[2:])
        return first, second, *rest
    shape = [x.size for x in vectors]
    return tuple(_expand(reshaped(x, (x.size,) + (1,) * (len(shape) - 1 - k)), shape) for k, x in enumerate(vectors))


@offer(method=False)
def _cartesian_prod(*tensors: NdArray) -> Any:
    return tensors[0] if len(tensors) == 1 else reshaped(_stack(_meshgrid(*tensors), -1), (-1, len(tensors)))


@offer(method=False)
def _combinations(input: NdArray, r: int = 2, with_replacement: bool = False) -> Any:
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return input[np.array([*choose(range(len(input)), r)], np.intp).reshape(-1, r)] if r else input[:0].detach()
