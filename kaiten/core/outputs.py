"""Calls with several outputs.

An NdArray has one call, with one shape. So each output gets a small call of its own, whose only parent is the call that
made them all. On the way back, these put their gradients together in a tuple.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from ..support.types import Value
from .array import NdArray, link, wrap
from .function import OUTPUT
from .kinds import Selecting
from .saved import Saved, save
from .sums import Part, zeros
from .table import provides
from .tape import Call, clock

__all__ = ["Output"]


class Output(Selecting):
    def __init__(self, position: int) -> None:
        self.position = position

    @property
    def name(self) -> str:
        return f"output {self.position}"

    def backward(self, call: Call, grad: Value) -> Any:
        """g goes to the call that made all the outputs"""
        return _Slot(self.position, grad, call.owns_grad)


class _Slot(Part):
    __slots__ = ("owned", "position", "values")

    def __init__(self, position: int, values: Value, owned: bool) -> None:
        self.position, self.values, self.owned = position, values, owned

    def added_to(self, total: Any, owned: bool, call: Any) -> tuple[Value, bool]:
        if total is None:
            forms = enumerate(zip(call.shape, call.dtype))
            grads = [self.values if i == self.position else zeros(self.values, *form) for i, form in forms]
            return tuple(grads), self.owned
        grads = list(total)
        grads[self.position] = (grads[self.position] + self.values)[...]  # an array, even if it has no axes
        return tuple(grads), owned


class SavedOutputs(Saved):
    """The outputs as one entry of `Call.saved`."""

    __slots__ = ("calls", "parts")

    def __init__(self, ys: Sequence[NdArray]) -> None:
        super().__init__((), private=True)
        self.parts = [save(y) for y in ys]
        self.calls: list[Any] = [y._call and weakref.ref(y._call) for y in ys]

    def load(self, call: Call) -> Any:
        return tuple([part.load(call) for part in self.parts])

    def watch_every_element(self) -> None:
        for part in self.parts:
            part.watch_every_element()


@provides("outputs")
def _record(call: Any, inputs: Sequence[Any], results: Sequence[Any]) -> tuple[NdArray, ...]:
    ys = tuple(map(wrap, results))
    if any(call.parents):
        call.order, call.holder = clock(), None
        call.shape, call.dtype = tuple([y.shape for y in ys]), tuple([y.dtype for y in ys])
        for position, y in enumerate(ys):
            link_output(y, call, position)
        call.saved = [None] * (len(inputs) + 1)
        for position in call.function.keeps(call):
            call.saved[position] = SavedOutputs(ys) if position == OUTPUT else save(inputs[position])
    return ys


def link_output(y: NdArray, call: Call, position: int) -> None:
    if y.dtype.kind in "fc":
        link(y, Call(Output(position), [call])).saved = None, None
