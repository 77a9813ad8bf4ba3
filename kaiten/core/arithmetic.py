"""Elementwise operations defined by a NumPy ufunc, and the rules of those that have an operator."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray  # `np.ndarray` is a slow look-up, and this is the hot path

from ..runtime.layout import LARGE, apply_ufunc
from . import foreign
from .array import NdArray, plain
from .call import Call
from .cones import guard_tip, square_through_tip
from .function import OUTPUT
from .primitive import Elementwise
from .types import ArrayLike, Value

UFUNCS: dict[np.ufunc, Ufunc] = {}


class Ufunc(Elementwise):
    """A ufunc with a rule for each input.

    A rule's parameter names say what it reads, and only that is kept for it: `g` is the arriving gradient, `y` the
    output, and `x`, or `a` and `b`, the inputs. So `lambda g, x: g / x` is all that there is to say about `np.log`.
    """

    _takes_scalars = True

    def __init__(
        self,
        ufunc: np.ufunc,
        *rules: Callable[..., Value],
        selects: bool = False,
        squared: Callable[..., Value] | None = None,
    ) -> None:
        self.ufunc, self.squared = ufunc, squared
        self.routes = self.selects = selects
        self._has_shortcut = not selects
        places = {"x": 0, "a": 0, "b": 1, "y": OUTPUT}
        reads = [[places[name] for name in rule.__code__.co_varnames[1 : rule.__code__.co_argcount]] for rule in rules]
        # Each rule picks its arguments from (*inputs, grad, output).
        pickers = [operator.itemgetter(-2, *read) if read else operator.itemgetter(slice(-2, -1)) for read in reads]
        self.rules = list(zip(rules, pickers))
        self.local = any(reads)  # a rule that reads nothing can make no NaN
        self.kept = {
            (needs[0], needs[-1]): tuple({place for read, need in zip(reads, needs) if need for place in read})
            for needs in itertools.product((False, True), repeat=len(rules))
        }
        UFUNCS[ufunc] = self

    @property
    def name(self) -> str:
        return self.ufunc.__name__

    def __reduce__(self) -> Any:
        return _ufunc_function, (self.ufunc,)

    def _left_to_another(self, inputs: tuple[Any, ...]) -> Any:
        return foreign.ufunc_result(self.ufunc, inputs) if len(inputs) > 1 else None

    def _keeps(self, call: Call) -> Iterable[int]:
        return self.kept[call.parents[0] is not None, call.parents[-1] is not None]

    def forward(self, call: Call, *xs: Any) -> Any:
        try:
            array = xs[0] if type(xs[0]) is ndarray else xs[-1]
            return apply_ufunc(self.ufunc, *xs) if type(array) is ndarray and array.size >= LARGE else self.ufunc(*xs)
        except ValueError as error:
            raise ValueError(f"{self.name}: {str(error).strip()}") from None

    def backward(self, call: Call, grad: Value) -> Any:
        return self.apply_rules(call.parents, (*call.inputs, grad, call.output))

    def _shortcut(self, call: Call, grad: Value) -> Any:
        if self is add:  # the commonest call, whose two rules only pass `grad` on
            return grad, grad
        values = [None, None, grad, None]
        for position, saved in call.saved.items():  # type: ignore[union-attr]
            if saved.array is None or saved.sample is not None:
                return None
            values[position] = saved.array
        return self.apply_rules(call.parents, values)

    def apply_rules(self, parents: Sequence[Call | None], values: Sequence[Value]) -> Any:
        first, pick_first = self.rules[0]
        if len(parents) == 1:
            return (first(*pick_first(values)),)
        last, pick_last = self.rules[1]
        return parents[0] and first(*pick_first(values)), parents[1] and last(*pick_last(values))


def _ufunc_function(ufunc: np.ufunc) -> Ufunc:
    return UFUNCS[ufunc]


class Cone(Ufunc):
    """A ufunc with a tip where its result is 0. Its rules must read `y`."""

    def backward(self, call: Call, grad: Value) -> Any:
        return guard_tip(call, grad, super().backward(call, grad))


class Square(Ufunc):
    def __call__(self, *inputs: ArrayLike) -> NdArray:
        return square_through_tip(inputs[0], super().__call__(*inputs))


class Power(Ufunc):
    def __call__(self, *inputs: ArrayLike) -> NdArray:
        y = super().__call__(*inputs)
        return (
            square_through_tip(inputs[0], y) if isinstance(inputs[1], int | float | np.number) and inputs[1] == 2 else y
        )

    def is_suspect(self, call: Call, grads: Sequence[Value], record: bool) -> bool:
        # At 0, x ** 1.5 has a finite slope and an infinite second derivative, which an unused element must not reach.
        base, exponent = map(plain, call.inputs)
        steep = record and exponent is not None and np.any(exponent != np.round(exponent)) and not np.all(base)
        return bool(steep) or super().is_suspect(call, grads, record)


def saturating(g: Value, slope: Value) -> Value:
    """`g * slope` for a slope that can overflow. If no gradient arrives there, what followed has saturated, as in
    `1 / (1 + exp(1000))`, and the product is 0."""
    overflowed = np.isinf(slope)
    return g * (np.where(overflowed & (g == 0), 0, slope) if overflowed.any() else slope)


def _power_base(g: Value, a: Value, b: Value) -> Value:
    # For b < 0, a ** (b - 1) leaves the dtype's range before a ** b does, so `g` comes in ahead of the last division.
    if isinstance(b, np.ndarray | NdArray):
        b = b if b.dtype.kind in "fc" else b.astype(g.dtype)
        a, falls = np.where((a == 0) & (b == 0), 1, a), b.real < 0  # 0 ** 0 is flat, not 0 * inf
        return g * b * a ** (b - ~falls) / np.where(falls, a, 1) if falls.any() else g * b * a ** (b - 1)
    if b == 0:
        return np.zeros_like(g)
    return g * (2 * a) if b == 2 else g * b * a**b / a if b.real < 0 else g * b * a ** (b - 1)


def _power_exponent(g: Value, a: Value, y: Value) -> Value:
    base = np.where(a == 0, 1, a)  # 0 ** b stays 0 as b moves
    return saturating(g, y) * np.log(base.astype(y.dtype))


def _absolute(g: Value, x: Value, y: Value) -> Value:
    if x.dtype.kind != "c":
        return g * np.sign(plain(x))
    if np.isinf(y).any():  # the modulus of half a finite number is finite
        x = np.where(np.isinf(y), x / 2, x)
        y = abs(x)
    return np.where(y == 0, 0, g * (np.conjugate(x) / np.where(y == 0, 1, y)))


add = Ufunc(np.add, lambda g: g, lambda g: g)
subtract = Ufunc(np.subtract, lambda g: g, lambda g: -g)
multiply = Ufunc(np.multiply, lambda g, b: g * b, lambda g, a: g * a)
divide = Ufunc(np.divide, lambda g, b: g / b, lambda g, b, y: -g * y / b)
power = Power(np.power, _power_base, _power_exponent)
remainder = Ufunc(np.remainder, lambda g: g, lambda g, a, b: -g * (plain(a) // plain(b)))
floor_divide = Ufunc(np.floor_divide, lambda g: np.zeros_like(g), lambda g: np.zeros_like(g), selects=True)
negative = Ufunc(np.negative, lambda g: -g)
positive = Ufunc(np.positive, lambda g: g)
absolute = Cone(np.absolute, _absolute, squared=lambda x: (x * x.conj()).real)
square = Square(np.square, lambda g, x: g * (2 * x))
