"""The methods of `NdArray` that only spell a NumPy function, or ask a question of the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import habits
from .tracing import note_reading, tracer
from .types import ArrayLike, Axes, Plain

if TYPE_CHECKING:
    from .array import NdArray

_REDUCTIONS = (np.sum, np.mean, np.prod, np.max, np.min)


@habits.lacking(habits.ARRAY)
class ArrayMethods:
    __slots__ = ()

    _array: Plain

    def _in_place(self, ufunc: np.ufunc, other: ArrayLike) -> NdArray:
        raise NotImplementedError

    def _apply(self, function: Any, *args: Any, **kwargs: Any) -> NdArray:
        # NumPy's annotations do not know that its functions return an NdArray when they are given one.
        try:
            result: NdArray = function(self, *args, **kwargs)
        except TypeError as error:
            habits.advise(error)
            if len(args) == 2 and isinstance(args[1], bool) and function in _REDUCTIONS:
                raise TypeError(f"{function.__name__}: pass keepdims={args[1]} by name, as in NumPy") from None
            raise
        return result

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def itemsize(self) -> int:
        return self._array.itemsize

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    @property
    def T(self) -> NdArray:
        return self._apply(np.transpose)

    @property
    def mT(self) -> NdArray:
        return self._apply(np.matrix_transpose)

    @property
    def real(self) -> NdArray:
        return self._apply(np.real)

    @property
    def imag(self) -> NdArray:
        return self._apply(np.imag)

    def reshape(self, *shape: Any, order: str = "C") -> NdArray:
        return self._apply(np.reshape, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> NdArray:
        return self._apply(np.transpose, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> NdArray:
        return self._apply(np.swapaxes, axis1, axis2)

    @habits.advising
    def squeeze(self, axis: Axes = None) -> NdArray:
        return self._apply(np.squeeze, axis)

    def ravel(self, order: str = "C") -> NdArray:
        return self._apply(np.ravel, order)

    @habits.advising
    def flatten(self, order: str = "C") -> NdArray:
        if isinstance(order, int):
            raise TypeError(f"flatten: this is NumPy's method, which merges every axis; write F.flatten(x, {order})")
        return self.ravel(order).copy()

    def conj(self) -> NdArray:
        return self._apply(np.conjugate if self._array.dtype.kind == "c" else np.real)

    conjugate = conj

    def clip(self, min: ArrayLike = None, max: ArrayLike = None, **kwargs: Any) -> NdArray:
        return self._apply(np.clip, min, max, **kwargs)

    def sum(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.sum, *args, **kwargs)

    def mean(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.mean, *args, **kwargs)

    def prod(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.prod, *args, **kwargs)

    def max(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.max, *args, **kwargs)

    def min(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.min, *args, **kwargs)

    def var(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.var, *args, **kwargs)

    def std(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.std, *args, **kwargs)

    def cumsum(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.cumsum, *args, **kwargs)

    def cumprod(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.cumprod, *args, **kwargs)

    def dot(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.dot, *args, **kwargs)

    def round(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.round, *args, **kwargs)

    def repeat(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.repeat, *args, **kwargs)

    def take(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.take, *args, **kwargs)

    def trace(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.trace, *args, **kwargs)

    def diagonal(self, *args: Any, **kwargs: Any) -> NdArray:
        return self._apply(np.diagonal, *args, **kwargs)

    def fill(self: Any, value: ArrayLike) -> None:
        self[...] = value

    def sort(self: Any, axis: int = -1, **kwargs: Any) -> None:
        self[...] = np.sort(self, axis, **kwargs)

    def __iadd__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.add, other)

    def __isub__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.subtract, other)

    def __imul__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.multiply, other)

    def __itruediv__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.divide, other)

    def __ifloordiv__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.floor_divide, other)

    def __imod__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.remainder, other)

    def __ipow__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.power, other)

    def __imatmul__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.matmul, other)

    def __iand__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.bitwise_and, other)

    def __ior__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.bitwise_or, other)

    def __ixor__(self, other: ArrayLike) -> NdArray:
        return self._in_place(np.bitwise_xor, other)

    # What follows has no gradient, and returns plain values. In a trace they stay NdArrays, so that it can follow them.

    def _subject(self) -> Any:
        return self if tracer.get() else self._array

    def _read(self, how: str) -> Plain:
        note_reading(self, how)
        return self._array

    @habits.advising
    def argmax(self, *args: Any, **kwargs: Any) -> Any:
        return np.argmax(self._subject(), *args, **kwargs)

    @habits.advising
    def argmin(self, *args: Any, **kwargs: Any) -> Any:
        return np.argmin(self._subject(), *args, **kwargs)

    @habits.advising
    def argsort(self, *args: Any, **kwargs: Any) -> Any:
        return np.argsort(self._subject(), *args, **kwargs)

    def all(self, *args: Any, **kwargs: Any) -> Any:
        return np.all(self._subject(), *args, **kwargs)

    def any(self, *args: Any, **kwargs: Any) -> Any:
        return np.any(self._subject(), *args, **kwargs)

    def nonzero(self, *args: Any, **kwargs: Any) -> Any:
        return np.nonzero(self._subject(), *args, **kwargs)

    def __lt__(self, other: ArrayLike) -> Any:
        return self._apply(np.less, other) if tracer.get() else self._array < _data_of(other)

    def __le__(self, other: ArrayLike) -> Any:
        return self._apply(np.less_equal, other) if tracer.get() else self._array <= _data_of(other)

    def __gt__(self, other: ArrayLike) -> Any:
        return self._apply(np.greater, other) if tracer.get() else self._array > _data_of(other)

    def __ge__(self, other: ArrayLike) -> Any:
        return self._apply(np.greater_equal, other) if tracer.get() else self._array >= _data_of(other)

    def __eq__(self, other: object) -> Any:
        return self._apply(np.equal, other) if tracer.get() else self._array == _data_of(other)

    def __ne__(self, other: object) -> Any:
        return self._apply(np.not_equal, other) if tracer.get() else self._array != _data_of(other)

    __hash__ = object.__hash__  # by identity, so that parameters can be kept in sets and dicts

    def __contains__(self, value: ArrayLike) -> bool:
        return bool(np.any(self == value))

    def __invert__(self) -> Any:
        return self._apply(np.invert) if tracer.get() else ~self._array

    def __and__(self, other: ArrayLike) -> Any:
        return self._apply(np.bitwise_and, other) if tracer.get() else self._array & _data_of(other)

    def __or__(self, other: ArrayLike) -> Any:
        return self._apply(np.bitwise_or, other) if tracer.get() else self._array | _data_of(other)

    def __xor__(self, other: ArrayLike) -> Any:
        return self._apply(np.bitwise_xor, other) if tracer.get() else self._array ^ _data_of(other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def item(self, *index: Any) -> Any:
        """One element as a Python number."""
        return self._read(".item()").item(*index)

    def tolist(self) -> Any:
        return self._read(".tolist()").tolist()

    def to_numpy(self) -> Plain:
        """The same as `.data`, under the name that matplotlib looks for."""
        return self._read(".to_numpy()")

    def __len__(self) -> int:
        return len(self._array)

    def __bool__(self) -> bool:
        if (active := tracer.get()) is not None:
            active.branch(self)
        return bool(self._array)

    def __int__(self) -> int:
        return int(self._read("int()").item())

    def __index__(self) -> int:
        return self._read("indexing a list or a plain array (make that one with kt.array)").__index__()

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._read("round()").item(), ndigits)

    def __str__(self) -> str:
        return str(self._array)

    def __format__(self, spec: str) -> str:
        return format(self._array.reshape(()) if spec and self._array.size == 1 else self._array, spec)


def _data_of(other: Any) -> Any:
    if isinstance(other, list | tuple):
        return [_data_of(item) for item in other]
    return other._array if isinstance(other, ArrayMethods) else other
