"""`.grad` as a Tensor that a program may hold, write to, or replace.

kaiten keeps a plain array, and makes a new one in each pass. PyTorch keeps one Tensor, and adds to it in place.
So a gradient that a program has seen is noted here, and only those are paid for.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.access import borrow, set_grad, unwrap
from ..core.array import NdArray
from ..core.interpreter import EAGER, mode, under
from ..core.views import protect
from ._tensor import Tensor, box


class _Lent(NamedTuple):
    owner: weakref.ref[NdArray]
    tensor: Tensor
    array: NdArray  # what the tensor held, which also keeps an in-place method from swapping that for another


_lent: dict[int, _Lent] = {}  # by the owner's id
_owners: dict[int, weakref.ref[NdArray]] = {}  # by the tensor's


def _forget(key: int) -> None:
    if entry := _lent.pop(key, None):
        _owners.pop(id(entry.tensor), None)


def _lend(x: NdArray, tensor: Tensor) -> Tensor:
    _forget(key := id(x))
    _owners[id(tensor)] = owner = weakref.ref(x, lambda _: _forget(key))
    _lent[key] = _Lent(owner, tensor, tensor._x)
    return tensor


def gradient_of(x: NdArray) -> Tensor | None:
    if (grad := x.grad) is None:
        return None
    entry = _lent.get(id(x))
    if entry and unwrap(entry.tensor._x) is grad:
        return entry.tensor
    if unwrap(x).flags.c_contiguous and not grad.flags.c_contiguous:  # PyTorch promises the layout of the tensor
        set_grad(x, grad := unwrap(under(EAGER, borrow(grad).copy)))
    return _lend(x, box(grad))


def set_gradient(x: NdArray, tensor: Tensor | None) -> None:
    """`x.grad = tensor`, in the same memory unless its layout is one that an optimizer would not expect."""
    if tensor is None:
        x.grad = None
        _forget(id(x))
        return
    if not isinstance(tensor, Tensor):
        raise TypeError(f".grad must be a tensor or None, got {type(tensor).__name__}")
    if (data := tensor._x.data).shape != x.shape or data.dtype != x.dtype:
        raise RuntimeError(f".grad: the tensor is {x.dtype}{x.shape}, but the gradient is {data.dtype}{data.shape}")
    if data is not x.grad and not (data.flags.forc and data.flags.writeable):
        tensor = box(tensor._x.copy())
    mode.get().effect(".grad is assigned")
    set_grad(x, unwrap(_lend(x, tensor)._x))


def replacing_data(tensor: Tensor, replace: Callable[[], None]) -> None:
    """Carry out `tensor.data = ...`. If that is a gradient, as in `p.grad.data = ...`, its owner must hear of it."""
    x = owner() if (owner := _owners.get(id(tensor))) else None
    is_gradient = x is not None and x.grad is unwrap(tensor._x)
    replace()
    if x is not None and is_gradient:
        set_gradient(x, tensor)


def add_gradient(x: NdArray, grad: NdArray) -> None:
    """A gradient that is on the tape makes a new sum, and any other goes into the old one."""
    if (old := gradient_of(x)) is None:
        set_gradient(x, box(grad))
    elif grad.requires_grad:
        set_gradient(x, box(old._x + grad))
    else:
        protect(old._x)[...] += grad.data


def adding_in_place(backward: Callable[..., None], *args: Any) -> None:
    """Run one of kaiten's backward passes, and put its sums into the gradients that a program may hold."""
    held = []
    for key, (owner, _, array) in [*_lent.items()]:
        if (x := owner()) is not None and x.grad is unwrap(array):
            held.append((x, array))
        else:
            _forget(key)
    backward(*args)
    for x, array in held:
        if (total := x.grad) is not unwrap(array) and total is not None:
            np.copyto(protect(array), total)
            set_grad(x, unwrap(array))
