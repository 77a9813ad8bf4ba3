"""Reading and writing elements by index."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from . import views
from .array import NdArray
from .call import Call
from .function import Function
from .pending import Patch
from .primitive import Routing
from .types import Plain, Value

_IMMUTABLE = (int, type(None), type(Ellipsis))


class Index:
    """What stands between square brackets, with its lists and arrays copied so that it cannot change."""

    __slots__ = ("key", "repeats")

    def __init__(self, key: Any) -> None:
        self.repeats = False  # true if it may name an element more than once
        if isinstance(key, tuple):
            self.key: Any = tuple([part if type(part) in _IMMUTABLE else self._freeze(part) for part in key])
        else:
            self.key = key if type(key) in _IMMUTABLE else self._freeze(key)

    def _freeze(self, part: Any) -> Any:
        if type(part) is slice:
            bounds = part.start, part.stop, part.step
            return slice(*[bound if bound is None else operator.index(bound) for bound in bounds])
        if isinstance(part, np.generic):
            return part
        frozen = np.array(part.data if isinstance(part, NdArray) else part)
        if frozen.size == 0 and isinstance(part, list | tuple | range):
            frozen = frozen.astype(np.intp)
        self.repeats = self.repeats or (frozen.dtype.kind != "b" and frozen.size > 1)
        return frozen

    def add_to(self, total: Value, values: Value) -> None:
        """`total[self] += values`, where an element that is named twice is added to twice."""
        if isinstance(total, NdArray):
            views.write(total, AddAt(self), values)
        elif self.repeats and total.ndim > 1 and isinstance(self.key, np.ndarray):
            _add_rows(total, self.key.ravel() % len(total), values.reshape(self.key.size, *total.shape[1:]))
        elif self.repeats:
            np.add.at(total, self.key, values)
        else:
            total[self.key] += values


def _add_rows(total: Plain, rows: Plain, values: Plain) -> None:
    """`np.add.at` for whole rows, as an embedding needs, and several times faster: equal rows are summed first."""
    order = np.argsort(rows, kind="stable")
    distinct, starts = np.unique(rows[order], return_index=True)
    total[distinct] += np.add.reduceat(values[order], starts)


class GetItem(views.Viewing):
    selects = True

    def __init__(self, where: Index) -> None:
        self.where = where

    def forward(self, call: Call, x: Plain) -> Any:
        return x[self.where.key]

    def backward(self, call: Call, grad: Value) -> Any:
        return (Patch(self.where, grad),)


class Write(Routing):
    """Changes some elements of its first input in place. Only `views.write` may apply one."""

    _takes_scalars = True
    _overwrites_grad = True

    def __init__(self, where: Index) -> None:
        self.where = where

    def apply(self, x: Plain, value: Any) -> None:
        raise NotImplementedError

    def forward(self, call: Call, x: Plain, value: Any) -> Plain:
        self.apply(x, value)
        return x

    def through(self, steps: list[Function], memory: views.Memory) -> Write:
        """The write to a base that has the effect of this write to the view that `steps` make of it."""
        first = steps[0]
        if len(steps) == 1 and isinstance(first, GetItem) and self.where.key is Ellipsis:
            return type(self)(first.where)
        if not all(isinstance(step, views.Viewing) and step.whole_elements for step in steps):
            raise ValueError("cannot record a write through .real or .imag of another array; assign whole elements")
        where = Index(views.positions(memory, steps, self.where.key))
        where.repeats = self.where.repeats
        return type(self)(where)

    def value_gradient(self, call: Call, grad: Value) -> Value:
        picked = grad[self.where.key].copy()
        extra = len(call.input_shape(1)) - picked.ndim  # NumPy lets the value have more leading axes of length 1
        return picked.reshape((1,) * extra + picked.shape) if extra > 0 else picked


class SetItem(Write):
    selects = True

    def apply(self, x: Plain, value: Any) -> None:
        x[self.where.key] = value

    def backward(self, call: Call, grad: Value) -> Any:
        key, value_grad = self.where.key, None
        if call.needs[1]:
            value_grad = self.value_gradient(call, grad)
            if self.where.repeats:
                value_grad = np.where(self.survivors(call), value_grad, 0)
        grad[key] = 0  # what was overwritten had no part in the result
        return grad, value_grad

    def survivors(self, call: Call) -> Any:
        """Of several values assigned to one element only one stays. Assign tickets in the same way to see which."""
        board = np.empty(call.shape, np.intp)
        shape = board[self.where.key].shape
        tickets = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        board[self.where.key] = tickets
        return board[self.where.key] == tickets


class AddAt(Write):
    def apply(self, x: Plain, value: Any) -> None:
        self.where.add_to(x, value)

    def backward(self, call: Call, grad: Value) -> Any:
        return grad, self.value_gradient(call, grad) if call.needs[1] else None
