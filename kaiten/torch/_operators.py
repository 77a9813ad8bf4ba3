"""A Tensor's operators, and the functions that spell them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.array import NdArray
from ..support.interrupts import quietly
from ._dtypes import promoted
from ._tables import enter, mirror, reraise, writing
from ._tensor import Tensor, box, unbox

_NUMBERS = float, int


def _operator(apply: Callable[[Any, Any], Any], floating: bool, reflected: bool) -> Callable[[Tensor, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        a, b = self._x, other._x if isinstance(other, Tensor) else other
        own = unwrap(a).dtype
        if not (own.kind == "f" and (type(b) in _NUMBERS or (isinstance(b, NdArray) and unwrap(b).dtype is own))):
            if not isinstance(b := unbox(b), NdArray | int | float | complex):
                return NotImplemented
            a, b = promoted(a, b, floating=floating)
        try:
            return box(quietly(apply, b, a) if reflected else quietly(apply, a, b))
        except ValueError as error:
            reraise(error)

    return method


for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]:
    _apply = getattr(operator, f"__{_name}__")
    _method = enter(_operator(_apply, _name == "truediv", False), f"__{_name}__", function=False)
    enter(_operator(_apply, _name == "truediv", True), f"__r{_name}__", function=False)
    if _name != "matmul":
        enter(writing(_method, f"__i{_name}__"), f"__i{_name}__", function=False)
for _name in "lt", "le", "gt", "ge", "eq", "ne":
    enter(_operator(getattr(operator, _name), False, False), f"__{_name}__", function=False)
for _name, _ufunc in dict(neg=np.negative, pos=np.positive, abs=np.absolute, invert=np.invert).items():
    enter(mirror(lambda input, ufunc=_ufunc: ufunc(input), f"__{_name}__"), f"__{_name}__", function=False)


def __contains__(self: Tensor, element: Any) -> bool:
    return bool((self == element)._x.any())  # type: ignore[attr-defined]


enter(__contains__, "__contains__", function=False)
