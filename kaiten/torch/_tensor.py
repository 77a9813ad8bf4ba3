"""`Tensor`, a box around one NdArray, and the way of arguments and results into and out of such boxes.

Only what describes a tensor is written in the class. The tables beside this file add its operations.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any, NoReturn, Self

import numpy as np

from ..core.access import as_instance, unwrap
from ..core.array import NdArray, asarray
from ..core.recording import is_grad_enabled
from ..functions.operators.conversion import fillable
from ..support.trees import Box
from ._devices import CPU, check_device
from ._dtypes import FROM_NUMPY, default_float, dtype
from ._nested import from_data

_blank = object.__new__


class Size(tuple[int, ...]):
    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        picked = tuple.__getitem__(self, key)
        return Size(picked) if type(key) is slice else picked

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __radd__(self, other: Any) -> Any:
        return Size(other) + self if type(other) is tuple else NotImplemented

    def __mul__(self, count: Any) -> Size:
        return Size(tuple.__mul__(self, count))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Tensor(Box):
    """An NdArray with PyTorch's meanings. `Tensor(2, 3)` has that shape and `Tensor([2, 3])` those numbers."""

    __module__ = "kaiten.torch"
    __slots__ = ("__dict__", "__weakref__", "_origin")

    _origin: Any  # only for a slice of a detached tensor: that tensor, the key, and what it picked

    __array_priority__ = 1000  # so that NumPy leaves `array * tensor` to the tensor

    device = CPU
    is_cpu = True
    is_cuda = is_meta = is_mps = is_xpu = is_sparse = is_quantized = is_nested = False

    def __init__(self, *given: Any, device: Any = None) -> None:
        check_device(device)
        is_alias = len(given) == 1 and isinstance(given[0], Tensor | NdArray)
        self._x = asarray(unbox(given[0]))[...] if is_alias else sized_or_filled(given, default_float())

    def __init_subclass__(cls) -> None:
        if {"__torch_function__", "__torch_dispatch__"} & vars(cls).keys():
            raise NotImplementedError(f"{cls.__name__}: kaiten.torch does not call __torch_function__ or its like")

    @classmethod
    def _around(cls, x: Any) -> Tensor:
        result = _blank(Tensor)
        result._x = asarray(x) if isinstance(x, np.ndarray | np.generic) else x
        return result

    @property
    def shape(self) -> Size:
        return Size(unwrap(self._x).shape)

    @property
    def dtype(self) -> dtype:
        return FROM_NUMPY[unwrap(self._x).dtype]

    @property
    def ndim(self) -> int:
        return unwrap(self._x).ndim  # type: ignore[no-any-return]

    def size(self, dim: int | None = None) -> Any:
        shape = unwrap(self._x).shape
        if dim is None:
            return Size(shape)
        if not -len(shape) <= dim < len(shape):
            raise IndexError(f"size: dimension {dim} is out of range for a tensor of shape {shape}")
        return shape[dim]

    def dim(self) -> int:
        return self.ndim

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-d tensor")
        return len(self._x)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return (box(self._x[i, ...]) for i in range(len(self._x)))

    def _single(self, how: str) -> NdArray:
        if self._x.size != 1:
            raise RuntimeError(f"{how} needs a tensor with one element, but this has {self._x.size}")
        return self._x  # type: ignore[no-any-return]

    def item(self) -> Any:
        return self._single("item()").item()

    def tolist(self) -> Any:
        return self._x.tolist()

    def __bool__(self) -> bool:
        return bool(self._single("a truth value"))

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self._x.size != 1 or self._x.dtype.kind not in "biu":
            raise TypeError("only an integer tensor with one element can stand for an index")
        return int(self._x.item())

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec) if self.ndim else format(self.item(), spec)

    def numpy(self, *, force: bool = False) -> Any:
        """The numbers, in the same memory."""
        if self._x.requires_grad and is_grad_enabled() and not force:
            raise RuntimeError("numpy() would drop the gradient of this tensor; write tensor.detach().numpy()")
        return self._x.detach().data.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_wrap__(self, result: Any, *_: Any) -> Tensor:
        return self._around(asarray(result))

    __hash__ = object.__hash__

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        result = memo[id(self)] = _blank(type(self))
        result._x = copy.deepcopy(self._x, memo)
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    def __reduce__(self) -> Any:
        """A pickle or a shallow copy is a leaf of its own, with no gradient."""
        leaf = as_instance(self._x.detach(), type(self._x))
        leaf.requires_grad = self._x.requires_grad
        return _rebuild, (type(self), leaf), vars(self) or None

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"kaiten.torch's {type(self).__name__} has no attribute {name!r}", name=name, obj=self)


def _rebuild(cls: type[Tensor], x: NdArray) -> Tensor:
    """Pickles call this by name."""
    result = _blank(cls)
    result._x = x
    return result


def fresh(data: Any) -> NdArray:
    """An NdArray for a new plain array. A recording must make it anew at each replay, since it may be written to."""
    return fillable(np.asarray(data))  # type: ignore[no-any-return]


def sized_or_filled(given: tuple[Any, ...], dtype: np.dtype[Any]) -> NdArray:
    """What the arguments of `Tensor(...)`, `LongTensor(...)` or `x.new(...)` stand for: a shape, or the numbers."""
    if len(given) != 1 or isinstance(given[0], int | np.integer | Size):
        return fresh(np.zeros(given[0] if given and isinstance(given[0], Size) else given or (0,), dtype))
    if isinstance(given[0], Tensor | np.ndarray):
        return asarray(unbox(given[0]), dtype)[...]
    if isinstance(given[0], float):
        raise TypeError(f"a tensor's constructor needs sizes or a sequence, got {given[0]}; use torch.tensor")
    return from_data(given[0], dtype)


def box(result: Any) -> Any:
    """What kaiten returned, as PyTorch would: arrays are Tensors and dtypes are its own, inside containers too."""
    if isinstance(result, NdArray):
        tensor = _blank(Tensor)
        tensor._x = result
        return tensor
    if isinstance(result, _PLAIN):
        return box(asarray(result))
    if isinstance(result, np.dtype):
        return FROM_NUMPY[result]
    return result if isinstance(result, Size) else _inside(box, result)


def unbox(given: Any) -> Any:
    """An argument as kaiten takes it. Arrays become NdArrays, and NumPy's scalars Python's numbers."""
    if isinstance(given, Tensor):
        return given._x
    if (kind := type(given)) in _AS_THEY_ARE:
        return given
    if kind is list or kind is tuple:
        return kind(map(unbox, given))
    if isinstance(given, _PLAIN) and given.dtype.kind in "biufc":
        return asarray(given) if isinstance(given, np.ndarray) else given.item()
    if hasattr(kind, "_for_numpy"):  # a dtype or a generator
        return given._for_numpy()
    return tuple(map(unbox, given)) if isinstance(given, Size) else _inside(unbox, given)


_AS_THEY_ARE = {int, float, bool, str, type(None)}
_PLAIN = np.ndarray, np.generic


def _inside(convert: Any, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(convert, value))
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    return [*map(convert, value)] if isinstance(value, list) else value


def lacks(what: str) -> NoReturn:
    """Refuse an argument, or a use of one, that PyTorch has."""
    raise NotImplementedError(f"kaiten.torch does not have {what}")
