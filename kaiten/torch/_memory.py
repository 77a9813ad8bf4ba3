"""Where a tensor's numbers lie: strides and storage, changes of shape in place, and memory that processes share."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import nn
from ..core import views
from ..core.access import as_instance, maker, unwrap
from ..core.array import NdArray, asarray, wrap
from ..core.recording import recording
from . import _shapes
from ._dtypes import FROM_NUMPY
from ._sizes import sizes
from ._tables import enter, mirror, offer
from ._tensor import Tensor, _rebuild, box, lacks
from ._writing import check_writable, note_false_view


def _address(data: Any) -> int:
    return data.__array_interface__["data"][0]  # type: ignore[no-any-return]


def _owner(x: NdArray) -> Any:
    """The plain array that holds the memory of `x`, or what lends that."""
    data = unwrap(x)
    while getattr(data, "base", None) is not None and hasattr(data.base, "__array_interface__"):
        data = data.base
    return data


class Storage:
    """All the memory that a tensor is a view of, as a flat run of elements or of bytes."""

    def __init__(self, x: NdArray, dtype: Any) -> None:
        self._x, self._flat = x, _owner(x).ravel("K").view(dtype)

    def data_ptr(self) -> int:
        return _address(self._flat)

    def nbytes(self) -> int:
        return self._flat.nbytes  # type: ignore[no-any-return]

    def tolist(self) -> Any:
        return self._flat.tolist()

    def __len__(self) -> int:
        return len(self._flat)

    size = __len__

    def __getitem__(self, index: int) -> Any:
        return self._flat[index].item()

    def __setitem__(self, index: int, value: Any) -> None:
        views.protect(self._x)
        self._flat[index] = value

    def __repr__(self) -> str:
        kind = f"torch.storage.TypedStorage(dtype={FROM_NUMPY[self._flat.dtype]}, device=cpu)"
        return "".join(f" {item}\n" for item in self.tolist()) + f"[{kind} of size {len(self)}]"


_bases: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()  # by the id of each one's memory


def _stands_for(x: NdArray, y: NdArray) -> bool:
    return unwrap(x) is unwrap(y) and maker(x) is maker(y)


def _base(self: Tensor) -> Tensor | None:
    """The same Tensor each time, since graphs are drawn by identity."""
    if (base := views.base_of(self._x)) is None:
        return None
    if (known := _bases.get(key := id(unwrap(base)))) is None or not _stands_for(known._x, base):
        known = _bases[key] = box(base)
    return known


@offer(function=False)
def _stride(input: NdArray, dim: int | None = None) -> Any:
    steps = [step // input.itemsize for step in unwrap(input).strides]
    if unwrap(input).flags.c_contiguous:  # NumPy may give any stride to a dimension of size 1
        steps = [math.prod(max(n, 1) for n in input.shape[k + 1 :]) for k in range(input.ndim)]
    return tuple(steps) if dim is None else steps[dim]


@offer(function=False)
def _storage_offset(input: NdArray) -> int:
    return (_address(unwrap(input)) - _address(_owner(input))) // input.itemsize


@offer()
def _as_strided(input: NdArray, size: Any, stride: Any, storage_offset: int | None = None) -> NdArray:
    """A copy, since kaiten can follow writes only through views of its own making."""
    size, stride, start = sizes(size), sizes(stride), _storage_offset(input)
    if len(size) != len(stride) or min(stride, default=0) < 0:
        raise RuntimeError(f"as_strided: the size {size} needs as many strides, none negative; got {stride}")
    places = np.full(size, start if storage_offset is None else storage_offset)
    places += sum(grid * step for grid, step in zip(np.indices(size, sparse=True), stride))
    flat = input.transpose(np.argsort(unwrap(input).strides, stable=True)[::-1].tolist())
    if unwrap(flat).flags.c_contiguous and ((start <= places) & (places < start + input.size)).all():
        y = _shapes.reshaped(flat.ravel()[places.ravel() - start], size)
    elif views.must_record(input):
        lacks("as_strided beyond the elements of a tensor that requires grad")
    elif places.max(initial=0) >= len(storage := Storage(input, input.data.dtype)):
        raise RuntimeError(f"as_strided: the size {size} with strides {stride} runs past {len(storage)} elements")
    else:
        y = wrap(np.array(storage._flat[places]))
    note_false_view(y, input)
    return y


def _resized(input: NdArray, *given: Any, size: Any = None, memory_format: Any = None) -> Any:
    shape, flat = sizes(*given) if size is None else sizes(size), _shapes._ravel(input)
    if shape == input.shape:
        return input
    if input.requires_grad:
        raise RuntimeError("resize_: a tensor that requires grad cannot be resized")
    if min(shape, default=0) < 0:
        raise RuntimeError(f"resize_: a size must not be negative, got {shape}")
    if not unwrap(input).flags.c_contiguous:
        lacks("resize_ of a tensor that is not contiguous")
    if (count := math.prod(shape)) > flat.size:
        flat = np.concatenate([flat, np.zeros(count - flat.size, flat.dtype)])  # type: ignore[assignment]
    return _shapes.reshaped(flat[:count], shape)


def _set(input: NdArray, source: NdArray | None = None) -> NdArray:
    return asarray(np.zeros(0, input.dtype)) if source is None else source.detach()


def _rebinding(name: str, function: Callable[..., Any]) -> None:
    """Offer the method that makes a tensor another view of its own memory."""
    mirrored = mirror(function, name)

    def rebind(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        check_writable(self, name)
        with recording():
            new = mirrored(self, *args, **kwargs)._x
        if isinstance(self._x, nn.Parameter) or ((call := maker(self._x)) is not None and not call.parents):
            views.share_data(self._x, new)  # optimizers hold the NdArray itself
        else:
            self._x = new
        return self

    enter(rebind, name, function=name in ("resize_as_", "as_strided_"))


for _name in "squeeze", "unsqueeze", "t", "transpose", "swapaxes":
    _rebinding(f"{_name}_", getattr(_shapes, f"_{_name}"))
_rebinding("swapdims_", _shapes._transpose)
_rebinding("as_strided_", _as_strided)
_rebinding("resize_", _resized)
_rebinding("resize_as_", lambda input, the_template: _resized(input, the_template.shape))
_rebinding("set_", _set)


def is_shared(self: Tensor) -> bool:
    return hasattr(unwrap(self._x).base, "_wrapper")  # as the arrays of multiprocessing.sharedctypes have


def share_memory_(self: Tensor) -> Tensor:
    from multiprocessing import reduction, sharedctypes

    if not is_shared(self) and (x := self._x).size:
        shared = np.ndarray(x.shape, x.dtype, sharedctypes.RawArray("b", x.nbytes))
        shared[...] = x.data
        self.data = box(wrap(shared))  # type: ignore[attr-defined]
        reduction.ForkingPickler.register(type(self), _for_a_child)
    return self


def _for_a_child(tensor: Tensor) -> Any:
    """A process that is being started gets the same memory. One that reads a queue gets a copy."""
    from multiprocessing.context import get_spawning_popen

    if not is_shared(tensor) or get_spawning_popen() is None:
        return tensor.__reduce__()
    x = tensor._x
    layout = x.shape, x.dtype, unwrap(x).base
    return _inherited, (type(tensor), type(x), layout, x.requires_grad), vars(tensor) or None


def _inherited(cls: type[Tensor], inner: type[NdArray], layout: Any, requires_grad: bool) -> Tensor:
    x = as_instance(wrap(np.ndarray(*layout)), inner)
    x.requires_grad = requires_grad
    return _rebuild(cls, x)


for _name, _method in dict(
    data_ptr=lambda self: _address(unwrap(self._x)),
    storage=lambda self: Storage(self._x, self._x.dtype),
    untyped_storage=lambda self: Storage(self._x, np.uint8),
    as_subclass=lambda self, cls: _rebuild(cls, self._x[...]),
    resize=lambda self, *size: self.reshape(*size),
    _base=property(_base),
    _is_view=lambda self: views.base_of(self._x) is not None,
    is_shared=is_shared,
    share_memory_=share_memory_,
).items():
    enter(_method, _name, function=False)
enter(lambda obj: isinstance(obj, Storage), "is_storage", method=False)
