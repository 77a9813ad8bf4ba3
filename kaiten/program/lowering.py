"""Runs a stretch of steps, forward and backward, on Symbols. The instructions so come from each op's one definition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import functions as F
from .. import trees
from ..core.arithmetic import Ufunc
from ..core.array import NdArray
from ..core.call import Call
from ..core.function import Function
from ..core.indexing import GetItem, Index, SetItem
from ..core.matmul import MatMul
from ..core.mode import recording
from ..core.pending import Patch, unbroadcast
from ..core.shapes import BroadcastTo, Copy, Reshape, Stack, Transpose
from ..core.types import Shape
from ..interrupts import errstate
from ..runtime.layout import without_kernels
from .instructions import Listing, Refused
from .steps import Step, Value, assigned
from .symbols import LABELS, Symbol

ops = F._ops
ELEMENTWISE = Ufunc, np.ufunc, ops.Where, ops.Relu, ops.Sigmoid, ops.Bnll, F.Eltwise
_MOVING = Reshape, Transpose, BroadcastTo, GetItem, Copy, Stack, ops.Concatenate
_REDUCING = ops.Sum, ops.Extreme, ops.Radius, ops.Softmax, ops.LogSoftmax, ops.Linear, MatMul
_FILLS = {np.zeros_like: 0, np.empty_like: 0, np.ones_like: 1}


class Unlowerable(Exception):
    """Its argument is the step that has to run its ordinary code."""


def may_lower(step: Step) -> bool:
    if isinstance(step.op, ELEMENTWISE + _MOVING + _REDUCING):
        return not step.kwargs and len(step.outputs) == 1 and getattr(step.op, "_trusted", True)
    if step.op is F.cross_entropy:
        given = step.arguments()
        plain = given["weight"] is None and not given["label_smoothing"] and given["reduction"] != "none"
        x, labels = given["x"], given["target"]
        shapes = [getattr(a, "shape", None) for a in (x, labels)]
        return (
            plain and isinstance(x, Value) and shapes == [(x.shape * 2)[:2], x.shape[:1]] and given["ignore_index"] < 0
        )
    if step.op is assigned:
        return not any(isinstance(part, Value) for part in trees.leaves(step.args[1]))
    return step.op is NdArray.detach or (step.op in _FILLS and len(step.args) == 1 and not step.kwargs)


def _as_function(step: Step) -> tuple[Any, Sequence[Any]]:
    if step.op is F.cross_entropy:  # a label that is to be ignored stops the loop, as one out of range does
        x, labels, _, _, reduction, _ = step.arguments().values()
        return ops.CrossEntropy(x.shape[0] if reduction == "mean" else 1), (x, labels)
    return (SetItem(Index(step.args[1])), step.args[::2]) if step.op is assigned else (step.op, step.args)


class Lowering:
    """With a `block`, every array but single numbers is replaced by a vector of that length."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[Value], dtype: np.dtype[Any], block: int = 0) -> None:
        self.listing, self.block = Listing(dtype), block
        self.symbols: dict[Value, Any] = {}
        self.inputs: list[Value] = []
        calls = []
        with without_kernels(), recording(False), errstate(all="ignore"):
            for step in steps:
                calls.append(self.attempt(step, self.forward))
            self.results = [self.symbols[y].dense() for y in outputs]
            self.middle = len(self.listing.instructions)
            self.seeds = {y: self.fresh(y) for y in outputs if y.tracked}
            self.grads: dict[Value, Any] = {y: seed.copy() for y, seed in self.seeds.items()}
            for step, call in zip(steps[::-1], calls[::-1]):
                if step.result in self.grads:
                    self.attempt(step, self.backward, call)
            self.gradients = {x: self.grads[x].dense() for x in self.inputs if x in self.grads}
            for x in self.gradients:  # the tape knows better what to do about a NaN
                self.grads[x].check()

    @staticmethod
    def attempt(step: Step, action: Any, *args: Any) -> Any:
        try:
            return action(step, *args)
        except (Refused, AttributeError, TypeError):  # the last two are for what a Symbol lacks
            raise Unlowerable(step) from None

    def shape_of(self, x: Value) -> Shape:
        return x.shape if not self.block else (self.block,) if np.prod(x.shape) > 1 else ()

    def fresh(self, x: Value) -> Symbol:
        dtype, shape = self.listing.dtype, self.shape_of(x)
        if x.dtype.kind not in "biuf" or (x.dtype.kind == "f" and x.dtype.itemsize > dtype.itemsize):
            raise Refused
        position = self.listing.buffer(int(np.prod(shape)))
        return Symbol(self.listing, position, LABELS if x.dtype.kind in "iu" else x.dtype, shape)

    def operand(self, x: Any) -> Any:
        if not isinstance(x, Value):
            return x
        if x not in self.symbols:
            if x.fixed and x.held is not None and self.shape_of(x) == x.shape:
                return x.held.data
            self.symbols[x] = self.fresh(x)
            self.inputs.append(x)
        return self.symbols[x]

    def forward(self, step: Step) -> Call:
        function, args = _as_function(step)
        xs = [self.operand(x) for x in args]
        some = Symbol(self.listing, self.listing.constant(0), self.listing.dtype, ())
        call = Call(function, [_Parent(self.shape_of(x)) if getattr(x, "tracked", False) else None for x in args])  # type: ignore[misc]
        y: Any = some.of(xs[0]).copy() if isinstance(function, SetItem) else None
        if isinstance(function, SetItem):
            function.forward(call, y, xs[1])
        elif isinstance(function, Stack | Copy):  # their own code is made to be fast on plain arrays alone
            y = np.stack(xs) if isinstance(function, Stack) else xs[0].astype(step.result.dtype)
        elif isinstance(function, Function):
            y = function.forward(call, *xs)
        elif function in _FILLS:
            y = np.broadcast_to(step.result.dtype.type(_FILLS[function]), step.result.shape)
        else:
            y = xs[0] if function is NdArray.detach else function(*xs)
        self.symbols[step.result] = y = some.of(y)
        if (y.shape, y.dtype) != (self.shape_of(step.result), step.result.dtype) or y.dtype not in (bool, some.dtype):
            raise Refused
        call.inputs, call.output, call.shape, call.owns_grad = tuple(xs), y, y.shape, False
        return call

    def backward(self, step: Step, call: Call) -> None:
        grad = self.grads.pop(step.result)
        grads = call.function.backward(call, grad.copy() if call.function._overwrites_grad else grad)
        for x, parent, part in zip(_as_function(step)[1], call.parents, grads if type(grads) is tuple else [grads]):
            if parent is None or part is None:
                continue
            total = self.grads.get(x)
            if type(part) is Patch:
                self.grads[x] = _patched(
                    grad.of(np.broadcast_to(grad.dtype.type(0), parent.shape)) if total is None else total.copy(), part
                )
            else:
                part = grad.of(part)
                part = part if part.shape == parent.shape else unbroadcast(part, parent.shape)
                self.grads[x] = part if total is None else total + part


class _Parent:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape


def _patched(total: Symbol, patch: Patch) -> Symbol:
    """`total`, with the patch added. Where it still holds the constant 0, that takes no instruction."""
    flat, values = total.reshape(-1), patch.values.reshape(-1)
    places = np.arange(total.size).reshape(total.shape)[patch.where.key].ravel()
    left = np.arange(places.size)
    while left.size:  # each round takes one term of every element that still has some
        targets, firsts = np.unique(places[left], return_index=True) if patch.where.repeats else (places, left)
        if len(firsts) * 16 < left.size:
            raise Refused
        terms, left = values[left[firsts]], np.delete(left, firsts)
        flat[targets] = terms if (flat.positions[targets] == total.listing.constant(0)).all() else flat[targets] + terms
    return flat.reshape(total.shape)
