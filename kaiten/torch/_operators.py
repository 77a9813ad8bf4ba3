"""A Tensor's operators, and the functions that spell them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.access import as_scalar, unwrap
from ..core.array import NdArray
from ..core.views import must_record
from ..support.interrupts import quietly
from ._dtypes import promoted
from ._pointwise import _pow, _whole_division
from ._tables import enter, mirror, reraise, writing
from ._tensor import Tensor, box, unbox
from ._writing import check_writable

_NUMBERS = float, int
_OPERANDS = NdArray, int, float, complex


_FOR_INTEGERS = dict(floordiv=_whole_division(np.floor_divide), mod=_whole_division(np.remainder), pow=_pow)


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Any]:
    usual, floating = getattr(operator, f"__{name}__"), name == "truediv"
    careful = _FOR_INTEGERS.get(name, usual)

    def method(self: Tensor, other: Any) -> Any:
        a, b = self._x, other._x if isinstance(other, Tensor) else other
        own, apply = unwrap(a).dtype, usual
        if not (own.kind == "f" and (type(b) in _NUMBERS or (b is not other and unwrap(b).dtype is own))):
            if not isinstance(b := unbox(b), _OPERANDS):
                return NotImplemented
            (a, b), apply = promoted(a, b, floating=floating), careful
        try:
            return box(quietly(apply, b, a) if reflected else quietly(apply, a, b))
        except ValueError as error:
            reraise(error)

    return method


def _augmented(name: str, in_general: Callable[[Tensor, Any], Any]) -> Callable[[Tensor, Any], Any]:
    """`+=` and its like. Floats that are off the tape change where they lie, with no array in between."""
    apply = getattr(operator, name)

    def method(self: Tensor, other: Any) -> Any:
        a, b = self._x, other._x if isinstance(other, Tensor) else other
        own = unwrap(a)
        fits = type(b) in _NUMBERS or (b is not other and (b.dtype, b.shape) == (own.dtype, own.shape))
        if not (fits and own.dtype.kind == "f") or must_record(a, b):
            return in_general(self, other)
        check_writable(self, name)
        quietly(apply, as_scalar(a, False), b)
        return self

    return method


_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow"
for _name in *_ARITHMETIC, "matmul", "and", "or", "xor", "lshift", "rshift":
    _own = f"__i{_name}__"
    _method = enter(_operator(_name), f"__{_name}__", function=False)
    enter(_operator(_name, reflected=True), f"__r{_name}__", function=False)
    if _name != "matmul":
        _method = writing(_method, _own)
        enter(_augmented(_own, _method) if _name in _ARITHMETIC else _method, _own, function=False)
for _name in "lt", "le", "gt", "ge", "eq", "ne":
    enter(_operator(_name), f"__{_name}__", function=False)
for _name, _ufunc in dict(neg=np.negative, abs=np.absolute, invert=np.invert).items():
    enter(mirror(lambda input, ufunc=_ufunc: ufunc(input), f"__{_name}__"), f"__{_name}__", function=False)


def __contains__(self: Tensor, element: Any) -> bool:
    return bool((self == element)._x.any())


enter(__contains__, "__contains__", function=False)
enter(lambda self: self, "__pos__", function=False)
