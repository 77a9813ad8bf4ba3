"""Comparisons, logic and bits."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..support.types import Value
from ._dtypes import promoted
from ._pointwise import binary, unary
from ._tables import offer

for _names in "eq", "ne not_equal", "lt less", "le less_equal", "gt greater", "ge greater_equal":
    binary(_names, getattr(operator, _names[:2]))
for _name in "and", "or", "xor":
    binary(f"logical_{_name}", getattr(np, f"logical_{_name}"))
    binary(f"bitwise_{_name}", getattr(operator, f"__{_name}__"))
binary("bitwise_left_shift", operator.lshift)
binary("bitwise_right_shift", operator.rshift)
binary("gcd", np.gcd)
binary("lcm", np.lcm)
unary("bitwise_not", np.invert, np.invert)
unary("logical_not", np.logical_not, np.logical_not)
for _name in "isnan", "isinf", "isfinite", "isposinf", "isneginf", "isreal", "signbit":
    _test: Callable[..., Any] = getattr(np, _name)
    unary(_name, _test, _test, in_place=False)


@offer()
def _isclose(input: Value, other: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    a, b = promoted(input, other)
    return np.isclose(a, b, rtol, atol, equal_nan)


@offer()
def _allclose(input: Value, other: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(_isclose(input, other, rtol, atol, equal_nan).all())


@offer()
def _equal(input: Value, other: Value) -> bool:
    return input.shape == other.shape and bool(np.equal(*promoted(input, other)).all())


@offer(method=False)
def _isin(elements: Value, test_elements: Value, *, assume_unique: bool = False, invert: bool = False) -> Any:
    a, b = promoted(elements, test_elements)
    return np.isin(a, b, assume_unique=assume_unique, invert=invert)
