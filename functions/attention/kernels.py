"""The Numba kernels of attention. Each takes a range of the heads of all samples, and finishes one while it is cached.

Queries, keys, values and their gradients are (N, length, heads, features), and the weights are (N, heads, L, S).
"""

from typing import Any

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.kernels import multiply_small
from kaiten.runtime.special import softmax_row, softmax_row_backward
from kaiten.runtime.vectors import lanes, load, multiply_add, store


@helper
def _head(x: Any, head: int) -> Any:
    """One head's matrix, as `multiply_small` takes it."""
    _, length, heads, features = x.shape
    start = (head // heads * length * heads + head % heads) * features
    return x.reshape(-1), start, length, features, heads * features, 1


@helper
def _transposed(a: Any) -> Any:
    return a[0], a[1], a[3], a[2], a[5], a[4]


@kernel
def forward(start: int, stop: int, arrays: Any, mask: Any, scale: float, panel: Any, tables: Any) -> None:
    """Each of the first three axes of `mask` is as long as that of the weights, or 1."""
    q, k, v, weights, y = arrays
    _, heads, length, keys = weights.shape
    for head in range(start, stop):
        p = weights.reshape(-1), head * length * keys, length, keys, keys, 1
        multiply_small(_head(q, head), _transposed(_head(k, head)), p, panel, tables)
        mask_rows = (head // heads % mask.shape[0] * mask.shape[1] + head % mask.shape[1]) * mask.shape[2]
        for i in range(length):
            at, mask_at = p[1] + i * keys, (mask_rows + i % mask.shape[2]) * keys
            for j in range(0, keys, lanes(q)):
                n = keys - j
                store(weights, at + j, n, multiply_add(load(weights, at + j, n), scale, load(mask, mask_at + j, n)))
            softmax_row(weights, weights, at, at + keys)
        multiply_small(p, _head(v, head), _head(y, head), panel, tables)


@kernel
def backward(start: int, stop: int, arrays: Any, scale: float, scores: Any, panel: Any, tables: Any) -> None:
    """`scores` is scratch memory for the gradient of one head's scores."""
    q, k, v, weights, grad, q_grad, k_grad, v_grad = arrays
    _, _, length, keys = weights.shape
    for head in range(start, stop):
        own = weights.reshape(-1)[head * length * keys :]
        p, s = (own, 0, length, keys, keys, 1), (scores, 0, length, keys, keys, 1)
        multiply_small(_transposed(p), _head(grad, head), _head(v_grad, head), panel, tables)
        multiply_small(_head(grad, head), _transposed(_head(v, head)), s, panel, tables)
        for at in range(0, length * keys, keys):
            softmax_row_backward(own, scores, scores, at, at + keys, scale)
        multiply_small(s, _head(k, head), _head(q_grad, head), panel, tables)
        multiply_small(_transposed(s), _head(q, head), _head(k_grad, head), panel, tables)
