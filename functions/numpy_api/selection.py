"""Choosing between values, element by element."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.kinds import Elementwise, Selecting
from kaiten.core.peeking import rarely
from kaiten.core.tape import Call
from kaiten.support.types import ArrayLike, Plain, Value

from ..operators.dispatch import implements


class Where(Selecting, Elementwise):
    def keeps(self, call: Call) -> Iterable[int]:
        return (0,)

    def forward(self, call: Call, condition: Plain, a: Any, b: Any) -> Any:
        return np.where(condition, a, b)

    def backward(self, call: Call, grad: Value) -> Any:
        """a gets g where the condition holds
        b gets g where it does not
        """
        condition, (_, need_x, need_y) = call.inputs[0], call.parents
        return None, need_x and np.where(condition, grad, 0), need_y and np.where(condition, 0, grad)


@implements(np.where)
def where(condition: ArrayLike, *choices: ArrayLike) -> Any:
    if len(choices) != 2:
        return np.where(plain(condition), *map(plain, choices)) if choices else np.nonzero(asarray(condition))
    if (mask := asarray(condition)).dtype.kind != "b":
        mask = mask != 0
    return Where()(mask, *choices)


@implements(np.select)
def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"np.select: got {len(condlist)} conditions for {len(choicelist)} choices")
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        result = where(condition, choice, result)
    return asarray(result, np.result_type(*[c if np.isscalar(c) else asarray(c) for c in (*choicelist, default)]))


@implements(np.clip)
def clip(
    a: ArrayLike, a_min: ArrayLike = None, a_max: ArrayLike = None, *, min: ArrayLike = None, max: ArrayLike = None
) -> Any:
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    result: Any = asarray(a)
    result = result.copy("K") if low is None else np.maximum(result, low)
    if high is None:
        return result
    crossed = low is not None and asarray(low) >= high  # the result is then `high` whatever `a` is, even at a tie
    return (
        np.where(crossed & (result == result), high, np.minimum(result, high))
        if rarely(crossed)
        else np.minimum(result, high)
    )


@implements(np.nan_to_num)
def nan_to_num(
    x: NdArray, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Any:
    def cleaned(part: NdArray) -> Any:
        if part.dtype.kind == "c":
            return cleaned(part.real) + 1j * cleaned(part.imag)
        if part.dtype.kind != "f":
            return part.copy("K")
        for_nan, for_high, for_low = np.nan_to_num(
            np.array([np.nan, np.inf, -np.inf], part.dtype), True, nan, posinf, neginf
        )
        return where(np.isfinite(part), part, np.where(part != part, for_nan, np.where(part > 0, for_high, for_low)))

    if copy:
        return cleaned(x)
    x[...] = cleaned(x)
    return x


class Round(Selecting, Elementwise):
    def __init__(self, decimals: int) -> None:
        self.decimals = decimals

    def forward(self, call: Call, x: Plain) -> Any:
        return np.round(x, self.decimals).copy()

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets 0"""
        return np.zeros_like(grad)


@implements(np.round, np.around)
def round_(a: NdArray, decimals: int = 0) -> NdArray:
    return Round(decimals)(a)


@implements(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


@implements(np.choose)
def choose(a: ArrayLike, choices: Sequence[ArrayLike], *, mode: Any = "raise") -> Any:
    numbers = np.choose(asarray(a).data, np.arange(len(choices)), mode=mode)
    return select([numbers == i for i in range(len(choices))], list(choices))
