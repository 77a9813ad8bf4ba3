"""Reading and writing elements by index."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from kaiten.core import views
from kaiten.core.array import NdArray, asarray
from kaiten.core.backend import kernel_for, private_copy
from kaiten.core.interpreter import composite, mode
from kaiten.core.kinds import Routing, Selecting
from kaiten.core.sums import Part, zeros
from kaiten.core.table import provides
from kaiten.core.tape import Call
from kaiten.support.trees import leaves
from kaiten.support.types import ArrayLike, Plain, Value

from .gathering import RowAt, add_rows, gather, scatter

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
            kernel_for(add_rows, total, 4 * np.size(values))(total, self.key, values)
        elif type(total) is not np.ndarray or self.repeats:
            np.add.at(total, self.key, values)
        else:
            total[self.key] += values


class Patch(Part):
    """A gradient that is zero except at an index. With these, n reads of one element cost O(n) and not O(n²)."""

    __slots__ = ("values", "where")

    def __init__(self, where: Index, values: Value) -> None:
        self.where, self.values = where, values

    def added_to(self, total: Value, owned: bool, call: Call) -> tuple[Value, bool]:
        total = zeros(self.values, call.shape, call.dtype) if total is None else total if owned else private_copy(total)
        self.where.add_to(total, self.values)
        return total, True


class _HandedOn(Part):
    """A whole gradient that stays the walk's own. With these, n writes of one element cost O(n) too."""

    __slots__ = ("values",)

    def __init__(self, values: Value) -> None:
        self.values = values

    def added_to(self, total: Value, owned: bool, call: Call) -> tuple[Value, bool]:
        return self.values if total is None else (total + self.values)[...], True


class GetItem(views.Viewing, Selecting):
    def __init__(self, where: Index) -> None:
        self.where = where

    def forward(self, call: Call, x: Plain) -> Any:
        return x[self.where.key]

    def backward(self, call: Call, grad: Value) -> Any:
        """the elements that were picked get g, and the others 0"""
        return Patch(self.where, grad)


class Write(Routing):
    """Changes some elements of its first input in place. Only `views.write` may apply one."""

    def __init__(self, where: Index) -> None:
        self.where = where

    def change(self, x: Plain, value: Any) -> None:
        raise NotImplementedError

    def forward(self, call: Call, x: Plain, value: Any) -> Plain:
        self.change(x, value)
        return x

    def through(self, steps: list[views.Viewing], memory: views.Memory) -> Write:
        """The write to a base that has the effect of this write to the view that `steps` make of it."""
        first = steps[0]
        if len(steps) == 1 and isinstance(first, GetItem) and self.where.key is Ellipsis:
            return type(self)(first.where)
        if not all(step.whole_elements for step in steps):
            raise ValueError("cannot record a write through .real or .imag of another array; assign whole elements")
        if any(isinstance(step, RowAt) for step in steps):
            return _Scattering(self, steps)
        where = Index(memory.positions(steps, self.where.key))
        where.repeats = self.where.repeats
        return type(self)(where)

    def value_gradient(self, call: Call, grad: Value) -> Value:
        picked = grad[self.where.key].copy()
        extra = len(call.input_shape(1)) - picked.ndim  # NumPy lets the value have more leading axes of length 1
        return picked.reshape((1,) * extra + picked.shape) if extra > 0 else picked


class SetItem(Write, Selecting):
    def change(self, x: Plain, value: Any) -> None:
        x[self.where.key] = value

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets g, with 0 where it was overwritten
        value gets g where it was written
        """
        grad, value_grad = grad if call.owns_grad else private_copy(grad), None
        if call.needs[1]:
            value_grad = self.value_gradient(call, grad)
            if self.where.repeats:
                value_grad = np.where(self.survivors(call), value_grad, 0)
        grad[self.where.key] = 0
        return _HandedOn(grad), value_grad

    def survivors(self, call: Call) -> Any:
        """Of several values assigned to one element only one stays. Assign tickets in the same way to see which."""
        board = np.empty(call.shape, np.intp)
        shape = board[self.where.key].shape
        tickets = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        board[self.where.key] = tickets
        return board[self.where.key] == tickets


class AddAt(Write):
    def change(self, x: Plain, value: Any) -> None:
        self.where.add_to(x, value)

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets g
        value gets g where it was added
        """
        return _HandedOn(grad) if call.owns_grad else grad, call.parents[1] and self.value_gradient(call, grad)


class _Scattering(Write):
    """A write through a view whose place an interpreter follows. It is done as other ops."""

    def __init__(self, write: Write, steps: list[views.Viewing]) -> None:
        self.where, self.write, self.steps = Index(...), write, steps

    def __call__(self, *inputs: Any) -> NdArray:
        base, value = inputs
        positions = asarray(np.arange(base.size).reshape(base.shape))
        for step in self.steps:
            positions = step.made_from(positions)
        changed = scatter(base.reshape(-1), positions[self.write.where.key], value, isinstance(self.write, AddAt))
        return SetItem(self.where)(base, changed.reshape(base.shape))


def _is_computed(key: Any) -> bool:
    """Whether an interpreter has to see the arrays in `key` as arguments, where an `Index` would freeze them."""
    return mode.get().follows_values and any(isinstance(part, NdArray) for part in leaves(key))


def _has_masks(key: Any, ndim: int | None = None) -> bool:
    arrays = [asarray(part) for part in leaves(key) if isinstance(part, NdArray | np.ndarray | np.bool_ | bool)]
    return any(part.dtype.kind == "b" and ndim in (None, part.ndim) for part in arrays)


def _pick(x: NdArray, key: Any) -> Any:
    return gather(x, key) if _is_computed(key) and not _has_masks(key, ndim=0) else GetItem(Index(key))(x)


@provides("getitem")
def _getitem(x: NdArray, key: Any) -> Any:
    return mode.get().call(operator.getitem, _pick, (x, key), {}) if _is_computed(key) else GetItem(Index(key))(x)


@provides("setitem")
def _setitem(x: NdArray, key: Any, value: ArrayLike) -> None:
    value = asarray(value) if isinstance(value, list | tuple) else value
    if _is_computed(key):
        key, value = ..., assigned(x, key, value)
    views.write(x, SetItem(Index(key)), value)


@composite
def assigned(x: NdArray, key: Any, value: ArrayLike) -> NdArray:
    """What `x` would be after `x[key] = value`."""
    is_mask = _is_computed(key) and isinstance(key, NdArray) and key.dtype == bool and key.shape == x.shape[: key.ndim]
    if is_mask and np.ndim(value) <= x.ndim - key.ndim and np.result_type(value, x.dtype) == x.dtype:
        return asarray(np.where(key.reshape(key.shape + (1,) * (x.ndim - key.ndim)), value, x))
    return _written(x, key, value, SetItem)


@composite
def added(x: NdArray, key: Any, value: ArrayLike) -> NdArray:
    """What `x` would be after `np.add.at(x, key, value)`."""
    return _written(x, key, value, AddAt)


def _written(x: NdArray, key: Any, value: ArrayLike, kind: type[Write]) -> NdArray:
    if _is_computed(key) and not _has_masks(key) and (x.dtype.kind in "fc" or not views.must_record(x, value)):
        return scatter(x, key, value, adds=kind is AddAt)  # type: ignore[no-any-return]
    views.write(y := x.copy("K"), kind(Index(key)), value)
    return y


def add_at(x: NdArray, key: Any, value: ArrayLike) -> None:
    if _is_computed(key):
        x[...] = added(x, key, value)
    else:
        views.write(x, AddAt(Index(key)), value)
