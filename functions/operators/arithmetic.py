"""Elementwise operations defined by a NumPy ufunc, and the rules of those that have an operator."""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray  # `np.ndarray` is a slow look-up, and this is the hot path

from kaiten.core.array import NdArray
from kaiten.core.backend import LARGE, kernel_for
from kaiten.core.function import OPERANDS, OUTPUT
from kaiten.core.interpreter import mode
from kaiten.core.kinds import Elementwise, Selecting
from kaiten.core.peeking import constant, maybe
from kaiten.core.table import UFUNCS
from kaiten.core.tape import Call
from kaiten.guards import foreign
from kaiten.guards.cones import guard_tip, square_through_tip
from kaiten.guards.unused import mended
from kaiten.support.lambdas import body_of
from kaiten.support.types import ArrayLike, Value


def apply_ufunc(ufunc: np.ufunc, *operands: Any) -> Any:
    return ufunc(*operands)


class Ufunc(Elementwise):
    """A ufunc with a rule for each input.

    A rule's parameter names say what it reads, and only that is kept for it: `g` is the arriving gradient, `y` the
    output, and `x`, or `a` and `b`, the inputs. So `lambda g, x: g / x` is all that there is to say about `np.log`.
    Where care for extreme values hides the mathematics, `means` gives that.
    """

    def __init__(
        self,
        ufunc: np.ufunc,
        *rules: Callable[..., Value],
        means: Sequence[str] = (),
        squared: Callable[..., Value] | None = None,
    ) -> None:
        self.ufunc, self.means, self.squared = ufunc, means, squared
        places = {"x": 0, "a": 0, "b": 1, "y": OUTPUT}
        reads = [[places[name] for name in rule.__code__.co_varnames[1 : rule.__code__.co_argcount]] for rule in rules]
        # Each rule picks its arguments from (*inputs, grad, output).
        pickers = [operator.itemgetter(-2, *read) if read else operator.itemgetter(slice(-2, -1)) for read in reads]
        self.rules = list(zip(rules, pickers))
        self.kept = {
            (needs[0], needs[-1]): tuple({place for read, need in zip(reads, needs) if need for place in read})
            for needs in itertools.product((False, True), repeat=len(rules))
        }
        UFUNCS[ufunc] = self

    @property
    def name(self) -> str:
        return self.ufunc.__name__

    @property
    def rule(self) -> str:
        formulas = self.means or [rule.__doc__ or body_of(rule) for rule, _ in self.rules]
        text = "\n".join(map("{} gets {}".format, "ab" if len(formulas) > 1 else "x", formulas))
        return re.sub(r"constant\((\w+)\)", r"\1", text).replace("np.", "")

    def __reduce__(self) -> Any:
        return _ufunc_function, (self.ufunc,)

    def keeps(self, call: Call) -> Iterable[int]:
        return self.kept[call.parents[0] is not None, call.parents[-1] is not None]

    def __call__(self, *inputs: ArrayLike) -> NdArray:
        for x in inputs:
            if not isinstance(x, OPERANDS):
                result = None if len(inputs) < 2 else foreign.ufunc_result(self.ufunc, inputs)
                return super().__call__(*inputs) if result is None else result
        return mode.get().apply(self, inputs)  # type: ignore[no-any-return]

    def forward(self, call: Call, a: Any, b: Any = None) -> Any:
        try:
            array = (
                a if type(a) is ndarray and a.size >= LARGE else b if type(b) is ndarray and b.size >= LARGE else None
            )
            if array is not None:
                return kernel_for(apply_ufunc, array, array.size, None)(self.ufunc, *(a, b)[: len(self.rules)])
            return self.ufunc(a) if b is None else self.ufunc(a, b)
        except ValueError as error:
            raise ValueError(f"{self.name}: {str(error).strip()}") from None

    def backward(self, call: Call, grad: Value) -> Any:
        values, (first, pick_first) = (*call.inputs, grad, call.output), self.rules[0]
        if len(values) == 3:
            return (first(*pick_first(values)),)
        (need_a, need_b), (last, pick_last) = call.parents, self.rules[1]
        return need_a and first(*pick_first(values)), need_b and last(*pick_last(values))


