"""The members of `NdArray` that spell an op or a NumPy function, or only ask something of the data."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import add, divide, floor_divide, multiply, power, remainder, square, subtract  # `np.add` is slow to find
from numpy.typing import DTypeLike

from ..support.types import ArrayLike, Axes, Plain, Shape
from .interpreter import BRANCH, mode
from .table import METHODS, UFUNCS

if TYPE_CHECKING:
    from .array import NdArray
    from .tape import Call

__all__: list[str] = []

# NumPy's annotations do not know that its functions return an NdArray when they are given one.
# mypy: disable-error-code="no-any-return, return-value, call-overload"


class ArrayMethods:
    __slots__ = ("__weakref__",)

    _array: Plain
    _grad: Plain | None
    _call: Call | None
    _name: str | None

    @property
    def data(self: Any) -> Plain:
        """The numbers, as a plain array. What is done with it is not recorded."""
        return self._read(".data")

    @data.setter
    def data(self, value: ArrayLike) -> None:
        METHODS["set data"](self, value)

    @property
    def grad(self: Any) -> Plain | None:
        """The sum of the gradients that backward passes have brought here, as a plain array, or None."""
        mode.get().read(self, ".grad")
        return self._grad

    @grad.setter
    def grad(self: Any, value: ArrayLike) -> None:
        mode.get().effect(".grad is assigned")
        if value is not None and value is not self._grad:
            value = np.asarray(_data_of(value)).astype(self.dtype, casting="same_kind")
            if value.shape != self.shape:
                raise ValueError(f"grad: the array has shape {self.shape}, but the gradient has shape {value.shape}")
        self._grad = value

    def _added_to_grad(self, grad: Plain, so_far: Plain | None) -> Plain:
        if grad.shape != self._array.shape:
            raise RuntimeError(
                f"backward: an array of shape {grad.shape} was given data of shape {self.shape} after its use"
            )
        if so_far is not None:
            grad += so_far
        return grad if grad.dtype is self._array.dtype else grad.astype(self.dtype)

    @property
    def name(self) -> str | None:
        """What `repr`, `kt.draw` and `kt.explain` call this array. The tape remembers it after the array is gone."""
        return self._name

    @name.setter
    def name(self: Any, value: str | None) -> None:
        self._name = value
        if self._call is not None:
            self._call.label = value

    def _check_recorded_write(self) -> None:
        """A subclass may refuse in-place writes that would be recorded."""

    @property
    def shape(self) -> Shape:
        return self._array.shape

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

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
    def flat(self) -> Any:
        return METHODS["flat"](self)

    @flat.setter
    def flat(self, value: ArrayLike) -> None:
        self.flat[:] = value

    @property
    def device(self) -> Any:
        return self._array.device

    def to_device(self, device: Any, /, *, stream: Any = None) -> NdArray:
        if device != self._array.device or stream is not None:
            raise ValueError(f"to_device: kaiten has only the device 'cpu', and no streams; got {device!r}")
        return self

    @property
    def T(self: Any) -> NdArray:
        return np.transpose(self)

    @property
    def mT(self: Any) -> NdArray:
        return np.matrix_transpose(self)

    @property
    def real(self: Any) -> NdArray:
        return np.real(self)

    @property
    def imag(self: Any) -> NdArray:
        return np.imag(self)

    def reshape(self: Any, *shape: Any, order: str = "C") -> NdArray:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self: Any, *axes: Any) -> NdArray:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self: Any, axis1: int, axis2: int) -> NdArray:
        return np.swapaxes(self, axis1, axis2)

    def squeeze(self: Any, axis: Axes = None) -> NdArray:
        return np.squeeze(self, axis)

    def ravel(self: Any, order: str = "C") -> NdArray:
        return np.ravel(self, order)

    def flatten(self: Any, order: str = "C") -> NdArray:
        return self.ravel(order).copy()

    def conj(self: Any) -> NdArray:
        return np.conjugate(self) if self._array.dtype.kind == "c" else self

    conjugate = conj

    def clip(self: Any, min: ArrayLike = None, max: ArrayLike = None, **kwargs: Any) -> NdArray:
        return np.clip(self, min, max, **kwargs)

    def sum(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.sum(self, *args, **kwargs)

    def mean(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.mean(self, *args, **kwargs)

    def prod(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.prod(self, *args, **kwargs)

    def max(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.max(self, *args, **kwargs)

    def min(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.min(self, *args, **kwargs)

    def var(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.var(self, *args, **kwargs)

    def std(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.std(self, *args, **kwargs)

    def cumsum(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.cumsum(self, *args, **kwargs)

    def cumprod(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.cumprod(self, *args, **kwargs)

    def dot(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.dot(self, *args, **kwargs)

    def round(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.round(self, *args, **kwargs)

    def repeat(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.repeat(self, *args, **kwargs)

    def take(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.take(self, *args, **kwargs)

    def trace(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.trace(self, *args, **kwargs)

    def diagonal(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.diagonal(self, *args, **kwargs)

    def choose(self: Any, *args: Any, **kwargs: Any) -> NdArray:
        return np.choose(self, *args, **kwargs)

    def compress(self: Any, condition: ArrayLike, *args: Any, **kwargs: Any) -> NdArray:
        return np.compress(condition, self, *args, **kwargs)

    def put(self: Any, indices: ArrayLike, values: ArrayLike, mode: Any = "raise") -> None:
        np.put(self, indices, values, mode)

    def partition(self: Any, *args: Any, **kwargs: Any) -> None:
        self[...] = np.partition(self, *args, **kwargs)

    def fill(self: Any, value: ArrayLike) -> None:
        self[...] = value

    def sort(self: Any, axis: int = -1, **kwargs: Any) -> None:
        self[...] = np.sort(self, axis, **kwargs)

    def detach(self) -> NdArray:
        """The same numbers, in the same memory, off the tape."""
        return METHODS["detach"](self)

    def copy(self, order: Any = "C") -> NdArray:
        return METHODS["copy"](self, None, order)

    def astype(self: Any, dtype: DTypeLike, order: Any = "K", casting: Any = "unsafe", *, copy: bool = True) -> NdArray:
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"cannot cast {self.dtype} to {np.dtype(dtype)} under the rule {casting!r}")
        return METHODS["copy"](self, dtype, order) if copy or self.dtype != dtype or order != "K" else self

    def __getitem__(self, key: Any) -> NdArray:
        return METHODS["getitem"](self, key)

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        METHODS["setitem"](self, key, value)

    def __iter__(self) -> Iterator[NdArray]:
        return map(self.__getitem__, range(len(self)))

    def __add__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[add](self, other)

    def __radd__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[add](other, self)

    def __sub__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[subtract](self, other)

    def __rsub__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[subtract](other, self)

    def __mul__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[square](self) if other is self and self._call else UFUNCS[multiply](self, other)

    def __rmul__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[multiply](other, self)

    def __truediv__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[divide](self, other)

    def __rtruediv__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[divide](other, self)

    def __floordiv__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[floor_divide](self, other)

    def __rfloordiv__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[floor_divide](other, self)

    def __mod__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[remainder](self, other)

    def __rmod__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[remainder](other, self)

    def __pow__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[power](self, other)

    def __rpow__(self, other: ArrayLike) -> NdArray:
        return UFUNCS[power](other, self)

    def __divmod__(self, other: ArrayLike) -> tuple[NdArray, NdArray]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike) -> tuple[NdArray, NdArray]:
        return other // self, other % self

    def __matmul__(self, other: ArrayLike) -> NdArray:
        return METHODS["matmul"](self, other)

    def __rmatmul__(self, other: ArrayLike) -> NdArray:
        return METHODS["matmul"](other, self)

    def __neg__(self) -> NdArray:
        return UFUNCS[np.negative](self)

    def __pos__(self) -> NdArray:
        return UFUNCS[np.positive](self)

    def __abs__(self) -> NdArray:
        return UFUNCS[np.absolute](self)

    def __iadd__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.add, self, other)

    def __isub__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.subtract, self, other)

    def __imul__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.multiply, self, other)

    def __itruediv__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.divide, self, other)

    def __ifloordiv__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.floor_divide, self, other)

    def __imod__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.remainder, self, other)

    def __ipow__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.power, self, other)

    def __imatmul__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.matmul, self, other)

    def __iand__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.bitwise_and, self, other)

    def __ior__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.bitwise_or, self, other)

    def __ixor__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.bitwise_xor, self, other)

    def __ilshift__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.left_shift, self, other)

    def __irshift__(self, other: ArrayLike) -> NdArray:
        return METHODS["in place"](np.right_shift, self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if not kwargs and method == "__call__" and (op := UFUNCS.get(ufunc)) is not None:
            return op(*inputs)
        return METHODS["ufunc"](ufunc, method, inputs, kwargs)

    def __array_function__(self, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return METHODS["function"](func, types, args, kwargs)

    @property
    def __pandas_priority__(self) -> int:
        return METHODS["pandas priority"](self)

    # What follows has no gradient. In ordinary code it returns plain values, but an interpreter may keep NdArrays.

    def argmax(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _ask(np.argmax, np.argmax, self, *args, **kwargs)

    def argmin(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _ask(np.argmin, np.argmin, self, *args, **kwargs)

    def argsort(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _ask(np.argsort, np.argsort, self, *args, **kwargs)

    def argpartition(self: Any, *args: Any, **kwargs: Any) -> Any:
        return np.argpartition(self, *args, **kwargs)

    def searchsorted(self: Any, *args: Any, **kwargs: Any) -> Any:
        return np.searchsorted(self, *args, **kwargs)

    def all(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _ask(np.all, np.all, self, *args, **kwargs)

    def any(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _ask(np.any, np.any, self, *args, **kwargs)

    def nonzero(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _ask(np.nonzero, np.nonzero, self, *args, **kwargs)

    def __lt__(self, other: ArrayLike) -> Any:
        return _ask(np.less, operator.lt, self, other)

    def __le__(self, other: ArrayLike) -> Any:
        return _ask(np.less_equal, operator.le, self, other)

    def __gt__(self, other: ArrayLike) -> Any:
        return _ask(np.greater, operator.gt, self, other)

    def __ge__(self, other: ArrayLike) -> Any:
        return _ask(np.greater_equal, operator.ge, self, other)

    def __eq__(self, other: object) -> Any:
        return _ask(np.equal, operator.eq, self, other)

    def __ne__(self, other: object) -> Any:
        return _ask(np.not_equal, operator.ne, self, other)

    def __and__(self, other: ArrayLike) -> Any:
        return _ask(np.bitwise_and, operator.and_, self, other)

    def __or__(self, other: ArrayLike) -> Any:
        return _ask(np.bitwise_or, operator.or_, self, other)

    def __xor__(self, other: ArrayLike) -> Any:
        return _ask(np.bitwise_xor, operator.xor, self, other)

    def __lshift__(self, other: ArrayLike) -> Any:
        return _ask(np.left_shift, operator.lshift, self, other)

    def __rlshift__(self, other: ArrayLike) -> Any:
        return _ask(np.left_shift, operator.lshift, other, self)

    def __rshift__(self, other: ArrayLike) -> Any:
        return _ask(np.right_shift, operator.rshift, self, other)

    def __rrshift__(self, other: ArrayLike) -> Any:
        return _ask(np.right_shift, operator.rshift, other, self)

    def __invert__(self) -> Any:
        return _ask(np.invert, operator.invert, self)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __hash__ = object.__hash__  # by identity, so that parameters can be kept in sets and dicts

    def __contains__(self, value: ArrayLike) -> bool:
        return bool(np.any(self == value))

    def _read(self: Any, how: str) -> Plain:
        mode.get().read(self, how)
        return self._array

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
        return bool(self._read(BRANCH))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Plain:
        return np.array(METHODS["to plain"](self), dtype, copy=copy)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return METHODS["namespace"](api_version)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        METHODS["check conversion"](self, "exporting by DLPack")
        return self._array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __float__(self) -> float:
        METHODS["check conversion"](self, "converting to a float")
        return float(self._array.item())

    def __complex__(self) -> complex:
        METHODS["check conversion"](self, "converting to a complex")
        return complex(self._array.item())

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

    def __repr__(self) -> str:
        name = type(self).__name__
        body = repr(self._array).removeprefix("array(").removesuffix(")").replace("\n ", "\n" + " " * (len(name) - 4))
        return f"{name}({', '.join([body, *self._notes()])})"

    def _repr_html_(self) -> str:
        return METHODS["html"](self, self._notes())

    def _notes(self: Any) -> list[str]:
        notes = [] if self._name is None else [f"name={self._name!r}"]
        if self.requires_grad:
            notes.append(f"op={self._call.function.name}" if self._call.parents else "requires_grad=True")
        return notes

    def __copy__(self) -> NdArray:
        return self.copy("K")

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> NdArray:
        """A copy of a result that can still be differentiated stays on the tape. Any other starts a tape of its own."""
        if self.requires_grad and self._call.parents and self._call.saved is not None:
            return self.copy("K")
        grad = None if self._grad is None else self._grad.copy()
        return METHODS["restore"](type(self), self.data.copy("K"), self.requires_grad, grad, self.name)

    def __reduce__(self: Any) -> Any:
        return METHODS["restore"], (type(self), self.data, self.requires_grad, self._grad, self.name)


def _ask(function: Any, answer: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy's `function`, which has no gradient, as an interpreter sees it. `answer` computes it from plain data."""
    return mode.get().call(function, lambda *args, **kwargs: answer(*map(_data_of, args), **kwargs), args, kwargs)


def _data_of(other: Any) -> Any:
    if isinstance(other, list | tuple):
        return (list if isinstance(other, list) else tuple)(map(_data_of, other))
    return other._read(".data") if isinstance(other, ArrayMethods) else other
