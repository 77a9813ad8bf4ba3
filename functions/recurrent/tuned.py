"""A whole LSTM sequence as one entry on the tape."""

from typing import Any

import numpy as np

from kaiten.core.function import Op
from kaiten.core.gradients import differentiate
from kaiten.core.tape import Call
from kaiten.runtime import blas, buffers
from kaiten.runtime.layout import contiguous
from kaiten.runtime.threads import parallel
from kaiten.runtime.tile import choose_shape
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from . import cells, kernels


def _run(kernel: Any, first: Plain, right: Plain, *arrays: Plain) -> None:
    """Run a kernel that at each step multiplies a matrix with a row for each sample by `right`."""
    (depth, count), batch = right.shape, first.shape[1]
    height, width, columns = choose_shape(count, right.itemsize)
    packed = buffers.empty((-(-count // columns), depth + 1, columns), right.dtype)
    packed[:, depth] = packed[-1] = 0  # the last row of each panel is where its sums start
    for panel, j in zip(packed, range(0, count, columns)):
        panel[:depth, : count - j] = right[:, j : j + columns]
    samples = np.arange(batch, dtype=np.int64)
    product = packed, samples * depth, samples * count, np.arange(depth, dtype=np.int64)
    parallel(kernel(height, width), batch, len(first) * batch * right.size / 16, first, product, *arrays)


class Lstm(Op):
    """Computes what `cells.lstm` does."""

    keeps_inputs = True
    pushes = "gates", "cell states", "hidden states"

    def forward(self, call: Call, inputs: Plain, h: Plain, c: Plain, weight: Plain) -> Any:
        gates = buffers.empty(inputs.shape, inputs.dtype)
        hidden, states = (buffers.empty((len(inputs) + 1, *h.shape), h.dtype) for _ in range(2))
        hidden[0], states[0] = h, c
        _run(kernels.forward, contiguous(inputs), weight.T, gates, hidden, states)
        call.stack += gates, states, hidden[:-1]
        return buffers.copy(hidden[1:]), states[-1].copy()

    def backward(self, call: Call, grad: Value) -> Any:
        """g goes back through the gates, from the last step"""
        if call.is_recorded:
            return differentiate(cells.lstm, call, grad)
        (gates, states, hidden), grad, c_grad = call.stack, grad[0], grad[1].copy()
        result, h_grad = buffers.empty(gates.shape, gates.dtype), np.zeros_like(hidden[0])
        _run(kernels.backward, contiguous(grad), call.inputs[3], gates, states, result, h_grad, c_grad)
        flat_result, flat_hidden = (a.reshape(-1, a.shape[2]) for a in (result, hidden))
        return result, h_grad, c_grad, blas.matmul(flat_result.T, flat_hidden) if call.needs[3] else None


lstm = Lstm()


@batch_rule.register
def _in_separate_steps(op: Lstm, batch: Batch) -> Any:
    return batch.composed(cells.lstm)
