"""Attention as one entry on the tape. Over short sequences, its separate steps cost more to start than to do."""

import functools
from typing import Any

import numpy as np

from kaiten.core.function import Op
from kaiten.core.gradients import differentiate
from kaiten.core.peeking import not_finite
from kaiten.core.tape import Call
from kaiten.runtime.kernels import SMALL_WIDTH
from kaiten.runtime.layout import contiguous
from kaiten.runtime.planning import PerPart, empty, launch, planned
from kaiten.runtime.vectors import VECTOR_BYTES
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from . import api, kernels


def _by_position(x: Plain) -> Plain:
    """The layout in which a projection makes the heads, and in which the next one wants them."""
    return contiguous(x.swapaxes(1, 2))


def _launch(kernel: Any, arrays: tuple[Plain, ...], *args: Any) -> None:
    q, _, v, weights = arrays[:4]
    longest = max(*weights.shape[2:], q.shape[3], v.shape[3])
    panel = PerPart([(longest + 1) * SMALL_WIDTH * VECTOR_BYTES // q.itemsize], q.dtype)
    cost = weights.size * (q.shape[3] + v.shape[3]) / 16
    launch(kernel, len(q) * q.shape[2], cost, arrays, *args, panel, PerPart((3, longest), np.int64))


@planned
def _forward(q: Plain, k: Plain, v: Plain, mask: Plain, scale: float) -> tuple[Plain, Plain]:
    batch, heads, length, _ = q.shape
    weights, y = empty((batch, heads, length, k.shape[2]), q.dtype), empty((batch, length, heads, v.shape[3]), q.dtype)
    mask = np.broadcast_to(mask, (*((1, 1, 1, *mask.shape)[-4:-1]), k.shape[2]))
    _launch(kernels.forward, (*map(_by_position, (q, k, v)), weights, y), contiguous(mask), scale)
    return y.swapaxes(1, 2), weights


@planned
def _backward(q: Plain, k: Plain, v: Plain, weights: Plain, grad: Plain, scale: float) -> tuple[Plain, ...]:
    inputs = [_by_position(x) for x in (q, k, v)]
    grads, scores = [empty(x.shape, x.dtype) for x in inputs], PerPart([weights[0, 0].size], q.dtype)
    _launch(kernels.backward, (*inputs, weights, _by_position(grad), *grads), scale, scores)
    return tuple(g.swapaxes(1, 2) for g in grads)


class Attention(Op):
    """`softmax(q @ k.mT * scale + mask) @ v` for float32 arrays (N, heads, length, features) and a constant mask."""

    keeps_inputs = True
    pushes = ("weights",)

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def forward(self, call: Call, q: Plain, k: Plain, v: Plain, mask: Plain) -> Plain:
        y, weights = _forward(q, k, v, mask, self.scale)
        call.stack.append(weights)
        return y

    def backward(self, call: Call, grad: Value) -> Any:
        """g goes back through y = softmax(q @ k.T * scale + mask) @ v"""
        if call.is_recorded:
            return differentiate(functools.partial(api.attend, scale=self.scale), call, grad)
        q, k, v, _ = call.inputs
        return *_backward(q, k, v, call.stack.pop(), grad, self.scale), None


def attend(q: Any, k: Any, v: Any, mask: Any, scale: float) -> Any:
    y = Attention(scale)(q, k, v, np.zeros(1, q.dtype) if mask is None else mask)
    # Only the separate steps can keep an unused NaN out of the gradient.
    return api.attend(q, k, v, mask, scale) if not_finite(y) else y


@batch_rule.register
def _in_separate_steps(op: Attention, batch: Batch) -> Any:
    return batch.composed(functools.partial(api.attend, scale=op.scale))
