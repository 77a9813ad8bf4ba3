"""Square brackets on a Tensor. They differ from NumPy's in a few corners."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.access import has_views, unwrap
from ..core.array import NdArray, asarray
from ..core.interpreter import mode
from ..core.views import is_detached
from ._shapes import in_rows
from ._tables import enter, reraise
from ._tensor import Tensor, box, unbox
from ._writing import assign

_BASIC = {int, slice, type(None), type(Ellipsis)}


def _part(part: Any) -> Any:
    part = unbox(part)
    if isinstance(part, list | tuple | range):
        part = asarray(part, None if len(part) else np.int64)
    if not isinstance(part, NdArray):
        return part
    if part.dtype == np.uint8:
        return part.astype(bool)
    return int(part) if not part.ndim and part.dtype.kind == "i" and not mode.get().follows_values else part


def _width(part: Any) -> int:
    """How many axes of the tensor one part of a key stands for."""
    if isinstance(part, NdArray) and part.dtype.kind == "b":
        return part.ndim
    return 0 if part is None or part is Ellipsis or isinstance(part, bool) else 1


def _is_single(part: Any) -> bool:
    return type(part) is int or (isinstance(part, NdArray) and not part.ndim and part.dtype.kind == "i")


def _keys(key: Any, ndim: int) -> tuple[Any, Any]:
    """Two of NumPy's keys that, in turn, pick what PyTorch's does. The first is None unless it is needed."""
    if (kind := type(key)) is slice or (kind is int and ndim > 1):
        return None, key
    if kind is tuple and _BASIC.issuperset(map(type, key)):
        return None, key if len(key) < ndim or ... in key else (*key, ...)
    if kind is Tensor and unwrap(key._x).ndim and unwrap(key._x).dtype.kind in "ib":
        return None, key._x
    is_tuple = isinstance(key, tuple) or (
        isinstance(key, list) and len(key) < 32 and not all(isinstance(part, int | np.generic) for part in key)
    )
    parts = [part if type(part) in _BASIC else _part(part) for part in (key if is_tuple else [key])]
    arrays = [part for part in parts if type(part) not in _BASIC and not _is_single(part)]
    if not arrays:  # with the dots, a single element is a view as well
        return None, (*parts, ...) if len(parts) >= ndim and not any(part is ... for part in parts) else tuple(parts)
    if not any(map(_is_single, parts)):
        return None, parts[0] if len(parts) == 1 else tuple(parts)
    # PyTorch applies integers first. NumPy counts them among the arrays, which may move those arrays' axes.
    first = [[part] if _is_single(part) or part is ... else [slice(None)] * _width(part) for part in parts]
    return tuple(part for some in first for part in some), tuple(part for part in parts if not _is_single(part))


def __getitem__(self: Tensor, key: Any) -> Any:
    x = self._x
    first, second = _keys(key, unwrap(x).ndim)
    picked = box((x if first is None else x[first])[second])
    if not has_views(picked._x):  # NumPy lays the indexed axes out first
        picked._x = in_rows(picked._x)
    elif is_detached(x) and first is None:
        picked._origin = self, second, picked._x
    return picked


def __setitem__(self: Tensor, key: Any, value: Any) -> None:
    first, second = _keys(key, self._x.ndim)
    try:
        assign(self if first is None else box(self._x[first]), second, unbox(value), "assignment")
    except ValueError as error:
        reraise(error)


enter(__getitem__, "__getitem__", function=False)
enter(__setitem__, "__setitem__", function=False)
