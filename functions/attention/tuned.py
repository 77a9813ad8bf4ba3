"""Attention as one entry on the tape. Over short sequences, its separate steps cost more to start than to do."""

import functools
from typing import Any

import numpy as np

from kaiten.core.function import Op
from kaiten.core.gradients import differentiate
from kaiten.core.peeking import rarely
from kaiten.core.tape import Call
from kaiten.runtime import buffers
from kaiten.runtime.kernels import SMALL_WIDTH
from kaiten.runtime.layout import contiguous
from kaiten.runtime.threads import parallel
from kaiten.runtime.vectors import VECTOR_BYTES
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from . import api, kernels


def _by_position(x: Plain) -> Plain:
    """The layout in which a projection makes the heads, and in which the next one wants them."""
    return contiguous(x.swapaxes(1, 2))


def _run(kernel: Any, arrays: tuple[Plain, ...], *args: Any, scores: bool = False) -> None:
    q, _, v, weights = arrays[:4]
    longest = max(*weights.shape[2:], q.shape[3], v.shape[3])

    def some_heads(start: int, stop: int) -> None:
        panel = buffers.scratch("panel", (longest + 1) * SMALL_WIDTH * VECTOR_BYTES // q.itemsize, q.dtype)
        extra = [buffers.scratch("band", weights[0, 0].size, q.dtype)] if scores else []
        kernel(start, stop, arrays, *args, *extra, panel, np.empty((3, longest), np.int64))

    parallel(some_heads, len(q) * q.shape[2], weights.size * (q.shape[3] + v.shape[3]) / 16)


class Attention(Op):
    """`softmax(q @ k.mT * scale + mask) @ v` for float32 arrays (N, heads, length, features) and a constant mask."""

    keeps_inputs = True
    pushes = ("weights",)

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def forward(self, call: Call, q: Plain, k: Plain, v: Plain, mask: Plain) -> Plain:
        batch, heads, length, _ = q.shape
        weights = buffers.empty((batch, heads, length, k.shape[2]), q.dtype)
        y = buffers.empty((batch, length, heads, v.shape[3]), q.dtype)
        mask = np.broadcast_to(mask, (*((1, 1, 1, *mask.shape)[-4:-1]), k.shape[2]))
        _run(kernels.forward, (*map(_by_position, (q, k, v)), weights, y), contiguous(mask), self.scale)
        call.stack.append(weights)
        return y.swapaxes(1, 2)

    def backward(self, call: Call, grad: Value) -> Any:
        """g goes back through y = softmax(q @ k.T * scale + mask) @ v"""
        if call.is_recorded:
            return differentiate(functools.partial(api.attend, scale=self.scale), call, grad)
        inputs = [_by_position(x) for x in call.inputs[:3]]
        grads = [buffers.empty(x.shape, x.dtype) for x in inputs]
        _run(kernels.backward, (*inputs, call.stack.pop(), _by_position(grad), *grads), self.scale, scores=True)
        return *(g.swapaxes(1, 2) for g in grads), None


def attend(q: Any, k: Any, v: Any, mask: Any, scale: float) -> Any:
    y = Attention(scale)(q, k, v, np.zeros(1, q.dtype) if mask is None else mask)
    # Only the separate steps can keep an unused NaN out of the gradient.
    return api.attend(q, k, v, mask, scale) if rarely(~np.isfinite(y)) else y


@batch_rule.register
def _in_separate_steps(op: Attention, batch: Batch) -> Any:
    return batch.composed(functools.partial(api.attend, scale=op.scale))
