"""The float32 kernels of the recurrences. Samples do not interact, so each thread takes some through all the steps.

`product` is `(packed, reads, writes, steps)`: the recurrent weight in panels, and the tables that `tile` needs.
`tape` is `(gates, hidden, extra)`. The last two have the first state at step 0, and `extra` holds an LSTM's cell states
or a GRU's candidates. A cell takes one vector of units: `at` is its place in the gates, `old` and `new` in the states.
"""

import functools
from typing import Any

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.special import sigmoid, tanh
from kaiten.runtime.tile import tile
from kaiten.runtime.vectors import lanes, load, multiply_add, select, store

TANH, RELU, GRU, LSTM = range(4)


@helper
def _lstm(inputs: Any, tape: Any, at: int, old: int, new: int, size: int, n: int) -> Any:
    gates, _, cells = tape
    i = sigmoid(load(gates, at, n) + load(inputs, at, n))
    f = sigmoid(load(gates, at + size, n) + load(inputs, at + size, n))
    g = tanh(load(gates, at + 2 * size, n) + load(inputs, at + 2 * size, n))
    o = sigmoid(load(gates, at + 3 * size, n) + load(inputs, at + 3 * size, n))
    c = multiply_add(f, load(cells, old, n), i * g)
    store(gates, at, n, i)
    store(gates, at + size, n, f)
    store(gates, at + 2 * size, n, g)
    store(gates, at + 3 * size, n, o)
    store(cells, new, n, c)
    return o * tanh(c)


@helper
def _lstm_backward(
    h_grad: Any, carried: Any, tape: Any, result: Any, at: int, old: int, new: int, size: int, n: int
) -> Any:
    gates, _, cells = tape
    i, f = load(gates, at, n), load(gates, at + size, n)
    g, o = load(gates, at + 2 * size, n), load(gates, at + 3 * size, n)
    squashed = tanh(load(cells, new, n))
    c_grad = multiply_add(h_grad * o, 1 - squashed * squashed, carried)
    store(result, at, n, c_grad * g * i * (1 - i))
    store(result, at + size, n, c_grad * load(cells, old, n) * f * (1 - f))
    store(result, at + 2 * size, n, c_grad * i * (1 - g * g))
    store(result, at + 3 * size, n, h_grad * squashed * o * (1 - o))
    return c_grad * f


@helper
def _gru(inputs: Any, tape: Any, at: int, old: int, new: int, size: int, n: int) -> Any:
    gates, hidden, candidates = tape
    reset = sigmoid(load(gates, at, n) + load(inputs, at, n))
    update = sigmoid(load(gates, at + size, n) + load(inputs, at + size, n))
    candidate = tanh(multiply_add(reset, load(gates, at + 2 * size, n), load(inputs, at + 2 * size, n)))
    store(gates, at, n, reset)
    store(gates, at + size, n, update)
    store(candidates, new, n, candidate)
    return multiply_add(update, load(hidden, old, n) - candidate, candidate)


@helper
def _gru_backward(h_grad: Any, tape: Any, results: Any, at: int, old: int, new: int, size: int, n: int) -> Any:
    (gates, hidden, candidates), (recurrent, inputs) = tape, results
    reset, update, candidate = load(gates, at, n), load(gates, at + size, n), load(candidates, new, n)
    inner = h_grad * (1 - update) * (1 - candidate * candidate)
    for result in results:
        store(result, at, n, inner * load(gates, at + 2 * size, n) * reset * (1 - reset))
        store(result, at + size, n, h_grad * (load(hidden, old, n) - candidate) * update * (1 - update))
    store(recurrent, at + 2 * size, n, inner * reset)
    store(inputs, at + 2 * size, n, inner)
    return h_grad * update


@functools.cache
def forward(cell: int, height: int, width: int) -> Any:
    def forward(start: int, stop: int, inputs: Any, product: Any, tape: Any) -> None:
        (packed, reads, writes, steps), (gates, hidden, _) = product, tape
        (length, batch, count), size, columns = gates.shape, steps.size, width * lanes(gates)
        for t in range(length):
            for p in range(len(packed)):
                left, panel = (hidden, t * batch * size), p * (size + 1) * columns
                right = packed, panel, panel + size * columns
                result = gates, t * batch * count + p * columns, writes, min(columns, count - p * columns)
                for r in range(start, stop, height):
                    tile(height, width, False, left, (reads, r, stop - 1), (steps, 0, size), right, result)
            for row in range(t * batch + start, t * batch + stop):
                for j in range(0, size, lanes(gates)):
                    n, at, old, new = size - j, row * count + j, row * size + j, (row + batch) * size + j
                    if cell == LSTM:
                        h = _lstm(inputs, tape, at, old, new, size, n)
                    elif cell == GRU:
                        h = _gru(inputs, tape, at, old, new, size, n)
                    else:
                        h = load(gates, at, n) + load(inputs, at, n)
                        h = tanh(h) if cell == TANH else select(h <= 0, 0, h)
                    store(hidden, new, n, h)

    return kernel(forward)


@functools.cache
def backward(cell: int, height: int, width: int) -> Any:
    def backward(start: int, stop: int, grad: Any, product: Any, tape: Any, results: Any, dh: Any, carry: Any) -> None:
        """`results` get the gradients of the recurrent product and of the inputs, which differ only in a GRU.

        From step to step, `dh` takes back what goes through the product, and `carry` what goes round it.
        """
        (packed, reads, writes, steps), (gates, hidden, _), result = product, tape, results[0]
        (length, batch, count), size, columns = gates.shape, dh.shape[1], width * lanes(gates)
        for t in range(length - 1, -1, -1):
            for row in range(t * batch + start, t * batch + stop):
                for j in range(0, size, lanes(gates)):
                    n, at, old, new = size - j, row * count + j, row * size + j, (row + batch) * size + j
                    state = old - t * batch * size
                    h_grad, carried = load(dh, state, n) + load(grad, old, n), load(carry, state, n)
                    if cell == LSTM:
                        carried = _lstm_backward(h_grad, carried, tape, result, at, old, new, size, n)
                    elif cell == GRU:
                        carried = _gru_backward(h_grad + carried, tape, results, at, old, new, size, n)
                    else:
                        h = load(hidden, new, n)
                        store(result, at, n, h_grad * (1 - h * h) if cell == TANH else select(h <= 0, 0, h_grad))
                    store(carry, state, n, carried)
            for p in range(len(packed)):
                left, panel = (result, t * batch * count), p * (count + 1) * columns
                right = packed, panel, panel + count * columns
                out = dh, p * columns, writes, min(columns, size - p * columns)
                for r in range(start, stop, height):
                    tile(height, width, False, left, (reads, r, stop - 1), (steps, 0, count), right, out)

    return kernel(backward)
