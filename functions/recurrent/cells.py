"""The recurrences in ordinary ops, which the tape differentiates to any order.

`inputs` (T, N, gates * H) already holds the input's share of the gates, since that is one product for all steps.
"""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray

from ..activation.rectifiers import relu
from ..activation.smooth import sigmoid
from ..linear import linear


def rnn(inputs: NdArray, h: Any, weight: NdArray, rectifies: bool) -> NdArray:
    outputs, activation = [], relu if rectifies else np.tanh
    for x in inputs:
        h = activation(x + linear(h, weight))
        outputs.append(h)
    return asarray(outputs)


def gru(inputs: NdArray, h: Any, weight: NdArray, bias: NdArray | None) -> NdArray:
    outputs, size = [], h.shape[1]
    for x in inputs:
        recurrent = linear(h, weight, bias)
        gates = sigmoid(x[:, : 2 * size] + recurrent[:, : 2 * size])
        reset, update = gates[:, :size], gates[:, size:]
        candidate = np.tanh(x[:, 2 * size :] + reset * recurrent[:, 2 * size :])
        h = candidate + update * (h - candidate)
        outputs.append(h)
    return asarray(outputs)


def lstm(inputs: NdArray, h: Any, c: Any, weight: NdArray) -> tuple[NdArray, NdArray]:
    """The hidden state after each step, and the last cell state."""
    outputs = []
    for x in inputs:
        i, f, g, o = np.split(x + linear(h, weight), 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return asarray(outputs), c
