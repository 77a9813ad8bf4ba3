"""Functions that make tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.array import NdArray, asarray
from ._devices import check_device, check_layout
from ._dtypes import default_float, dtype_of
from ._nested import from_data
from ._sizes import sizes
from ._tables import F, enter, mirror
from ._tensor import Tensor, box, fresh, sized_or_filled, unbox


def factory(function: F, name: str | None = None) -> F:
    """Offer a function that makes a tensor, with the options that all such take. One named `new_...` is a method."""
    mirrored = mirror(function, name)

    @functools.wraps(mirrored)
    def make(
        *args: Any,
        device: Any = None,
        requires_grad: bool = False,
        layout: Any = None,
        pin_memory: bool = False,
        memory_format: Any = None,
        **kwargs: Any,
    ) -> Any:
        check_device(device)
        check_layout(layout)
        if kwargs.get("out") is not None and kwargs.get("dtype") is None:
            kwargs["dtype"] = kwargs["out"].dtype
        made = mirrored(*args, **kwargs)
        return made.requires_grad_() if requires_grad else made

    is_method = make.__name__.startswith("new_")
    enter(make, make.__name__, function=not is_method, method=is_method)
    return function


def tensor(
    data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False, pin_memory: bool = False
) -> Tensor:
    check_device(device)
    made = box(from_data(data, unbox(dtype)))
    return made.requires_grad_() if requires_grad else made  # type: ignore[no-any-return]


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Any:
    if isinstance(data, np.ndarray | NdArray):
        data = box(asarray(data))
    return data.to(device, dtype) if isinstance(data, Tensor) else tensor(data, dtype=dtype, device=device)


def _asarray(
    obj: Any, *, dtype: Any = None, device: Any = None, copy: bool | None = None, requires_grad: bool | None = None
) -> Any:
    made = as_tensor(obj, dtype, device)
    is_shared = made is obj or (isinstance(obj, np.ndarray) and unwrap(made._x) is obj)
    if copy is False and not is_shared:
        raise ValueError("asarray: copy=False, but this object or dtype needs a copy")
    made = made.clone() if copy and is_shared else made
    return made if requires_grad is None else (made if requires_grad else made.detach()).requires_grad_(requires_grad)


def from_numpy(ndarray: Any) -> Any:
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: needs a NumPy array, got {type(ndarray).__name__}")
    return box(asarray(ndarray))


def frombuffer(buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0, requires_grad: bool = False) -> Any:
    return from_numpy(np.frombuffer(buffer, unbox(dtype), count, offset)).requires_grad_(requires_grad)


def from_dlpack(ext_tensor: Any) -> Any:
    return from_numpy(np.from_dlpack(ext_tensor))


def new(self: Tensor, *given: Any, device: Any = None) -> Any:
    check_device(device)
    return box(sized_or_filled(given, self._x.dtype))


def new_tensor(self: Tensor, data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    return tensor(data, dtype=dtype or self.dtype, **options)


for _function in tensor, as_tensor, _asarray, from_numpy, frombuffer, from_dlpack, new, new_tensor:
    _name = _function.__name__.lstrip("_")
    enter(_function, _name, function=not _name.startswith("new"), method=_name.startswith("new"))


def shape_of(given: tuple[Any, ...], size: Any) -> tuple[int, ...]:
    """The shape that a factory is given by position, or as `size=`."""
    if bool(given) == (size is not None):
        raise TypeError("needs a size, either by position or as size=")
    return sizes(*given) if given else sizes(size)


def _blanks(name: str, make: Callable[..., Any]) -> None:
    def blank(*shape: Any, size: Any = None, dtype: Any = None) -> NdArray:
        return fresh(make(shape_of(shape, size), dtype or default_float()))

    def like(input: NdArray, *, dtype: Any = None) -> NdArray:
        return fresh(make(input.shape, dtype or input.dtype))

    def new(input: NdArray, *shape: Any, size: Any = None, dtype: Any = None) -> NdArray:
        return blank(*shape, size=size, dtype=dtype or input.dtype)

    factory(blank, name)
    factory(like, f"{name}_like")
    factory(new, f"new_{name}")


_blanks("zeros", np.zeros)
_blanks("ones", np.ones)
_blanks("empty", np.zeros)  # so that a run never depends on what the memory held


@factory
def _full(size: Any, fill_value: Any, *, dtype: Any = None) -> NdArray:
    if not isinstance(fill_value, NdArray):
        return fresh(np.full(sizes(size), fill_value, dtype or dtype_of(fill_value)))
    x = fresh(np.zeros(sizes(size), dtype or dtype_of(fill_value.dtype.type(0).item())))
    x[...] = fill_value.detach().reshape(())
    return x


@factory
def _full_like(input: NdArray, fill_value: Any, *, dtype: Any = None) -> NdArray:
    return _full(input.shape, fill_value, dtype=dtype or input.dtype)


@factory
def _new_full(input: NdArray, size: Any, fill_value: Any, *, dtype: Any = None) -> NdArray:
    return _full(size, fill_value, dtype=dtype or input.dtype)


@factory
def _scalar_tensor(s: Any, *, dtype: Any = None) -> NdArray:
    return _full((), s, dtype=dtype or default_float())


def _numbers(*given: Any) -> list[Any]:
    return [x.item() if isinstance(x, NdArray) else x for x in given]


@factory
def _arange(start: Any = None, end: Any = None, step: Any = 1, *, dtype: Any = None) -> NdArray:
    start, end, step = bounds = _numbers(0, start, step) if end is None else _numbers(start or 0, end, step)
    if np.dtype(dtype) == np.int64:
        start, end, step = bounds = [*map(int, bounds)]
    if not step or not math.isfinite(end - start) or (end - start) * step < 0:
        raise RuntimeError(f"arange: steps of {step} do not lead from {start} to {end}")
    if all(isinstance(bound, int) for bound in bounds):
        return fresh(np.arange(start, end, step).astype(dtype or np.int64, copy=False))
    count = math.ceil((end - start) / step)
    if np.dtype(dtype).kind in "iu":
        start, step = int(start), int(step)
    return fresh((start + step * np.arange(count)).astype(dtype or default_float()))


@factory
def _range(start: Any, end: Any, step: Any = 1, *, dtype: Any = None) -> NdArray:
    start, end, step = _numbers(start, end, step)
    return fresh((start + step * np.arange(int((end - start) / step) + 1)).astype(dtype or default_float()))


def _spaced(start: Any, end: Any, steps: int, dtype: Any) -> tuple[Any, Any]:
    start, end, steps = _numbers(start, end, steps)
    if np.dtype(dtype).kind in "iu":
        start, end = int(start), int(end)
    return np.linspace(start, end, steps), dtype or dtype_of(start + end + 0.0)


@factory
def _linspace(start: Any, end: Any, steps: int = 100, *, dtype: Any = None) -> NdArray:
    values, dtype = _spaced(start, end, steps, dtype)
    return fresh(values.astype(dtype))


@factory
def _logspace(start: Any, end: Any, steps: int = 100, base: float = 10.0, *, dtype: Any = None) -> NdArray:
    values, dtype = _spaced(start, end, steps, dtype)
    return fresh((base**values).astype(dtype))


@factory
def _eye(n: int, m: int | None = None, *, dtype: Any = None) -> NdArray:
    return fresh(np.eye(*sizes(n, n if m is None else m), dtype=dtype or default_float()))


@factory
def _tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None) -> NdArray:
    return fresh(np.array(np.tril_indices(row, offset, col), dtype or np.int64))


@factory
def _triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None) -> NdArray:
    return fresh(np.array(np.triu_indices(row, offset, col), dtype or np.int64))


def _window(shape: Callable[..., Any]) -> Callable[..., NdArray]:
    def window(window_length: int, periodic: bool = True, *args: Any, dtype: Any = None, **kwargs: Any) -> NdArray:
        if window_length < 0:
            raise RuntimeError(f"a window's length must not be negative, got {window_length}")
        values = shape(window_length + (periodic and window_length > 1), *args, **kwargs)[:window_length]
        return fresh(values.astype(dtype or default_float()))

    return window


_WINDOWS: dict[str, Any] = dict(
    bartlett=np.bartlett,
    blackman=np.blackman,
    hann=np.hanning,
    hamming=lambda n, alpha=0.54, beta=0.46: alpha + beta * (2 * np.hanning(n) - 1) if n > 1 else np.ones(n),
    kaiser=lambda n, beta=12.0: np.kaiser(n, beta),
)
for _name, _shape in _WINDOWS.items():
    factory(_window(_shape), f"{_name}_window")