def _ufunc_function(ufunc: np.ufunc) -> Any:
    return UFUNCS[ufunc]


class Choice(Selecting, Ufunc):
    """A ufunc that passes one of its inputs on, or none."""


class Add(Ufunc):
    def backward(self, call: Call, grad: Value) -> Any:
        return grad, grad  # the commonest call is spared the look-up of its two rules


class Cone(Ufunc):
    """A ufunc with a tip where its result is 0. Its rules must read `y`."""

    def backward(self, call: Call, grad: Value) -> Any:
        return guard_tip(call, grad, super().backward(call, grad))


class Square(Ufunc):
    def __call__(self, *inputs: ArrayLike) -> NdArray:
        return square_through_tip(inputs[0], super().__call__(*inputs))


class Power(Ufunc):
    def __call__(self, *inputs: ArrayLike) -> NdArray:
        y, is_square = super().__call__(*inputs), isinstance(inputs[1], int | float | np.number) and inputs[1] == 2
        return square_through_tip(inputs[0], y) if is_square else y

    def backward(self, call: Call, grad: Value) -> Any:
        grads, (base, exponent) = super().backward(call, grad), call.inputs
        # At 0, x ** 1.5 has a finite slope and an infinite second derivative, which an unused element must not reach.
        if call.is_recorded and exponent is not None and maybe(exponent != np.round(exponent)) and maybe(base == 0):
            return mended(call, grad, grads)
        return grads


def flat(g: Value) -> Value:
    """0"""
    return np.zeros_like(g)


def saturating(g: Value, slope: Value) -> Value:
    """`g * slope` for a slope that can overflow. If no gradient arrives there, what followed has saturated, as in
    `1 / (1 + exp(1000))`, and the product is 0."""
    overflowed = np.isinf(slope)
    return g * (np.where(overflowed & (g == 0), 0, slope) if maybe(overflowed) else slope)


def _power_base(g: Value, a: Value, b: Value) -> Value:
    # For b < 0, a ** (b - 1) leaves the dtype's range before a ** b does, so `g` comes in ahead of the last division.
    if isinstance(b, np.ndarray | NdArray):
        b = b if b.dtype.kind in "fc" else b.astype(g.dtype)
        a, falls = np.where((a == 0) & (b == 0), 1, a), b.real < 0  # 0 ** 0 is flat, not 0 * inf
        return g * b * a ** (b - ~falls) / np.where(falls, a, 1) if maybe(falls) else g * b * a ** (b - 1)
    if b == 0:
        return np.zeros_like(g)
    return g * (2 * a) if b == 2 else g * b * a**b / a if b.real < 0 else g * b * a ** (b - 1)


def _power_exponent(g: Value, a: Value, y: Value) -> Value:
    base = np.where(a == 0, 1, a)  # 0 ** b stays 0 as b moves
    return saturating(g, y) * np.log(base.astype(y.dtype))


def _absolute(g: Value, x: Value, y: Value) -> Value:
    if x.dtype.kind != "c":
        return g * np.sign(constant(x))
    if maybe(np.isinf(y)):  # the modulus of half a finite number is finite
        x = np.where(np.isinf(y), x / 2, x)
        y = abs(x)
    return np.where(y == 0, 0, g * (np.conjugate(x) / np.where(y == 0, 1, y)))


add = Add(np.add, lambda g: g, lambda g: g)
subtract = Ufunc(np.subtract, lambda g: g, lambda g: -g)
multiply = Ufunc(np.multiply, lambda g, b: g * b, lambda g, a: g * a)
divide = Ufunc(np.divide, lambda g, b: g / b, lambda g, b, y: -g * y / b)
power = Power(np.power, _power_base, _power_exponent, means=["g * b * a ** (b - 1)", "g * y * log(a)"])
remainder = Ufunc(np.remainder, lambda g: g, lambda g, a, b: -g * (constant(a) // constant(b)))
floor_divide = Choice(np.floor_divide, flat, flat)
negative = Ufunc(np.negative, lambda g: -g)
positive = Ufunc(np.positive, lambda g: g)
absolute = Cone(np.absolute, _absolute, means=["g * sign(x)"], squared=lambda x: (x * x.conj()).real)
square = Square(np.square, lambda g, x: g * (2 * x))
