"""What other packages may know of an NdArray beyond its public members, and the ways in which they may make one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ..support.types import ArrayLike, Plain
from .array import NdArray, asarray, wrap
from .tape import Call

__all__ = [
    "as_instance",
    "as_scalar",
    "borrow",
    "has_views",
    "is_borrowed",
    "is_saved",
    "is_scalar",
    "is_shared",
    "last_identity",
    "last_maker",
    "leaf_of",
    "maker",
    "name_of",
    "on_tape",
    "operand",
    "set_grad",
    "unwrap",
]

unwrap: Callable[[NdArray], Any] = operator.attrgetter("_array")  # for its layout: no interpreter hears of this
last_maker: Callable[[NdArray], Any] = operator.attrgetter("_call")  # `maker`, for an array that an op has just seen
leaf_of: Callable[[NdArray], Call | None] = operator.attrgetter("_leaf")
name_of: Callable[[NdArray], str | None] = operator.attrgetter("_name")
last_identity: Callable[[NdArray], object] = operator.attrgetter("_identity")
is_scalar: Callable[[NdArray], bool] = operator.attrgetter("_scalar")
is_borrowed: Callable[[NdArray], bool] = operator.attrgetter("_borrowed")


def maker(x: NdArray) -> Call | None:
    """The call that made the present value of `x`."""
    return x._call if x.requires_grad else None


def is_shared(x: NdArray) -> bool:
    """Whether a view or a call may see the memory of `x`."""
    return x._view is not None or x._saved is not None


def has_views(x: NdArray) -> bool:
    """Whether `x` is a view, or has ever had one."""
    return x._view is not None


def is_saved(x: NdArray) -> bool:
    """Whether a live call has saved a value from the memory of `x`."""
    return bool(x._view.memory.saved if x._view else x._saved and x._saved())


def as_scalar(x: NdArray, scalar: bool = True) -> NdArray:
    """Mark `x`, which no one else holds, as standing for a NumPy scalar or for an array."""
    x._scalar = scalar
    return x


def as_instance(x: NdArray, cls: type[NdArray]) -> NdArray:
    """Make `x`, which no one else holds, an instance of a subclass that adds no state."""
    x.__class__ = cls
    return x


def set_grad(x: NdArray, grad: Plain | None) -> None:
    """`x.grad = grad`, with no checks and no copy."""
    x._grad = grad


def borrow(data: Plain) -> NdArray:
    """An NdArray in the memory of a plain array, which its owner may change without kaiten's knowing."""
    x = wrap(data)
    x._borrowed = True
    return x


def operand(x: ArrayLike) -> NdArray:
    """`x` for one use by an op. It counts as borrowed, since it stands for something plain."""
    y = asarray(x)
    y._borrowed = y._borrowed or (y._call is None and y._identity is None)
    return y


def on_tape(data: Any, call: Call | None, identity: object = None) -> NdArray:
    """An NdArray of `data` that stands where the result of `call` does."""
    x = wrap(data)
    x._call, x._identity = call, identity
    return x
