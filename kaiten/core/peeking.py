"""How a rule or a library function may look at numbers without stopping an interpreter, as `.data` or `if` would."""

from typing import Any

import numpy as np

from ..support.types import Value
from .array import NdArray, plain
from .interpreter import mode

__all__ = ["constant", "maybe", "not_finite", "rarely"]


def constant(x: Value) -> Value:
    """`x`, with no gradient: its plain numbers, or a detached NdArray if an interpreter must go on following them."""
    return mode.get().call(constant, plain, (x,), {}) if isinstance(x, NdArray) else x


def maybe(condition: Value) -> bool:
    """Whether to take a careful way that is right in any case. False only if `condition` is known to hold nowhere."""
    return _ask(maybe, condition)


def rarely(condition: Value) -> bool:
    """Whether `condition` holds anywhere, in any example of a batch. A recording may count on its not holding."""
    return _ask(rarely, condition)


def not_finite(x: Value) -> bool:
    """`rarely`, of whether the sum of `x` is an infinity or a NaN."""
    if isinstance(x, NdArray):
        return mode.get().call(not_finite, _sum_is_not_finite, (x,), {})  # type: ignore[no-any-return]
    return bool((total := np.add.reduce(x, None)) - total != 0)


def _sum_is_not_finite(x: Any) -> bool:
    return rarely(~np.isfinite(constant(x).sum()))


def _ask(question: Any, condition: Value) -> bool:
    if isinstance(condition, NdArray):
        return mode.get().call(question, lambda x: bool(x.data.any()), (condition,), {})  # type: ignore[no-any-return]
    return condition if type(condition) is bool else bool(condition.any())
