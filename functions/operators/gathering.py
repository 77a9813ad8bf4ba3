"""Indexing where the indices are inputs of the op, so that they may differ between examples, or in a replay."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kaiten.core.access import is_scalar
from kaiten.core.array import NdArray, asarray
from kaiten.core.backend import kernel_for
from kaiten.core.kinds import Selecting
from kaiten.core.sums import zeros
from kaiten.core.tape import Call
from kaiten.core.views import Viewing
from kaiten.support.types import Plain, Value


def take_rows(x: Plain, rows: Plain) -> Any:
    return x[rows]


def add_rows(total: Plain, rows: Plain, values: Plain) -> None:
    np.add.at(total, rows, values)


def _in_rows(x: Plain, indices: Sequence[Plain]) -> bool:
    return len(indices) == 1 < x.ndim and indices[0].ndim > 0 and x.size > 0


class Take(Selecting):
    """`x[i, j, ...]`, for arrays of integers."""

    def keeps(self, call: Call) -> Iterable[int]:
        return range(1, len(call.parents))

    def forward(self, call: Call, x: Plain, *indices: Plain) -> Any:
        if _in_rows(x, indices):
            return kernel_for(take_rows, x, indices[0].size * x.size / len(x) / 8)(x, *indices)
        y = x[indices]
        return y.copy() if np.may_share_memory(x, y) else y

    def backward(self, call: Call, grad: Value) -> Any:
        """the elements that were picked get g, and the others 0"""
        return Put(adds=True)(zeros(grad, call.input_shape(), grad.dtype), grad, *call.inputs[1:])


class TakeInPlace(Take):
    """A `Take` whose result, for single integers, lies in the memory of `x`."""

    name = "take"

    def forward(self, call: Call, x: Plain, *indices: Plain) -> Any:
        return x[tuple(index[()] for index in indices)]


class RowAt(Viewing):
    """The view `x[i, j, ...]`, for single integers that an interpreter follows. It is never itself on the tape."""

    def __init__(self, indices: Sequence[NdArray]) -> None:
        self.indices = indices

    def made_from(self, x: NdArray) -> NdArray:
        return TakeInPlace()(x, *self.indices)


class Put(Selecting):
    """A copy of `x` after `x[i, j, ...] = values`, or after `np.add.at`. The values are not broadcast."""

    def __init__(self, adds: bool) -> None:
        self.adds = adds

    def keeps(self, call: Call) -> Iterable[int]:
        return range(2, len(call.parents))

    def forward(self, call: Call, x: Plain, values: Plain, *indices: Plain) -> Any:
        y = x.copy()
        if not self.adds:
            y[indices] = values
        elif _in_rows(x, indices):
            kernel_for(add_rows, y, 4 * values.size)(y, indices[0], values)
        else:
            np.add.at(y, indices, values)
        return y

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets g, with 0 where it was overwritten
        values gets g where it stayed
        """
        indices = call.inputs[2:]
        picked = Take()(grad, *indices)
        if self.adds:
            return grad, picked
        # Of several values assigned to one element only one stays. Assign tickets in the same way to see which.
        tickets = np.arange(picked.size).reshape(picked.shape)
        stays = Take()(self(np.zeros(call.shape, np.intp), tickets, *indices), *indices) == tickets
        return self(grad, np.zeros(picked.shape, grad.dtype), *indices), np.where(stays, picked, 0)


def gather(x: NdArray, key: Any) -> Any:
    """`x[key]`, for a key with arrays in it: its slices first, and then one `Take`."""
    parts: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is Ellipsis or isinstance(part, slice):
            parts.append(part)
        elif (part := asarray(part)).dtype.kind == "b":
            parts += np.nonzero(part)
        else:
            parts.append(part if part.size else part.astype(np.intp))
    places = [i for i, part in enumerate(parts) if isinstance(part, NdArray | np.ndarray)]
    sliced: Any = x[tuple(slice(None) if i in places else part for i, part in enumerate(parts))]
    dots = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
    axes = [i if i < dots else sliced.ndim - len(parts) + i for i in places]
    source, indices = np.moveaxis(sliced, axes, range(len(axes))), [parts[i] for i in places]
    is_view = source.ndim > len(axes) and all(isinstance(i, NdArray) and is_scalar(i) for i in indices)
    y: Any = RowAt(indices)(source) if is_view else Take()(source, *indices)
    if not axes[0] or places[-1] - places[0] >= len(places):  # NumPy's rule for arrays that are not side by side
        return y
    count = y.ndim - sliced.ndim + len(axes)
    return np.moveaxis(y, range(count), range(axes[0], axes[0] + count))


def scatter(x: NdArray, key: Any, value: Any, adds: bool) -> Any:
    """What `x` would be after `x[key] = value`, or after `np.add.at`."""
    positions, value = gather(asarray(np.arange(x.size).reshape(x.shape)), key), asarray(value)
    value = value.reshape(value.shape[max(value.ndim - positions.ndim, 0) :])  # it may have more axes of length 1
    return Put(adds)(x.reshape(-1), np.broadcast_to(value, positions.shape), positions).reshape(x.shape)
