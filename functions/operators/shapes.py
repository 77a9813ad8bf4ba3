"""Operations that change an array's shape or dtype and do no arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kaiten.core.access import as_scalar, is_scalar
from kaiten.core.array import NdArray
from kaiten.core.backend import kernel_for, private_copy
from kaiten.core.kinds import Routing
from kaiten.core.table import provides
from kaiten.core.tape import Call
from kaiten.core.views import Viewing
from kaiten.support.types import Plain, Shape, Value


class Reshape(Viewing):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def forward(self, call: Call, x: Plain) -> Plain:
        return x.reshape(self.shape)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g, in its own shape"""
        return grad.reshape(call.input_shape())


class Transpose(Viewing):
    """`axes` is a permutation, with no negative entries."""

    def __init__(self, axes: Sequence[int]) -> None:
        self.axes = tuple(axes)

    def forward(self, call: Call, x: Plain) -> Plain:
        return x.transpose(self.axes)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g, with the axes put back"""
        return grad.transpose([self.axes.index(axis) for axis in range(len(self.axes))])


class BroadcastTo(Viewing):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def forward(self, call: Call, x: Plain) -> Plain:
        return np.broadcast_to(x, self.shape)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g, summed over its copies"""
        return grad  # the walk sums every gradient down to its input's shape


def in_c_order(x: Plain) -> Plain:
    return x.astype(x.dtype, "C")


class Copy(Routing):
    """A copy in new memory, in another dtype if one is given."""

    def __init__(self, dtype: DTypeLike | None = None, order: Any = "K") -> None:
        self.dtype, self.order = dtype, order

    def forward(self, call: Call, x: Plain) -> Any:
        if self.dtype is None and self.order == "K":
            return private_copy(x)
        if self.order == "C" and (self.dtype is None or self.dtype is x.dtype):
            return kernel_for(in_c_order, x, x.size / 8)(x)
        y = x.astype(x.dtype if self.dtype is None else self.dtype, self.order)
        if y.dtype.kind not in "biufc":
            raise TypeError(f"astype: an NdArray holds numbers, not {y.dtype}")
        return y

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g"""
        return grad  # the walk casts every gradient to its input's dtype


@provides("copy")
def _copy(x: NdArray, dtype: DTypeLike | None, order: Any) -> NdArray:
    return as_scalar(Copy(dtype, order)(x), is_scalar(x))


class Stack(Routing):
    """Joins arrays of one shape along a new first axis."""

    def forward(self, call: Call, *xs: Plain) -> Any:
        shapes = {x.shape for x in xs}
        if len(shapes) > 1:
            raise ValueError(f"stack: the arrays must have one shape, but there are {sorted(shapes)}")
        return np.array(xs) if {*map(type, xs)} == {np.ndarray} else np.stack(xs)  # the first is faster

    def backward(self, call: Call, grad: Value) -> Any:
        """each input gets its own row of g"""
        return tuple(parent and grad[i] for i, parent in enumerate(call.parents))
