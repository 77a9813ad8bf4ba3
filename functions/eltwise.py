"""Caffe's Eltwise layer, with MyCaffe's sub, div, min and coefficient blob."""

import copy
import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.function import OUTPUT
from kaiten.core.interpreter import mode
from kaiten.core.kinds import Elementwise, Selective
from kaiten.core.peeking import constant
from kaiten.core.tape import Call
from kaiten.guards.arguments import choice, number, same_dtype
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Plain, Value

from .extremes import weigh

RULES = {
    "sum": "each input gets g times its coefficient",
    "sub": "each input gets g times its coefficient, and all but the first with a minus",
    "prod": "each input gets g times the product of the others",
    "div": "the first input gets g over the others, and each other x gets -g * y / x",
    "max": "the input that won gets g, and the others 0",
    "min": "the input that won gets g, and the others 0",
}


class Eltwise(Selective, Elementwise):
    """Combines two or more arrays of one shape, element by element.

    | `operation`  | Result                                                                               |
    |--------------|--------------------------------------------------------------------------------------|
    | "sum", "sub" | `c0*x0 + c1*x1 + ...` or `c0*x0 - c1*x1 - ...`, where `coeffs` gives each c, or it is 1 |
    | "prod", "div"| `x0 * x1 * ...` or `x0 / x1 / ...`                                                    |
    | "max", "min" | The winner takes all the gradient. A NaN wins, and otherwise the first of equals     |

    With `coeff_blob`, one more input of shape (K, N) comes last, and weights input `i` of sample `n` by its `[i, n]`.
    `stable_prod_grad=False` lets "prod" take the shortcut `grad * y / x`, which is NaN where `x` is 0.

    The object holds only these settings. The winners of "max" and "min" go on each call's own stack, so its results can
    be differentiated in any order, or never.

    >>> a, b = kt.array([1.0, 5.0], requires_grad=True), kt.array([3.0, 5.0], requires_grad=True)
    >>> F.Eltwise("max")(a, b).sum().backward()
    >>> a.grad, b.grad
    (array([0., 1.]), array([1., 0.]))
    """

    pushes = ("winners, as the number of the input",)

    def __init__(
        self,
        operation: str = "sum",
        coeffs: Sequence[float] | None = None,
        coeff_blob: bool = False,
        stable_prod_grad: bool = True,
    ) -> None:
        self.operation = choice("Eltwise", "operation", operation, RULES)
        self.coeffs = () if coeffs is None else tuple(number("Eltwise", "each of coeffs", c) for c in coeffs)
        self.coeff_blob, self.stable_prod_grad = bool(coeff_blob), bool(stable_prod_grad)
        if (self.coeffs or coeff_blob) and operation not in ("sum", "sub"):
            raise ValueError(f"Eltwise: coeffs and coeff_blob go only with 'sum' and 'sub', not with {operation!r}")

    @property
    def name(self) -> str:
        return f"Eltwise({self.operation})"

    @property
    def rule(self) -> str:
        return RULES[self.operation]

    def __call__(self, *inputs: ArrayLike) -> NdArray:
        xs = same_dtype(self.name, *inputs) if inputs else []
        blob = xs.pop() if self.coeff_blob and xs else None
        if len(xs) < 2:
            raise ValueError(
                f"{self.name}: needs at least 2 inputs{' and the blob' * self.coeff_blob}, got {len(inputs)}"
            )
        if any(x.shape != xs[0].shape for x in xs):
            raise ValueError(f"{self.name}: the inputs must have one shape, got {', '.join(str(x.shape) for x in xs)}")
        if len(self.coeffs) not in (0, len(xs)):
            raise ValueError(f"{self.name}: has {len(self.coeffs)} coeffs for {len(xs)} inputs")
        if blob is not None:
            if not xs[0].ndim or blob.shape != (len(xs), len(xs[0])):
                raise ValueError(
                    f"{self.name}: for {len(xs)} inputs of shape {xs[0].shape} the coefficient blob must be "
                    f"(inputs, samples), got {blob.shape}"
                )
            xs = [weigh(weights, x) for x, weights in zip(xs, blob.reshape(blob.shape + (1,) * (xs[0].ndim - 1)))]
            return Eltwise(self.operation, self.coeffs)(*xs)
        if mode.get().follows_values and not self.keeps_inputs and self.operation in ("max", "min"):
            vars(followed := copy.copy(self))["keeps_inputs"] = True  # no interpreter can follow what is on a stack
            return followed(*xs)
        return super().__call__(*xs)

    def keeps(self, call: Call) -> Iterable[int]:
        return range(OUTPUT, len(call.parents)) if self.operation in ("prod", "div") else super().keeps(call)

    def signed_coeffs(self, count: int) -> list[float]:
        first, *others = self.coeffs or (1.0,) * count
        return [first, *(-c if self.operation == "sub" else c for c in others)]

    def forward(self, call: Call, *xs: Plain) -> Any:
        if self.operation in ("sum", "sub"):
            return functools.reduce(operator.add, map(_scaled, xs, self.signed_coeffs(len(xs))))
        if self.operation in ("prod", "div"):
            with errstate(divide="ignore", invalid="ignore"):
                return functools.reduce(operator.mul if self.operation == "prod" else operator.truediv, xs)
        best, winners = self.contest(xs)
        call.stack.append(winners)
        return best

    def contest(self, xs: Sequence[Value]) -> tuple[Value, Value]:
        """The largest or smallest of `xs`, and the number of the input that it came from."""
        better, no_better = (np.maximum, operator.le) if self.operation == "max" else (np.minimum, operator.ge)
        best, winners = xs[0], np.zeros_like(xs[0], np.min_scalar_type(len(xs)))
        for i, x in enumerate(xs[1:], 1):
            wins = ~no_better(x, best) & (best == best)
            best, winners = better(best, x), np.maximum(winners, wins * winners.dtype.type(i))
        return best, winners

    def backward(self, call: Call, grad: Value) -> Any:
        xs, y, needs = call.inputs, call.output, call.needs
        if self.operation in ("sum", "sub"):
            return tuple(_scaled(grad, c) if need else None for c, need in zip(self.signed_coeffs(len(needs)), needs))
        if self.operation == "div":
            return functools.reduce(operator.truediv, xs[1:], grad), *(-grad * y / x for x in xs[1:])
        if self.operation == "prod":
            if not self.stable_prod_grad:
                return tuple(grad * y / x for x in xs)
            before = itertools.accumulate(xs[:-1], operator.mul, initial=grad)
            after = [*itertools.accumulate(xs[:0:-1], operator.mul, initial=1)][::-1]
            return tuple(map(operator.mul, before, after))
        winners = self.contest([*map(constant, xs)])[1] if self.keeps_inputs else call.stack.pop()
        return tuple(np.where(winners == i, grad, 0) if need else None for i, need in enumerate(needs))

    def usage(self, call: Call, used: Value) -> Any:
        return self.backward(call, used) if self.operation in ("max", "min") else super().usage(call, used)

    # kaiten no longer asks for these, but they were released.
    routes = selects = property(lambda self: self.operation in ("max", "min"), lambda *_: None)
    local = property(lambda self: self.operation in ("prod", "div"), lambda *_: None)

    def is_suspect(self, call: Call, grads: Sequence[Value], record: bool) -> bool:
        return any(g is not None and np.isnan(g).any() for g in grads)

    def mend(self, call: Call, grad: Value, used: Plain, grads: Sequence[Value]) -> Sequence[Value]:
        return [None if g is None else np.where(u != 0, g, 0) for g, u in zip(grads, self.usage(call, used))]


def _scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else x * factor if factor else np.zeros_like(x)
