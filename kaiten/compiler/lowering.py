"""Records a stretch of steps on Symbols, and walks that tape. So each op's one definition gives its instructions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import functions as F
from ..core.access import maker, on_tape, unwrap
from ..core.array import NdArray, plain, wrap
from ..core.function import OPERANDS, RECORDER, Op
from ..core.interpreter import running
from ..core.recording import for_rules, recording
from ..core.sums import Part
from ..core.tape import Call, run_rule, walk
from ..core.views import Detach
from ..program.steps import Step, Value
from ..support import trees
from ..support.interrupts import errstate
from ..support.types import Shape
from .instructions import Listing, Refused
from .symbols import LABELS, Symbol

ops = F._ops
ELEMENTWISE = ops.Ufunc, np.ufunc, ops.Where, ops.Relu, ops.Gate, ops.Prelu, ops.Sigmoid, ops.Bnll, F.Eltwise
_VIEWING = ops.Reshape, ops.Transpose, ops.BroadcastTo, ops.GetItem, ops.Diagonal, Detach
_COPYING = ops.Copy, ops.Stack, ops.Concatenate
_REDUCING = ops.Sum, ops.Extreme, ops.Radius, ops.Softmax, ops.LogSoftmax, ops.Linear, ops.MatMul
RAISING = ops.Solve, ops.Inv, ops.Cholesky  # on some numbers
_DETERMINANTS = ops.Det, ops.LogDet, ops.DetSign
_FILLS = {np.zeros_like: 0, np.empty_like: 0, np.ones_like: 1}


def may_lower(step: Step) -> bool:
    if isinstance(step.op, ELEMENTWISE + _VIEWING + _COPYING + _REDUCING + RAISING + _DETERMINANTS):
        return not step.kwargs and len(step.outputs) == 1
    if step.op is F.cross_entropy:
        given = step.arguments()
        plain = given["weight"] is None and not given["label_smoothing"] and given["reduction"] != "none"
        x, labels = given["x"], given["target"]
        shapes = [getattr(a, "shape", None) for a in (x, labels)]
        return (
            plain and isinstance(x, Value) and shapes == [(x.shape * 2)[:2], x.shape[:1]] and given["ignore_index"] < 0
        )
    if step.op is ops.assigned:
        return not any(isinstance(part, Value) for part in trees.leaves(step.args[1]))
    return step.op in _FILLS and len(step.inputs) == 1


def _as_op(step: Step) -> tuple[Any, Sequence[Any]]:
    if step.op is F.cross_entropy:  # a label that is to be ignored stops the loop, as one out of range does
        x, labels, _, _, reduction, _ = step.arguments().values()
        return ops.CrossEntropy(x.shape[0] if reduction == "mean" else 1), (x, labels)
    return (ops.SetItem(ops.Index(step.args[1])), step.args[::2]) if step.op is ops.assigned else (step.op, step.args)


class Lowering:
    """With a `block`, every array but single numbers is replaced by a vector of that length."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[Value], dtype: np.dtype[Any], block: int = 0) -> None:
        self.listing, self.block = Listing(dtype), block
        self.arrays: dict[Value, NdArray] = {}  # each holds a Symbol
        self.inputs: list[Value] = []
        self.some = Symbol(self.listing, self.listing.constant(0), dtype, ())
        with running(RECORDER), errstate(all="ignore"):
            for step in steps:
                with recording(step.records):
                    self.forward(step)
        self.results = [unwrap(self.arrays[y]).dense() for y in outputs]
        self.middle = len(self.listing.instructions)
        self.seeds = {y: self.fresh(y) for y in outputs if y.tracked}
        grads = for_rules(self.backward, record=False)
        self.gradients = {x: grad.dense() for x, grad in grads.items()}
        for grad in grads.values():  # the tape knows better what to do about a NaN
            grad.check()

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
        if x not in self.arrays:
            if x.fixed and x.held is not None and (not self.block or not x.shape):
                return x.held
            self.arrays[x] = wrap(self.fresh(x))
            self.arrays[x].requires_grad = x.tracked
            self.inputs.append(x)
        return self.arrays[x]

    def forward(self, step: Step) -> None:
        op, args = _as_op(step)
        xs = [self.operand(x) for x in args]
        if isinstance(op, ops.SetItem):
            xs[0] = on_tape(self.some.of(unwrap(xs[0])).copy(), maker(xs[0]))
        if isinstance(op, Op):
            y = RECORDER.apply(op, [x if isinstance(x, OPERANDS) else wrap(x) for x in xs])
        elif op in _FILLS:
            y = wrap(np.broadcast_to(step.result.dtype.type(_FILLS[op]), step.result.shape))
        else:
            y = wrap(op(*map(plain, xs)))
        if (y.shape, y.dtype) != (self.shape_of(step.result), step.result.dtype):
            raise Refused
        if y.dtype not in (bool, self.some.dtype):
            raise Refused
        self.arrays[step.result] = on_tape(self.some.of(unwrap(y)), maker(y))

    def backward(self) -> dict[Value, Symbol]:
        def run_on_symbols(call: Call, copy: Call, grad: Symbol) -> list[Any]:
            parts = run_rule(call, copy, grad)
            return [part if part is None or isinstance(part, Part) else grad.of(plain(part)) for part in parts]

        seeds: Any = [(maker(self.arrays[y]), seed) for y, seed in self.seeds.items()]
        found = {call: grad for call, grad, _ in walk(seeds, run_on_symbols)}
        return {x: found[call] for x in self.inputs if (call := maker(self.arrays[x])) in found}
