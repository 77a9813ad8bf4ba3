"""Changes of dtype and of device, the default dtype, and `FloatTensor` with its kin."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from ..core.access import unwrap
from . import _dtypes
from ._devices import CPU, LAYOUTS, check_device
from ._dtypes import DTYPES, FROM_NUMPY
from ._tables import enter, mirror, offer
from ._tensor import Tensor, box, sized_or_filled, unbox

_KINDS = dict(Float="float32", Double="float64", Half="float16", BFloat16="bfloat16", Bool="bool", Byte="uint8")
_KINDS |= dict(Char="int8", Short="int16", Int="int32", Long="int64")


class TensorType(type):
    """The class of `FloatTensor` and its kin. Each makes ordinary Tensors, and counts those of its dtype as its own."""

    dtype: _dtypes.dtype
    is_cuda: bool

    def __call__(cls, *given: Any, device: Any = None) -> Any:
        check_device("cuda" if cls.is_cuda else device)
        return box(sized_or_filled(given, unbox(cls.dtype)))

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, Tensor) and x.dtype is cls.dtype and not cls.is_cuda


def tensor_types(module: str) -> dict[str, TensorType]:
    common = dict(is_cuda=module.endswith("cuda"), __module__=module)
    return {f"{k}Tensor": TensorType(f"{k}Tensor", (), dict(common, dtype=DTYPES[v])) for k, v in _KINDS.items()}


TYPES = tensor_types("torch")


def _as_dtype(kind: Any) -> Any:
    """The dtype that a dtype, a tensor type or the name of one stands for."""
    if isinstance(kind, str):
        check_device("cuda" if ".cuda." in kind else None)
        if (name := kind.removeprefix("torch.")) not in TYPES:
            raise ValueError(f"there is no tensor type {kind!r}")
        return TYPES[name].dtype
    if isinstance(kind, TensorType):
        check_device("cuda" if kind.is_cuda else None)
        return kind.dtype
    return get_default_dtype() if kind is Tensor else kind


def to(
    self: Tensor,
    *given: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: Any = None,
) -> Any:
    for each in given:
        if isinstance(each, Tensor | _dtypes.dtype | type):
            dtype = each.dtype if isinstance(each, Tensor) else each
        elif not isinstance(each, bool):
            check_device(each)
    check_device(device)
    copy = copy or [each for each in given if isinstance(each, bool)][1:] == [True]
    if memory_format and "channels_last" in memory_format and self.ndim > 3:  # which copies from any other layout
        copy = copy or not np.moveaxis(unwrap(self._x), 1, -1).flags.c_contiguous
    if (wanted := unbox(dtype or self.dtype)) == self._x.dtype and not copy:
        return self
    return _cast(self, wanted)


@mirror
def _cast(x: Any, dtype: Any) -> Any:
    return (x.real if x.dtype.kind == "c" and np.dtype(dtype).kind not in "bc" else x).astype(dtype)


def _type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is not None:
        return to(self, dtype=_as_dtype(dtype))
    names = {kind.dtype: name for name, kind in TYPES.items()}
    names |= {DTYPES["cfloat"]: "ComplexFloatTensor", DTYPES["cdouble"]: "ComplexDoubleTensor"}
    return f"torch.{names[self.dtype]}"


def _converter(dtype: _dtypes.dtype) -> Any:
    return lambda self, memory_format=None: to(self, dtype=dtype, memory_format=memory_format)


def get_default_dtype() -> _dtypes.dtype:
    return FROM_NUMPY[_dtypes.default_float()]


def set_default_dtype(d: Any) -> None:
    _dtypes.set_default_float(unbox(d))


def finfo(type: Any = None) -> Any:
    dtype = type or get_default_dtype()
    if dtype is DTYPES["bfloat16"]:
        most, eps, tiny, resolution = 2.0**127 * (2 - 2.0**-7), 2.0**-7, 2.0**-126, 0.01
    elif (kind := np.dtype(unbox(dtype))).kind in "fc":
        info, dtype = np.finfo(kind), FROM_NUMPY[np.finfo(kind).dtype]
        most, eps, tiny, resolution = float(info.max), float(info.eps), float(info.tiny), 10.0**-info.precision
    else:
        raise TypeError(f"finfo: needs a floating-point dtype, got {dtype}; use iinfo")
    return _Limits(dtype, resolution=resolution, min=-most, max=most, eps=eps, smallest_normal=tiny, tiny=tiny)


def iinfo(type: Any) -> Any:
    if (kind := np.dtype(unbox(type))).kind not in "iu":
        raise TypeError(f"iinfo: needs an integer dtype, got {type}; use finfo")
    return _Limits(FROM_NUMPY[kind], min=np.iinfo(kind).min, max=np.iinfo(kind).max)


class _Limits(types.SimpleNamespace):
    def __init__(self, dtype: _dtypes.dtype, **limits: float) -> None:
        super().__init__(**limits, dtype=str(dtype).removeprefix("torch."), bits=8 * dtype.itemsize)

    def __repr__(self) -> str:
        limits = "".join(f"{key}={value:g}, " for key, value in vars(self).items() if key not in ("dtype", "bits"))
        return f"{'f' if 'float' in self.dtype else 'i'}info({limits}dtype={self.dtype})"


@offer(method=False)
def _result_type(tensor1: Any, tensor2: Any) -> Any:
    return _dtypes.result_type(tensor1, tensor2)


@offer(method=False)
def _promote_types(type1: Any, type2: Any) -> Any:
    return _dtypes.promote_types(type1, type2)


@offer(method=False)
def _can_cast(from_: Any, to: Any) -> bool:
    return _dtypes.can_cast(from_, to)


_CASTS = {name.lower(): DTYPES[kind] for name, kind in _KINDS.items()} | {n: DTYPES[n] for n in ("cfloat", "cdouble")}
_METHODS: dict[str, Any] = {name: _converter(kind) for name, kind in _CASTS.items()}
_METHODS |= dict(
    to=to,
    type=_type,
    type_as=lambda self, other: to(self, other),
    cpu=lambda self, memory_format=None: self,
    cuda=lambda self, *args, **kwargs: check_device("cuda"),
    pin_memory=lambda self: self,
    is_pinned=lambda self: False,
    get_device=lambda self: -1,
    element_size=lambda self: self._x.itemsize,
    itemsize=property(lambda self: self._x.itemsize),
    nbytes=property(lambda self: self._x.nbytes),
    layout=LAYOUTS["strided"],
    __dlpack__=lambda self, **options: self.numpy().__dlpack__(**options),
    __dlpack_device__=lambda self: unwrap(self._x).__dlpack_device__(),
)
for _name, _member in _METHODS.items():
    enter(_member, _name, function=False)
for _name, _member in dict(
    is_floating_point=lambda input: input.dtype.is_floating_point,
    is_complex=lambda input: input.dtype.is_complex,
    is_signed=lambda input: input.dtype.is_signed,
).items():
    enter(_member, _name)
for _name, _member in dict(
    finfo=finfo,
    iinfo=iinfo,
    get_default_dtype=get_default_dtype,
    set_default_dtype=set_default_dtype,
    set_default_tensor_type=lambda t: set_default_dtype(_as_dtype(t)),
    get_default_device=lambda: CPU,
    set_default_device=lambda device: check_device(device),
    is_tensor=lambda obj: isinstance(obj, Tensor),
).items():
    enter(_member, _name, method=False)
