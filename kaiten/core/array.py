"""`NdArray`: a NumPy array that remembers the call that made it."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray  # `np.ndarray` is a slow look-up, and this is the hot path
from numpy.typing import DTypeLike

from .. import markup
from ..interrupts import finish
from .habits import advising
from .methods import ArrayMethods
from .tracing import note_obstacle, note_reading, traceable, tracer
from .types import ArrayLike, Plain, Shape

if TYPE_CHECKING:
    from .call import Call
    from .saved import Saved


class NdArray(ArrayMethods):
    """An array whose operations are recorded on the tape. Make one with `kt.array`.

    >>> x = kt.array([1.0, 2.0], requires_grad=True)
    >>> (x * np.sin(x)).sum().backward()
    >>> x.grad.round(3)
    array([1.382, 0.077])
    """

    __slots__ = ("__weakref__", "_array", "_borrowed", "_call", "_grad", "_leaf", "_name", "_saved", "_scalar", "_view")

    _array: Plain  # not `_data`, which np.ma would take for its own, and read behind the tape's back
    _grad: Plain | None
    _call: Call | None  # what made this value; None if it is not tracked
    _leaf: Call | None  # where the tape starts, if the user asked to track this array
    _saved: weakref.ref[Saved] | None  # this value, as calls have saved it
    _view: views.View | None  # set once the memory is shared or written to
    _borrowed: bool  # true if the memory belongs to a plain array of the user's
    _scalar: bool  # true where NumPy would have given a scalar and not a 0-d array
    _name: str | None

    def __init__(self, data: ArrayLike, dtype: DTypeLike | None = None, requires_grad: bool = False) -> None:
        source, active = asarray(data, dtype), tracer.get()
        if source is data or source._borrowed or source._view is not None or active is not None:
            source = source.copy("K")
        wrap(source._array, self)
        if active is not None:
            active.take_over(self, source)
        if source._call is not None:
            function.link(self, source._call)
        elif requires_grad:
            self.requires_grad = True

    @property
    def data(self) -> Plain:
        """The numbers, as a plain array. What is done with it is not recorded."""
        return plain(self)  # type: ignore[no-any-return]

    @data.setter
    def data(self, value: ArrayLike) -> None:
        note_obstacle(".data is assigned")
        if value is self._array:  # the second half of `x.data -= step`: the old numbers are already gone
            for saved in views.saved_values(self):
                saved.mark_lost()
            return
        data = asarray(value)._array.copy("K")  # so that a later write to either array cannot change the other
        tracked = self.requires_grad
        if tracked:
            _check_trackable(data.dtype)
        finish(self._replace_data, data, tracked)

    def _replace_data(self, data: Plain, tracked: bool) -> None:
        if (data.shape, data.dtype) != (self.shape, self.dtype):
            self._grad = self._leaf = None
        if self._call is not None and self._call.parents:
            self._call.holder = None
        # These numbers did not come from the old call, so a tracked array starts the tape afresh.
        self._array, self._call, self._saved, self._view, self._borrowed = data, None, None, None, False
        self.requires_grad = tracked

    @property
    def grad(self) -> Plain | None:
        """The sum of the gradients that backward passes have brought here, as a plain array, or None."""
        note_reading(self, ".grad")
        return self._grad

    @grad.setter
    def grad(self, value: ArrayLike) -> None:
        note_obstacle(".grad is assigned")
        if value is not None and value is not self._grad:
            value = np.asarray(plain(value)).astype(self.dtype, casting="same_kind")
            if value.shape != self.shape:
                raise ValueError(f"grad: the array has shape {self.shape}, but the gradient has shape {value.shape}")
        self._grad = value

    @property
    def requires_grad(self) -> bool:
        """Whether this array is tracked. Set it to start or stop tracking."""
        if self._view is not None:
            self._view.refresh(self)
        return self._call is not None

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if bool(value) == self.requires_grad:
            return
        note_obstacle("a gradient is taken, or requires_grad is set")
        if value:
            _check_trackable(self.dtype)
        finish(self._track, value)

    def _track(self, value: bool) -> None:
        if value:
            self._leaf = self._leaf or function.LEAF.start(self)
            self._scalar = False
        views.relink(self, self._leaf if value else None)

    @property
    def name(self) -> str | None:
        """What `repr`, `kt.draw` and `kt.explain` call this array. The tape remembers it after the array is gone."""
        return self._name

    @name.setter
    def name(self, value: str | None) -> None:
        self._name = value
        if self._call is not None:
            self._call.label = value

    @advising
    def backward(self, grad: ArrayLike = None, retain_graph: bool = False) -> None:
        """Add the gradient of this array to the `.grad` of the tracked arrays that it was computed from.

        `grad` is the gradient arriving here, and may be left out for a single real number. Saved arrays are released on
        the way, unless `retain_graph` is true.
        """
        backward.backward(self, grad, retain_graph)

    @traceable
    def detach(self) -> NdArray:
        """The same numbers, in the same memory, off the tape."""
        y = wrap(self._array)
        y._scalar = self._scalar
        views.share(y, self, None)
        return y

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

    def copy(self, order: Any = "C") -> NdArray:
        return self._copied(shapes.Copy(order=order))

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> NdArray:
        return self._copied(shapes.Copy(dtype)) if copy or self.dtype != dtype else self

    def _copied(self, copy: shapes.Copy) -> NdArray:
        y = copy(self)
        y._scalar = self._scalar
        return y

    def __getitem__(self, key: Any) -> NdArray:
        if (active := tracer.get()) is not None:
            return active.index(self, key)  # type: ignore[no-any-return]
        return indexing.GetItem(indexing.Index(key))(self)

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        value = asarray(value) if isinstance(value, list | tuple) else value
        if (active := tracer.get()) is not None:
            active.assign(self, key, value)
        else:
            views.write(self, indexing.SetItem(indexing.Index(key)), value)

    def __iter__(self) -> Iterator[NdArray]:
        return map(self.__getitem__, range(len(self)))

    def __add__(self, other: ArrayLike) -> NdArray:
        return arithmetic.add(self, other)

    def __radd__(self, other: ArrayLike) -> NdArray:
        return arithmetic.add(other, self)

    def __sub__(self, other: ArrayLike) -> NdArray:
        return arithmetic.subtract(self, other)

    def __rsub__(self, other: ArrayLike) -> NdArray:
        return arithmetic.subtract(other, self)

    def __mul__(self, other: ArrayLike) -> NdArray:
        return arithmetic.square(self) if other is self and self._call else arithmetic.multiply(self, other)

    def __rmul__(self, other: ArrayLike) -> NdArray:
        return arithmetic.multiply(other, self)

    def __truediv__(self, other: ArrayLike) -> NdArray:
        return arithmetic.divide(self, other)

    def __rtruediv__(self, other: ArrayLike) -> NdArray:
        return arithmetic.divide(other, self)

    def __floordiv__(self, other: ArrayLike) -> NdArray:
        return arithmetic.floor_divide(self, other)

    def __rfloordiv__(self, other: ArrayLike) -> NdArray:
        return arithmetic.floor_divide(other, self)

    def __mod__(self, other: ArrayLike) -> NdArray:
        return arithmetic.remainder(self, other)

    def __rmod__(self, other: ArrayLike) -> NdArray:
        return arithmetic.remainder(other, self)

    def __divmod__(self, other: ArrayLike) -> tuple[NdArray, NdArray]:
        return self // other, self % other

    def __pow__(self, other: ArrayLike) -> NdArray:
        return arithmetic.power(self, other)

    def __rpow__(self, other: ArrayLike) -> NdArray:
        return arithmetic.power(other, self)

    def __matmul__(self, other: ArrayLike) -> NdArray:
        return matmul.matmul(self, other) if isinstance(other, NdArray) else _product(self, other)

    def __rmatmul__(self, other: ArrayLike) -> NdArray:
        return _product(other, self)

    def __neg__(self) -> NdArray:
        return arithmetic.negative(self)

    def __pos__(self) -> NdArray:
        return arithmetic.positive(self)

    def __abs__(self) -> NdArray:
        return arithmetic.absolute(self)

    def _in_place(self, ufunc: np.ufunc, other: ArrayLike) -> Any:
        return dispatch.in_place(ufunc, self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if not kwargs and method == "__call__" and (rule := arithmetic.UFUNCS.get(ufunc)) is not None:
            return rule(*inputs)
        if (result := dispatch.left_to_another(ufunc, method, inputs, kwargs)) is not None:
            return result
        if (active := tracer.get()) is not None:
            function = ufunc if method == "__call__" else getattr(ufunc, method)
            return active.call(function, inputs, kwargs, lambda: dispatch.apply_ufunc(ufunc, method, inputs, kwargs))
        return dispatch.apply_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if len(types) > 1 and func not in dispatch.CONSTANT and foreign.takes_function(types):
            return NotImplemented
        if (active := tracer.get()) is not None:
            return active.call(func, args, kwargs, lambda: dispatch.apply_function(func, args, dict(kwargs)))
        return dispatch.apply_function(func, args, dict(kwargs))

    @property
    def __pandas_priority__(self) -> int:
        """Above a DataFrame's, so that pandas leaves `series * x` to us, where it could only refuse."""
        return 5000 if conversion.is_live(self) and not foreign.is_pandas_writing() else 0

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Plain:
        conversion.check_conversion(self, "converting to a plain array")
        return np.array(self._array, dtype, copy=copy)

    def __float__(self) -> float:
        conversion.check_conversion(self, "converting to a float")
        return float(self._array.item())

    def __complex__(self) -> complex:
        conversion.check_conversion(self, "converting to a complex")
        return complex(self._array.item())

    def __copy__(self) -> NdArray:
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, Any]) -> NdArray:
        """A copy of a result that can still be differentiated stays on the tape. Any other starts a tape of its own."""
        if self.requires_grad and self._call is not None and self._call.parents and self._call.saved is not None:
            return self.copy("K")
        grad = None if self._grad is None else self._grad.copy()
        return _restore(type(self), self._array.copy("K"), self.requires_grad, grad, self.name)

    def __reduce__(self) -> Any:
        return _restore, (type(self), self._array, self.requires_grad, self._grad, self.name)

    def __repr__(self) -> str:
        name = type(self).__name__
        body = repr(self._array).removeprefix("array(").removesuffix(")").replace("\n ", "\n" + " " * (len(name) - 4))
        return f"{name}({', '.join([body, *self._notes()])})"

    def _repr_html_(self) -> str:
        title = ", ".join([f"{type(self).__name__} {self.shape}", str(self.dtype), *self._notes()])
        grad = "" if self._grad is None else markup.array_view("grad", self._grad)
        return f'<div style="overflow-x:auto">{markup.array_view(title, self._array)}{grad}</div>'

    def _notes(self) -> list[str]:
        notes = [] if self._name is None else [f"name={self._name!r}"]
        if self.requires_grad and self._call is not None:
            notes.append(f"op={self._call.function.name}" if self._call.parents else "requires_grad=True")
        return notes


