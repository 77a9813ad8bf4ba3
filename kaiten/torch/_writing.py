"""In-place changes to a Tensor, by PyTorch's rules."""

from __future__ import annotations

import sys
import weakref
from typing import Any

import numpy as np

from ..core import views
from ..core.access import as_scalar, has_views, maker, unwrap
from ..core.array import NdArray
from ..core.recording import is_grad_enabled, no_grad
from ._dtypes import can_cast
from ._tensor import Tensor, box

# kaiten lays some results out otherwise than PyTorch does, so `view` may have to copy. These are the owners of the
# memory of such copies, by id, each with the array that it should have shared memory with.
_false_views: dict[int, weakref.ref[Any]] = {}


def _owner(x: NdArray) -> Any:
    return unwrap(x) if unwrap(x).base is None else unwrap(x).base


def note_false_view(copy: NdArray, original: NdArray) -> None:
    """Have a write to `copy` refused for as long as `original` could show that it did not arrive."""
    _false_views[key := id(_owner(copy))] = weakref.ref(original if unwrap(original).base is None else _owner(original))
    weakref.finalize(_owner(copy), _false_views.pop, key, None)


def _holders(tensor: Tensor) -> int:
    return sys.getrefcount(tensor._x)


_ALONE = _holders(box(np.zeros(1)))


def check_writable(tensor: Tensor, name: str) -> None:
    if is_grad_enabled() and (call := maker(tensor._x)) is not None and not call.parents:
        raise RuntimeError(
            f"{name}: a leaf tensor that requires grad is being changed in place; do that under torch.no_grad()"
        )
    if _false_views and (original := _false_views.get(id(_owner(tensor._x)))) and original() is not None:
        raise RuntimeError(
            f"{name}: view() had to copy this tensor's numbers, so the write would not reach the original; make that "
            ".contiguous() first"
        )


def assign(tensor: Tensor, key: Any, value: Any, name: str) -> Tensor:
    """`tensor[key] = value`, for a key and a value as kaiten takes them."""
    check_writable(tensor, name)
    x = as_scalar(tensor._x, False)
    if isinstance(value, NdArray) and value.dtype != x.dtype:
        value = value.astype(x.dtype)
    if views.is_detached(x) and views.must_record(x, value):  # it starts a history, and its source gets only numbers
        changed = x.copy("K")
        changed[key] = value
        with no_grad():
            x[key] = value
        tensor._x = changed
    elif views.must_record(x, value) and (origin := getattr(tensor, "_origin", None)):  # as in `h.detach()[0].add_(y)`
        changed = x.copy("K")
        changed[key] = value
        source, where, picked = origin
        if picked is not x:
            raise RuntimeError(f"{name}: cannot record a write to a reshaped part of a detached tensor; clone() it")
        tensor._x, tensor._origin = assign(source, where, changed, name)._x[where], None
    else:
        x[key] = value
    return tensor


def overwrite(tensor: Tensor, result: NdArray, name: str) -> Tensor:
    """Make `result`, which was computed from `tensor`, its new value."""
    if result is tensor._x:
        return tensor
    old, new = unwrap(tensor._x), unwrap(result)
    if new.shape != old.shape:
        raise RuntimeError(f"{name}: a result of shape {new.shape} does not fit a tensor of shape {old.shape}")
    if new.dtype != old.dtype:
        if not can_cast(new.dtype, old.dtype):
            raise RuntimeError(f"{name}: a result of {new.dtype} cannot be stored in a tensor of {old.dtype}")
        result = result.astype(old.dtype)
    # Where nothing but this box can see the old memory, it is enough to change the box. That spares three copies.
    is_unseen = _holders(tensor) == _ALONE and not has_views(tensor._x) and not has_views(result)
    if is_unseen and result.requires_grad and (call := maker(tensor._x)) is not None and call.parents:
        tensor._x = result
        return tensor
    return assign(tensor, ..., result, name)


def store(out: Any, result: Any, name: str) -> Any:
    """Carry out an `out=` argument. An empty tensor takes the result's shape."""
    if isinstance(out, tuple | list):
        return tuple.__new__(type(result), [store(*pair, name) for pair in zip(out, result, strict=True)])
    result = box(result)._x
    if views.must_record(out._x, result):
        raise RuntimeError(f"{name}: out= cannot be differentiated, but an argument requires grad")
    if not out._x.size and result.shape != out._x.shape:
        out._x.data = np.empty(result.shape, out._x.dtype)
    return overwrite(out, result, name)
