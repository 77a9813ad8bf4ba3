"""Terms whose value is 0, and which carry only derivatives. Added to SciPy's answer, they put it on the tape."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.kinds import Elementwise
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value

from .running import Solved

ORDER = 3  # the highest derivative that the solvers give


class Change(Elementwise):
    """`x` less its present value."""

    def forward(self, call: Call, x: Plain) -> Any:
        return np.zeros_like(x)[()]

    def backward(self, call: Call, grad: Value) -> Value:
        """g"""
        return grad


class Remainder(Elementwise):
    """What a series in `x` leaves out. Its derivatives are 0 up to `order`, and the next one raises."""

    keeps_inputs = True

    def __init__(self, order: int, refusal: str) -> None:
        self.order, self.refusal = order, refusal

    def forward(self, call: Call, x: Plain) -> Any:
        return np.zeros_like(x)[()]

    def backward(self, call: Call, grad: Value) -> Value:
        """0"""
        if not self.order:
            raise RuntimeError(self.refusal)
        (x,) = call.inputs
        return grad * Remainder(self.order - 1, self.refusal)(x) if call.is_recorded else None


def change(x: Any) -> NdArray:
    return Change()(asarray(x))


def remainder(name: str, x: Any) -> NdArray:
    return Remainder(ORDER, f"{name}: kaiten has derivatives up to order {ORDER}")(x)


def moved(value: Any, like: Any) -> Any:
    """`value`, with the derivatives of `like`."""
    if not (like := asarray(like)).requires_grad:
        return value
    return value + change(like).reshape(np.shape(value)).astype(np.result_type(value, 1.0), copy=False)


def refused(solved: Solved, value: Any, reason: str) -> Any:
    """`value`, which may be used as it is, but raises if it is differentiated."""
    refusal = Remainder(0, f"{solved.name}: {reason}, so its result has no gradient")
    zero = sum(refusal(x).real.sum() for x in solved.sources.values())
    return value + asarray(zero, np.result_type(value, 1.0))