def _product(a: ArrayLike, b: ArrayLike) -> NdArray:
    result = foreign.ufunc_result(np.matmul, (a, b))
    return matmul.matmul(a, b) if result is None else result


_blank = object.__new__


def wrap(data: Any, x: NdArray | None = None) -> NdArray:
    """An untracked NdArray that takes over `data`, which nothing else may hold."""
    if x is None:
        x = _blank(NdArray)
    x._scalar = scalar = type(data) is not ndarray
    x._array = np.asarray(data) if scalar else data
    x._grad = x._call = x._leaf = x._saved = x._view = x._name = None
    x._borrowed = False
    return x


def plain(x: Any) -> Any:
    """The data of an NdArray, and anything else as it is. In a rule, this says that `x` counts as a constant."""
    if not isinstance(x, NdArray):
        return x
    if (active := tracer.get()) is not None:
        active.read(x, ".data")
    return x._array


def array(data: ArrayLike, dtype: DTypeLike | None = None, requires_grad: bool = False) -> NdArray:
    """A new NdArray that holds a copy of `data`, with NumPy's dtype rules. Tracked arrays in `data` stay on the tape.

    >>> a = kt.array(2.0, requires_grad=True)
    >>> kt.array([[a, 1], [0, a * a]]).sum().backward()
    >>> a.grad
    array(5.)
    """
    return NdArray(data, dtype, requires_grad)


