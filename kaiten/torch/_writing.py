"""In-place changes to a Tensor, by PyTorch's rules."""

from __future__ import annotations

import sys
import weakref
from typing import Any

import numpy as np

from ..core import views
from ..core.access import as_scalar, has_views, is_borrowed, maker, unwrap
from ..core.array import NdArray
from ..core.recording import is_grad_enabled, no_grad
from ._dtypes import can_cast
from ._tensor import Tensor, box

# kaiten lays some results out otherwise than PyTorch does, so `view` may have to copy. For each such copy that lives,
# by the id of its memory's owner: the owner of the memory that it should have shared, and what could still show that.
_false_views: dict[int, tuple[weakref.ref[Any], weakref.ref[Any]]] = {}


def _owner(x: NdArray) -> Any:
    return base if isinstance(base := unwrap(x).base, np.ndarray) else unwrap(x)


def note_false_view(copy: NdArray, original: NdArray) -> None:
    """Have a write to either refused for as long as the other could show that it did not arrive."""
    owner = _owner(original)
    witness = original if unwrap(original).base is None and not has_views(original) else owner
    _false_views[key := id(_owner(copy))] = weakref.ref(owner), weakref.ref(witness)
    weakref.finalize(_owner(copy), _false_views.pop, key, None)


def _has_false_twin(x: NdArray) -> bool:
    if (entry := _false_views.get(id(owner := _owner(x)))) and entry[1]() is not None:
        return True
    return any(original() is owner for original, _ in [*_false_views.values()])


def _holders(tensor: Tensor) -> int:
    return sys.getrefcount(tensor._x)


_ALONE = _holders(box(np.zeros(1)))


def is_unseen(tensor: Tensor) -> bool:
    """Whether nothing but this box can see its memory."""
    return _holders(tensor) == _ALONE and not has_views(tensor._x) and not is_borrowed(tensor._x)


def check_writable(tensor: Tensor, name: str) -> None:
    if is_grad_enabled() and (call := maker(tensor._x)) is not None and not call.parents:
        raise RuntimeError(
            f"{name}: a leaf tensor that requires grad is being changed in place; do that under torch.no_grad()"
        )
    if _false_views and _has_false_twin(tensor._x):
        raise RuntimeError(
            f"{name}: view() or as_strided() had to copy these numbers, so the write would not reach the original and "
            "the view alike; call .contiguous() before view(), or write to a .clone()"
        )
    if not unwrap(tensor._x).flags.writeable:
        raise RuntimeError(f"{name}: this tensor is read-only, as the results of expand and unfold are; clone() it")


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
    is_free = is_unseen(tensor) and not has_views(result)
    if is_free and result.requires_grad and (call := maker(tensor._x)) is not None and call.parents:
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
