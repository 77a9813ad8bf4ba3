"""The Numba kernels of attention. Each takes a range of the heads of all samples, and finishes one while it is cached.

Queries, keys, values and their gradients are (N, length, heads, features), and the weights are (N, heads, L, S).
"""

from typing import Any

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.kernels import pack_panel
from kaiten.runtime.special import softmax_row, softmax_row_backward
from kaiten.runtime.tile import SHAPES, tile
from kaiten.runtime.vectors import lanes, load, multiply_add, splat, store

WIDTH = 2
HEIGHT = SHAPES[WIDTH]


@helper
def _head(x: Any, head: int) -> Any:
    """One head's matrix as `(memory, start, rows, columns, row step, column step)`."""
    _, length, heads, features = x.shape
    start = (head // heads * length * heads + head % heads) * features
    return x.reshape(-1), start, length, features, heads * features, 1


@helper
def _transposed(a: Any) -> Any:
    return a[0], a[1], a[3], a[2], a[5], a[4]


@kernel
def _multiply(a: Any, b: Any, c: Any, panel: Any, tables: Any) -> None:
    """`c = a @ b`."""
    rows, depth, columns = a[2], a[3], WIDTH * lanes(panel)
    a_rows, steps, c_rows = tables[0], tables[1], tables[2]
    for i in range(tables.shape[1]):
        a_rows[i], steps[i], c_rows[i] = i * a[4], i * a[5], i * c[4]
    for j in range(0, columns, lanes(panel)):
        store(panel, depth * columns + j, lanes(panel), splat(panel, 0))  # where the sums start
    for j in range(0, b[3], columns):
        count = min(columns, b[3] - j)
        pack_panel(b[0], b[1] + j * b[5], b[4], b[5], depth, count, panel, columns)
        right, result = (panel, 0, depth * columns), (c[0], c[1] + j, c_rows, count)
        for r in range(0, rows, HEIGHT):
            tile(HEIGHT, WIDTH, False, a[:2], (a_rows, r, rows - 1), (steps, 0, depth), right, result)


@kernel
def forward(start: int, stop: int, arrays: Any, mask: Any, scale: float, panel: Any, tables: Any) -> None:
    """Each of the first three axes of `mask` is as long as that of the weights, or 1."""
    q, k, v, weights, y = arrays
    _, heads, length, keys = weights.shape
    for head in range(start, stop):
        p = weights.reshape(-1), head * length * keys, length, keys, keys, 1
        _multiply(_head(q, head), _transposed(_head(k, head)), p, panel, tables)
        mask_rows = (head // heads % mask.shape[0] * mask.shape[1] + head % mask.shape[1]) * mask.shape[2]
        for i in range(length):
            at, mask_at = p[1] + i * keys, (mask_rows + i % mask.shape[2]) * keys
            for j in range(0, keys, lanes(q)):
                n = keys - j
                store(weights, at + j, n, multiply_add(load(weights, at + j, n), scale, load(mask, mask_at + j, n)))
            softmax_row(weights, weights, at, at + keys)
        _multiply(p, _head(v, head), _head(y, head), panel, tables)


@kernel
def backward(start: int, stop: int, arrays: Any, scale: float, scores: Any, panel: Any, tables: Any) -> None:
    """`scores` is scratch memory for the gradient of one head's scores."""
    q, k, v, weights, grad, q_grad, k_grad, v_grad = arrays
    _, _, length, keys = weights.shape
    for head in range(start, stop):
        own = weights.reshape(-1)[head * length * keys :]
        p, s = (own, 0, length, keys, keys, 1), (scores, 0, length, keys, keys, 1)
        _multiply(_transposed(p), _head(grad, head), _head(v_grad, head), panel, tables)
        _multiply(_head(grad, head), _transposed(_head(v, head)), s, panel, tables)
        for at in range(0, length * keys, keys):
            softmax_row_backward(own, scores, scores, at, at + keys, scale)
        _multiply(s, _head(k, head), _head(q_grad, head), panel, tables)
        _multiply(_transposed(s), _head(q, head), _head(k_grad, head), panel, tables)
