"""Terms whose value is 0, and which carry only derivatives. Added to SciPy's answer, they put it on the tape."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.kinds import Elementwise
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value
from kaiten.transforms.forward import tangent_rule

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


class Unknown(Remainder):
    """For a part of a result that is seldom used. Its tangent is NaN, so forward mode raises only if it is."""


@tangent_rule.register
def _not_a_number(op: Unknown, call: Call, inputs: Any, tangents: Any) -> Any:
    return tangents[0] * np.nan


def change(x: Any) -> NdArray:
    return Change()(asarray(x))


def remainder(name: str, x: Any) -> NdArray:
    return Remainder(ORDER, f"{name}: kaiten has derivatives up to order {ORDER}")(x)


def moved(value: Any, like: Any) -> Any:
    """`value`, with the derivatives of `like`."""
    if not (like := asarray(like)).requires_grad:
        return value
    return value + change(like).reshape(np.shape(value)).astype(np.result_type(value, 1.0), copy=False)


def refused(solved: Solved, value: Any, reason: str, order: int = 0) -> Any:
    """`value`, which may be used as it is, but raises if it is differentiated more than `order` times."""
    missing = "derivative beyond the first" if order else "gradient"
    refusal = Remainder(order, f"{solved.name}: {reason}, so its result has no {missing}")
    return _depending(solved, value, refusal)


def estimate(solved: Solved, value: Any, name: str) -> Any:
    """`refused`, for what a method reports beside its answer."""
    return _depending(
        solved, value, Unknown(0, f"{solved.name}: {name} is the method's own estimate, and has no gradient")
    )


def _depending(solved: Solved, value: Any, refusal: Remainder) -> Any:
    zero = sum(refusal(x).real.sum() for x in solved.sources.values())
    return value + asarray(zero, np.result_type(value, 1.0))


def up_to(solved: Solved, value: Any, order: int) -> Any:
    """`value`, whose function is smooth enough for derivatives of this `order`."""
    return value if order == ORDER else refused(solved, value, "its function has a kink at a place that moves", order)
