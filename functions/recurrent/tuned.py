"""A whole sequence as one entry on the tape. Each function at the end has the signature of its namesake in `cells`."""

from typing import Any

import numpy as np

from kaiten.core.function import Op
from kaiten.core.gradients import differentiate
from kaiten.core.peeking import not_finite
from kaiten.core.tape import Call
from kaiten.runtime import gemm
from kaiten.runtime.elementwise import apply_loop, assign, copy, zeros
from kaiten.runtime.layout import contiguous, sum_rows
from kaiten.runtime.planning import empty, launch, planned, table
from kaiten.runtime.tile import choose_shape
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from . import cells, kernels
from .kernels import GRU, LSTM, RELU, TANH


def _launch(kernel: Any, cell: int, first: Plain, right: Plain, bias: Plain | None, *args: Any) -> None:
    """Launch a kernel that at each step multiplies a matrix with a row for each sample by `right`."""
    (depth, count), batch = right.shape, first.shape[1]
    height, width, columns = choose_shape(count, right.itemsize)
    samples = np.arange(batch, dtype=np.int64)
    tables = table((samples * depth, samples * count, np.arange(depth, dtype=np.int64)))
    product, cost = (gemm.in_panels(right, bias, columns), *tables), len(first) * batch * right.size / 16
    launch(kernel(cell, height, width), batch, cost, contiguous(first), product, *args)


@planned
def _forward(cell: int, inputs: Plain, h: Plain, weight: Plain, other: Any) -> tuple[Plain, ...]:
    """`other` is an LSTM's first cell state, or a GRU's bias. Returns the tape, every `h`, and the last cell state."""
    gates, hidden = empty(inputs.shape, h.dtype), empty((len(inputs) + 1, *h.shape), h.dtype)
    extra = empty(hidden.shape if cell in (GRU, LSTM) else (1, 0, 0), h.dtype)
    assign(hidden[0], h)
    if cell == LSTM:
        assign(extra[0], other)
    tape = gates, hidden, extra
    _launch(kernels.forward, cell, inputs, weight.T, other if cell == GRU else None, tape)
    return *tape, copy(hidden[1:]), copy(extra[-1] if cell == LSTM else hidden[-1])


@planned
def _backward(cell: int, needs_weight: bool, weight: Plain, grad: Plain, c_grad: Any, *tape: Plain) -> tuple[Any, ...]:
    """The gradients of the inputs, the first `h`, the other array and, if it is needed, the weight."""
    (gates, hidden, _), state = tape, tape[1][0]
    recurrent, h_grad = empty(gates.shape, gates.dtype), zeros(state.shape, state.dtype)
    carry = zeros(state.shape, state.dtype) if c_grad is None else assign(empty(state.shape, state.dtype), c_grad)
    inputs_grad = empty(gates.shape, gates.dtype) if cell == GRU else recurrent
    _launch(kernels.backward, cell, grad, weight, None, tape, (recurrent, inputs_grad), h_grad, carry)
    rows, before = (a.reshape(-1, a.shape[2]) for a in (recurrent, hidden[:-1]))
    if cell == GRU:
        h_grad, carry = apply_loop(np.add, 0, h_grad, h_grad, carry), sum_rows(rows)
    return inputs_grad, h_grad, carry, *([gemm.matmul(rows.T, before)] if needs_weight else [])


class Recurrence(Op):
    """Its inputs are those of the steps, the first `h`, the weight, and an LSTM's first `c` or a GRU's bias."""

    keeps_inputs = True
    pushes = "gates", "hidden states", "cell states or candidates"

    def __init__(self, cell: int) -> None:
        self.cell = cell

    @property
    def name(self) -> str:
        return {GRU: "gru", LSTM: "lstm"}.get(self.cell, "rnn")

    def in_separate_steps(self, inputs: Any, h: Any, weight: Any, other: Any = None) -> Any:
        if self.cell == LSTM:
            return cells.lstm(inputs, h, other, weight)
        return (
            cells.gru(inputs, h, weight, other) if self.cell == GRU else cells.rnn(inputs, h, weight, self.cell == RELU)
        )

    def forward(self, call: Call, inputs: Plain, h: Plain, weight: Plain, other: Plain | None = None) -> Any:
        *tape, outputs, c = _forward(self.cell, inputs, h, weight, other)
        call.stack += tape
        return (outputs, c) if self.cell == LSTM else outputs

    def backward(self, call: Call, grad: Value) -> Any:
        """g goes back through the gates, from the last step"""
        if call.is_recorded:
            return differentiate(self.in_separate_steps, call, grad)
        grads = grad if self.cell == LSTM else (grad, None)
        inputs, h, other, *weight = _backward(self.cell, call.needs[2], call.inputs[2], *grads, *call.stack)
        return inputs, h, weight[0] if weight else None, other


@batch_rule.register
def _in_separate_steps(op: Recurrence, batch: Batch) -> Any:
    return batch.composed(op.in_separate_steps)


def _run(cell: int, *arrays: Any) -> Any:
    result = (op := Recurrence(cell))(*[x for x in arrays if x is not None])
    # Only the separate steps can keep an unused NaN out of the gradient.
    return op.in_separate_steps(*arrays) if not_finite(result[0] if cell == LSTM else result) else result


def rnn(inputs: Any, h: Any, weight: Any, rectifies: bool) -> Any:
    return _run(RELU if rectifies else TANH, inputs, h, weight)


def gru(inputs: Any, h: Any, weight: Any, bias: Any) -> Any:
    return _run(GRU, inputs, h, weight, bias)


def lstm(inputs: Any, h: Any, c: Any, weight: Any) -> Any:
    return _run(LSTM, inputs, h, weight, c)
