"""Reads the shapes and dimensions that functions are given."""

from __future__ import annotations

from operator import index
from typing import Any

from ..core.array import NdArray


def sizes(*given: Any) -> tuple[int, ...]:
    """Integers, given one by one or as one sequence."""
    if len(given) == 1 and (isinstance(given[0], tuple | list | range) or getattr(given[0], "ndim", None)):
        given = given[0]
    return tuple([n if type(n) is int else index(n.item() if isinstance(n, NdArray) else n) for n in given])


def axis(op: str, dim: int, ndim: int) -> int:
    """`dim`, counted from the front. A tensor with no dimensions answers to 0 and -1."""
    count = ndim or 1
    if not -count <= (dim := index(dim)) < count:
        raise IndexError(f"{op}: dimension {dim} is out of range; it must be from {-count} to {count - 1}")
    return dim % count


def axes(op: str, dims: Any, ndim: int) -> tuple[int, ...]:
    found = tuple([axis(op, dim, ndim) for dim in sizes(dims)])
    if len(set(found)) < len(found):
        raise RuntimeError(f"{op}: a dimension appears twice in {dims}")
    return found


def along(dim: int, part: Any) -> tuple[Any, ...]:
    """The key that applies `part` to one dimension. Its dots make even a single element a view."""
    return *[slice(None)] * dim, part, ...
