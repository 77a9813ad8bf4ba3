"""Starting gradients, and adding up those that wait for one call: chores that every rule would otherwise repeat."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import add, ndarray  # `np.ndarray` is a slow look-up, and this is the hot path

from ..support.types import Shape, Value
from . import backend
from .backend import LARGE

if TYPE_CHECKING:
    from .tape import Call

__all__ = ["Part", "accumulate", "conjugate", "starting_gradient", "zeros"]


class Part:
    """What a rule may return in place of a whole gradient: some `values` that know where they belong in it."""

    __slots__ = ()

    values: Value

    def added_to(self, total: Value, owned: bool, call: Call) -> tuple[Value, bool]:
        """The sum of this and `total`, which may be None, for the result of `call`; and whether that sum is owned."""
        raise NotImplementedError


def starting_gradient(y: Value, grad: Value, caller: str = "backward") -> Value:
    """The gradient of `y` itself: the array `grad`, checked, or 1 for a real scalar."""
    if grad is None:
        if y.size != 1:
            raise ValueError(
                f"{caller}: the result has shape {y.shape}; reduce it to one number, with .sum() or .mean(), or pass "
                "a gradient of that shape"
            )
        if y.dtype.kind == "c":
            raise TypeError(f"{caller}: the result is complex; take its .real or abs(), or pass a gradient")
        return np.array(1, y.dtype, ndmin=y.ndim)
    if grad.shape != y.shape:
        raise ValueError(f"{caller}: the gradient has shape {grad.shape}, but the result has shape {y.shape}")
    if grad.dtype.kind == "c" and y.dtype.kind != "c":
        raise TypeError(f"{caller}: the gradient is complex, but the result is {y.dtype}")
    return grad


def conjugate(grad: Value) -> Value:
    """Turns a gradient into the form in which it travels, and back."""
    return grad if grad.dtype.kind != "c" else np.conjugate(grad)[...]


def accumulate(call: Call, so_far: Any, part: Value, owned: bool, like: Value) -> tuple[Call, Value, bool]:
    """The walk's entry for `call` once `part` is added to `so_far`. The walk's gradients are of the type of `like`."""
    _, total, owns_total = so_far or (call, None, False)
    if type(part) is not ndarray:
        if isinstance(part, Part):
            return call, *part.added_to(total, owns_total, call)
        if type(like) is ndarray:  # a scalar, or the NdArray of a rule that applied an op
            part = np.asarray(getattr(part, "_array", part))
    if part.shape != call.shape:
        part, owned = _unbroadcast(part, call.shape), type(like) is ndarray
    if part.dtype is not call.dtype and part.dtype != call.dtype:
        part, owned = (part.real if call.dtype.kind != "c" else part).astype(call.dtype), type(like) is ndarray
    if total is None:
        return call, np.asarray(part) if type(like) is ndarray else part, owned
    if type(total) is not ndarray:
        return call, total + part, False
    out = total if owns_total else part if owned and type(part) is ndarray else None
    if total.size < LARGE:
        return call, np.asarray(total + part) if out is None else add(total, part, out), True
    return call, backend.kernel_for(backend.add, total, total.size, None)(total, part, out), True


def is_ours(part: Value, grad: Value, inherited: bool) -> bool:
    """Whether the walk owns a view that a rule has returned: of `grad`, or of new memory.

    A rule that is given the gradients of several outputs returns no view of them, unless it owns them.
    """
    part = getattr(part, "_array", part) if type(grad) is ndarray else part
    is_writable = type(part) is ndarray and part.flags.writeable
    return is_writable and (inherited or type(grad) is tuple or not np.may_share_memory(part, grad))


def _unbroadcast(grad: Value, shape: Shape) -> Value:
    """Sum `grad` down to `shape`. Broadcasting used each element many times, so its gradient is the sum of them all."""
    added = grad.ndim - len(shape)
    stretched = [added + axis for axis, length in enumerate(shape) if length != grad.shape[added + axis]]
    wide = np.promote_types(grad.dtype, np.float32)  # a sum in float16 stalls at 2048
    return grad.sum((*range(added), *stretched), wide).reshape(shape)


def zeros(like: Value, shape: Shape, dtype: np.dtype[Any]) -> Value:
    """Zeros in the type of array that `like` is."""
    return np.zeros(shape, dtype) if type(like) is ndarray else np.zeros_like(like, dtype, shape=shape)
