"""The kinds of op. An op states its kind by its base classes, and the kind supplies what follows from that.

Each has a rule for `usage`, which is like `backward` for an array that is 0 where the output is not used. For each
input it returns such an array too, which broadcasts against that input. An op of no kind is opaque: any use of its
output is a use of all its inputs.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..support.types import Axes, Value
from .function import Op
from .sums import zeros
from .tape import Call

__all__ = ["AlongAxis", "Bilinear", "Elementwise", "Local", "Routing", "Selecting", "Selective"]


class Local(Op):
    """An op of which it is known which input elements each output element depends on."""

    def usage(self, call: Call, used: Value) -> Any:
        raise NotImplementedError


class Routing(Local):
    """An op that moves, repeats, scales or adds up elements. Its rule does the same, and so can make no NaN."""

    def usage(self, call: Call, used: Value) -> Any:
        return self.backward(call, used)


class Selective(Op):
    """An op that may leave some input elements out of its output."""


class Selecting(Selective, Routing):
    """A routing that picks some elements, and drops the others."""


class Elementwise(Local):
    """An op whose every output element depends only on the matching element of each input."""

    def usage(self, call: Call, used: Value) -> Any:
        return (used,) * len(call.parents)


class AlongAxis(Local):
    """An op that treats each slice of its first input along `axis` by itself, and keeps that axis."""

    def __init__(self, axis: Axes) -> None:
        self.axis = axis

    def usage(self, call: Call, used: Value) -> Any:
        return used.sum(self.axis, keepdims=True)


class Bilinear(Local):
    """An op that is linear in each of its first two inputs, so that the gradient of one reads only the other.

    A third input is a bias, which is added.
    """

    def keeps(self, call: Call) -> Iterable[int]:
        return [other for other, parent in zip((1, 0), call.parents) if parent is not None]

    def usage(self, call: Call, used: Value) -> Any:
        # With ones for both factors, each input's gradient counts the used outputs that it has a part in.
        counting = Call(self, call.parents)
        counting.inputs = call.inputs
        if any(call.parents[:2]):
            factors: list[Any] = [parent if x is None else x for x, parent in zip(call.inputs[:2], call.parents)]
            counting.inputs = *(zeros(used, x.shape, used.dtype) + 1 for x in factors), *call.inputs[2:]
            counting.parents = call, call, *call.parents[2:]  # a constant's usage is wanted too
        return self.backward(counting, used)