def asarray(data: ArrayLike, dtype: DTypeLike | None = None) -> NdArray:
    """Like `array`, but without a copy where `data` is already an array of the right dtype."""
    if isinstance(data, list | tuple) and _holds_ndarray(data):
        if isinstance(data, tuple):
            conversion.check_stacking(data)
        data = shapes.Stack()(*data)
    if isinstance(data, NdArray):
        return data if dtype is None else data.astype(dtype, copy=False)
    if type(data) is not ndarray and hasattr(data, "_mask") and isinstance(data, np.ndarray):
        raise TypeError(
            "a masked array would lose its mask in an NdArray; use its .filled(), and np.where for the mask"
        )
    try:
        values = np.asarray(data, dtype)
    except TypeError:
        if (inner := foreign.held(data)) is data:
            raise
        return asarray(inner, dtype)
    if values.dtype.kind not in "biufc":
        advice = "; use its .toarray()" * hasattr(data, "toarray")
        raise TypeError(
            f"an NdArray holds numbers, but this {type(data).__name__} would have dtype {values.dtype}{advice}"
        )
    if not values.dtype.isnative:
        return wrap(values.astype(values.dtype.newbyteorder("=")))
    x = wrap(values)
    x._scalar = isinstance(data, int | float | complex | np.generic)
    x._borrowed = not (x._scalar or isinstance(data, list | tuple))
    return x


def _holds_ndarray(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, NdArray) for kind in kinds):
        return True
    nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return nested and any(isinstance(item, list | tuple) and _holds_ndarray(item) for item in items)


def _check_trackable(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "fc":
        raise TypeError(f"an array of {dtype} cannot have a gradient; make it with dtype=float")


def _restore(cls: type[NdArray], data: Plain, requires_grad: bool, grad: Plain | None, name: str | None) -> NdArray:
    x = wrap(data, object.__new__(cls))
    x.requires_grad, x._grad, x.name = requires_grad, grad, name
    return x


# These import NdArray in turn, so they come last.
from . import arithmetic, backward, conversion, dispatch, foreign, function, indexing, matmul, shapes, views  # noqa: E402
