"""One layer of a recurrent network, in one direction, over a sequence (T, N, features). `nn` stacks them.

The weights are (gates * H, features) and (gates * H, H), with the gates in PyTorch's order. A state is (N, H), and None
stands for zeros.
"""

from typing import Any

import numpy as np

from kaiten.core.access import unwrap
from kaiten.core.array import NdArray, wrap
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite
from kaiten.guards.arguments import choice, same_dtype
from kaiten.support.types import ArrayLike

from ..linear import linear
from . import cells


def _checked(op: str, gates: int, x: ArrayLike, states: Any, *parameters: ArrayLike) -> list[Any]:
    """The same arrays in one dtype, with zeros for a missing state."""
    x, w_ih, w_hh, b_ih, b_hh, *states = same_dtype(op, x, *parameters, *states)
    if x.ndim != 3 or not len(x):
        raise ValueError(f"{op}: needs an input shaped (T, N, features) with at least one step, got {x.shape}")
    size = w_hh.shape[-1] if w_hh.ndim else 0
    states = [wrap(np.zeros((x.shape[1], size), x.dtype)) if state is None else state for state in states]
    expected: list[Any] = [("weight_ih", w_ih, (gates * size, x.shape[2])), ("weight_hh", w_hh, (gates * size, size))]
    expected += [("bias", b, (gates * size,)) for b in (b_ih, b_hh) if b is not None]
    for name, array, shape in expected + [("state", state, (x.shape[1], size)) for state in states]:
        if array.shape != shape:
            raise ValueError(
                f"{op}: input {x.shape} and {size} units need a {name} of shape {shape}, got {array.shape}"
            )
    return [x, *states, w_ih, w_hh, b_ih, b_hh]


def _both(a: NdArray | None, b: NdArray | None) -> NdArray | None:
    return b if a is None else a if b is None else a + b


def _run(cell: Any, inputs: NdArray, *others: Any) -> Any:
    """A kernel first rearranges the weight, which a step or two cannot pay for."""
    return kernel_for(cell, unwrap(inputs), inputs.size if len(inputs) > 2 else 0, "f")(inputs, *others)


@composite
def rnn(
    x: ArrayLike,
    state: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: ArrayLike = None,
    bias_hh: ArrayLike = None,
    nonlinearity: str = "tanh",
) -> tuple[NdArray, NdArray]:
    """Elman's `h = tanh(W_ih x + b_ih + W_hh h + b_hh)`, or with "relu". Returns every `h`, and the last."""
    x, h, w_ih, w_hh, *biases = _checked("rnn", 1, x, [state], weight_ih, weight_hh, bias_ih, bias_hh)
    rectifies = choice("rnn", "nonlinearity", nonlinearity, ("tanh", "relu")) == "relu"
    outputs = _run(cells.rnn, linear(x, w_ih, _both(*biases)), h, w_hh, rectifies)
    return outputs, outputs[-1].copy()


@composite
def gru(
    x: ArrayLike,
    state: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: ArrayLike = None,
    bias_hh: ArrayLike = None,
) -> tuple[NdArray, NdArray]:
    """The gated recurrent unit, with gates (reset, update, new). Returns every `h`, and the last."""
    x, h, w_ih, w_hh, b_ih, b_hh = _checked("gru", 3, x, [state], weight_ih, weight_hh, bias_ih, bias_hh)
    outputs = _run(cells.gru, linear(x, w_ih, b_ih), h, w_hh, b_hh)
    return outputs, outputs[-1].copy()


@composite
def lstm(
    x: ArrayLike,
    state: tuple[ArrayLike, ArrayLike] | None,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: ArrayLike = None,
    bias_hh: ArrayLike = None,
) -> tuple[NdArray, tuple[NdArray, NdArray]]:
    """Long short-term memory, with gates (input, forget, cell, output). Returns every `h`, and the last `(h, c)`.

    >>> outputs, (h, c) = F.lstm(np.ones((7, 2, 3)), None, np.ones((20, 3)), np.ones((20, 5)))
    >>> outputs.shape, c.shape
    ((7, 2, 5), (2, 5))
    """
    if state is not None and not (isinstance(state, tuple | list) and len(state) == 2):
        raise TypeError(f"lstm: the state must be a pair (h, c), got {type(state).__name__}")
    x, h, c, w_ih, w_hh, *biases = _checked("lstm", 4, x, state or (None, None), weight_ih, weight_hh, bias_ih, bias_hh)
    outputs, c = _run(cells.lstm, linear(x, w_ih, _both(*biases)), h, c, w_hh)
    return outputs, (outputs[-1].copy(), c)
