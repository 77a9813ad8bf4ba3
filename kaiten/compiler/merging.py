"""Fusion: neighbouring steps become one, which does their work in fewer passes over memory.

The results serve only for launches. Higher derivatives, and numbers that need care, go through the original steps.
"""

from __future__ import annotations

import collections
import dataclasses
import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import functions as F
from ..core.array import wrap
from ..program.steps import Step, Value
from .steady import steady_steps

ops, fused = F._ops, importlib.import_module("kaiten.functions.fusion.tuned")


def merged(steps: Sequence[Step], outputs: Sequence[Value]) -> list[Step]:
    """Other steps with the same `outputs`."""
    for rule in _without_indices, _pool_first, _convolution, _batch_norm:
        graph, replaced = _Graph(steps, outputs), list[Step]()
        for step in steps:
            if step not in graph.taken:
                replaced += rule(graph, step) or [step]
        steps = [*_in_order(replaced)]
    return [*steps]


def _in_order(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, each as early as its inputs allow but no earlier than it stood."""
    unmade, waiting = {y for step in steps for y in step.outputs}, list[Step]()
    for step in steps:
        waiting.append(step)
        while ready := next((each for each in waiting if unmade.isdisjoint(each.inputs)), None):
            waiting.remove(ready)
            unmade.difference_update(ready.outputs)
            yield ready


class _Graph:
    def __init__(self, steps: Sequence[Step], outputs: Sequence[Value]) -> None:
        self.readers = collections.defaultdict[Value, list[Any]](list, {y: [None] for y in outputs})
        for step in steps:
            for x in step.inputs:
                self.readers[x].append(step)
        self.steady = {y for step in steady_steps(steps) for y in step.outputs}
        self.taken: set[Step] = set()

    def is_steady(self, *values: Value) -> bool:
        return all(x.held is not None or x in self.steady for x in values)

    def after(self, y: Value, kind: type) -> Any:
        """The step that alone reads `y`, if its op is of this `kind` and keeps the dtype and the tracking."""
        (step,) = self.readers[y] if len(self.readers[y]) == 1 else [None]
        if step is None or step in self.taken or not isinstance(step.op, kind) or y.dtype.char not in "fd":
            return None
        return step if (step.outputs[0].dtype, step.outputs[0].tracked) == (y.dtype, y.tracked) else None

    def take(self, step: Step) -> Value:
        self.taken.add(step)
        return step.outputs[0]

    def take_sum(self, y: Value) -> tuple[Value, list[Value]]:
        """The sum of `y` and a like array, with that array; or else `y` with none."""
        step = self.after(y, ops.Ufunc) or self.after(y, F.Eltwise)
        if (
            step is None
            or step.name not in ("add", "Eltwise(sum)")
            or any(c != 1 for c in vars(step.op).get("coeffs", ()))
        ):
            return y, []
        others = [x for x in step.inputs if x is not y]
        is_alike = len(step.args) == 2 and [(x.shape, x.dtype) for x in others] == [(y.shape, y.dtype)]
        return (self.take(step), others) if is_alike else (y, [])


def _like(step: Step, op: Any, args: Sequence[Any], result: Any) -> Step:
    return dataclasses.replace(step, op=op, args=tuple(args), result=result)


def _new(shape: tuple[int, ...], like: Value) -> Value:
    return Value(-1, shape, like.dtype, False, False)


def _without_indices(graph: _Graph, step: Step) -> Any:
    op = step.op
    is_needless = isinstance(op, ops.Pick) and op.return_indices and not graph.readers[step.result[1]]
    return is_needless and [_like(step, ops.Pick(op.op, op.rows, op.columns), step.args, step.result[0])]


def _pool_first(graph: _Graph, step: Step) -> Any:
    """A ReLU keeps the order of numbers, so it can follow a max pooling, where there are fewer."""
    pool = isinstance(step.op, ops.Relu) and step.result.tracked and graph.after(step.result, ops.Pick)
    if not pool or len(pool.args) > 1 or pool.op.return_indices:
        return None
    between = dataclasses.replace(y := graph.take(pool))
    return [_like(pool, pool.op, step.args, between), _like(step, step.op, [between], y)]


def _convolution(graph: _Graph, step: Step) -> Any:
    """It takes in an added array and a ReLU. With no gradient to come, it also takes batch norm and a PReLU."""
    if type(step.op) is not ops.Conv2d or step.result.dtype.char not in "fd":
        return None
    (x, weight, *bias), y, geometry, ahead = step.args, step.result, step.op.geometry, []
    is_fixed = not y.tracked and graph.is_steady(weight, *bias)
    while is_fixed and (norm := graph.after(y, ops.BatchNorm)) and len(norm.args) == 5:
        if norm.args[0] is not y or not graph.is_steady(*norm.args[1:]):
            break
        bias = bias or [Value(-1, y.shape[1:2], y.dtype, False, False, wrap(np.zeros(y.shape[1], y.dtype)), True)]
        folded = _new(weight.shape, y), _new(y.shape[1:2], y)
        ahead.append(_like(step, fused.Fold(norm.op.settings.eps), [weight, *bias, *norm.args[1:]], folded))
        (weight, *bias), y = folded, graph.take(norm)
    y, addend = graph.take_sum(y)
    high, slopes = None, []
    if rectifier := graph.after(y, ops.Relu):
        y, high = graph.take(rectifier), rectifier.op.high
    elif is_fixed and (rectifier := graph.after(y, ops.Prelu)) and rectifier.args[0] is y:
        y, slopes = graph.take(rectifier), [rectifier.args[1]]
    if not is_fixed:
        op: Any = fused.FinishedConv2d(geometry, bool(addend), high)
        return y is not step.result and [_like(step, op, [*step.args, *addend], y)]
    pack = Step(fused.Pack(geometry, x.shape[0]), (weight, *bias), {}, _new((), y), True, step.scope, step.line)
    op = fused.PackedConv2d(geometry, bool(addend), high)
    return [*ahead, pack, _like(step, op, [x, pack.result, *addend, *slopes], y)]


def _batch_norm(graph: _Graph, step: Step) -> Any:
    """It takes in a ReLU, and an array that is added ahead of that."""
    if type(step.op) is not ops.BatchNorm:
        return None
    taken, (normalized, *statistics) = set(graph.taken), step.outputs
    y, addend = graph.take_sum(normalized)
    if not (rectifier := graph.after(y, ops.Relu)):
        graph.taken = taken
        return None
    op, y = fused.RectifiedBatchNorm(step.op.settings.eps, bool(addend), rectifier.op.high), graph.take(rectifier)
    return [_like(step, op, [*step.args, *addend], (y, *statistics) if statistics else y)]
