"""Attention."""

import math
from typing import Any

import numpy as np

from kaiten.core.access import unwrap
from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite
from kaiten.core.peeking import constant, rarely
from kaiten.core.random import Seed
from kaiten.guards.arguments import drop_chance, in_single_precision, number, same_dtype
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Plain, Shape

from ..activation.softmax import softmax
from ..dropout import dropout

LONGEST_FUSED = 256  # beyond this, one head's weights crowd the cache


@composite
@in_single_precision
def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    rng: Seed = None,
    return_weights: bool = False,
) -> Any:
    """`softmax(query @ key.mT * scale) @ value`, for shapes (..., L, E), (..., S, E) and (..., S, V).

    `scale` defaults to `1 / sqrt(E)`. A boolean `attn_mask` is true where a query *may* look, and a float one is added
    to the scores; with `is_causal`, query `i` sees no key after `i`. A query that may look nowhere gives zeros, and
    a key or value that is hidden from it, by false or by -inf, may hold anything.

    With `enable_gqa`, keys and values may have fewer heads, on axis -3. Each then serves a group of neighbouring heads.

    >>> F.scaled_dot_product_attention(np.zeros((2, 1)), np.zeros((2, 1)), [[2.0], [4.0]], is_causal=True)
    NdArray([[2.],
             [3.]])
    """
    op = "scaled_dot_product_attention"
    q, k, v = same_dtype(op, query, key, value)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"{op}: query {q.shape}, key {k.shape} and value {v.shape} must be (..., L, E), (..., S, E) and (..., S, V)"
        )
    if enable_gqa:
        k, v = _shared_out(op, q, k), _shared_out(op, q, v)
        options: Any = dict(scale=scale, rng=rng, return_weights=return_weights)
        return scaled_dot_product_attention(q, k, v, attn_mask, dropout_p, is_causal, **options)
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else number(op, "scale", scale)
    try:
        shape = (*np.broadcast_shapes(q.shape[:-2], k.shape[:-2]), q.shape[-2], k.shape[-2])
        if v.shape[:-2] != k.shape[:-2]:
            np.broadcast_shapes(shape[:-2], v.shape[:-2])
    except ValueError:
        raise ValueError(
            f"{op}: the leading axes of query {q.shape}, key {k.shape} and value {v.shape} do not broadcast; "
            "for fewer heads of keys than of queries, pass enable_gqa=True"
        ) from None
    mask = None if attn_mask is None else _additive(op, asarray(attn_mask), shape, q.dtype)
    if is_causal:
        mask = np.where(np.tri(*shape[-2:]) > 0, q.dtype.type(0) if mask is None else mask, -np.inf)
    if mask is not None and not all(map(_is_tame, (q, k, v))):
        return _attend_warily(q * scale, k, v, mask, dropout_p, rng)[slice(None) if return_weights else 0]
    blind = np.False_ if mask is None else (mask == -np.inf).all(-1, keepdims=True)
    if not (return_weights or drop_chance(op, dropout_p) or rarely(blind)):
        return kernel_for(attend, unwrap(q), _fused_cost(q, k, v, mask), "f")(q, k, v, mask, scale)
    scores = (q * scale) @ k.mT
    if mask is None:
        weights = softmax(scores)
    else:
        weights = softmax(scores + np.where(blind, 0, mask)) * ~blind if rarely(blind) else softmax(scores + mask)
    weights = dropout(weights, dropout_p, rng=rng)
    return (weights @ v, weights) if return_weights else weights @ v


def _shared_out(op: str, q: NdArray, x: NdArray) -> Any:
    """The keys or the values, with a head for each head of the queries."""
    if min(q.ndim, x.ndim) < 3 or not x.shape[-3] or q.shape[-3] % x.shape[-3]:
        raise ValueError(
            f"{op}: with enable_gqa, the heads of {x.shape} must divide those of query {q.shape}, on axis -3"
        )
    if q.shape[-3] == x.shape[-3]:
        return x
    # The copies are made with each position's heads side by side, which is how the fused form reads them.
    *batch, heads, length, features = x.shape
    spread = np.broadcast_to(x.swapaxes(-3, -2)[..., None, :], (*batch, length, heads, q.shape[-3] // heads, features))
    return spread.reshape(*batch, length, q.shape[-3], features).swapaxes(-3, -2)


def attend(q: Any, k: Any, v: Any, mask: Any, scale: float) -> Any:
    """The usual case, in which every query may look somewhere and no weight is dropped."""
    scores = (q * scale) @ k.mT
    return softmax(scores if mask is None else scores + mask) @ v


def _is_tame(x: NdArray) -> bool:
    """Whether products with `x` stay finite, so that a weight of zero is enough to hide them."""
    limit = np.finfo(x.dtype).max ** 0.4
    values = constant(x)
    return not (x.size and rarely(~((-limit < values.min()) & (values.max() < limit))))


def _attend_warily(q: Any, k: Any, v: Any, mask: Any, dropout_p: float, rng: Seed) -> tuple[NdArray, NdArray]:
    """Masked attention, and its weights, where the inputs may hold NaNs or infinities.

    A matrix product cannot skip a term. So each is taken twice, as it is and with zeros for those numbers, and an
    element comes from the first only if the mask lets one of them reach it.
    """
    allowed = np.broadcast_to(plain(mask) != -np.inf, np.broadcast_shapes(mask.shape, (q.shape[-2], k.shape[-2])))
    bad_q, bad_k, bad_v = (~np.isfinite(x.data) for x in (q, k, v))

    def product(a: Any, bad_a: Any, b: Any, bad_b: Plain, reached: Plain) -> Any:
        clean = np.where(bad_a, 0, a) @ np.where(bad_b, 0, b)
        return np.where(reached, a @ b, clean) if reached.any() else clean

    with errstate(invalid="ignore", over="ignore"):
        scores = product(q, bad_q, k.mT, bad_k.mT, allowed & (bad_q.any(-1)[..., None] | bad_k.any(-1)[..., None, :]))
        hidden = np.where(allowed.any(-1, keepdims=True), -np.inf, 0).astype(q.dtype)
        weights = dropout(np.where(allowed, softmax(np.where(allowed, scores + mask, hidden)), 0), dropout_p, rng=rng)
        return product(weights, False, v, bad_v, allowed.astype(np.float32) @ bad_v > 0), weights


def _fused_cost(q: NdArray, k: NdArray, v: NdArray, mask: Any) -> float:
    alike = q.ndim == k.ndim == v.ndim == 4 and q.shape[:2] == k.shape[:2] == v.shape[:2]
    fits = alike and all(x.size and max(x.shape[2:]) <= LONGEST_FUSED for x in (q, k, v))
    learned = isinstance(mask, NdArray) and mask.requires_grad
    return q.size * k.shape[2] / 64 if fits and not learned else 0


def _additive(op: str, mask: NdArray, shape: Shape, dtype: np.dtype[Any]) -> Any:
    """A mask as numbers to add to scores of `shape`."""
    if not 1 <= mask.ndim <= len(shape) or any(n not in (1, m) for n, m in zip(mask.shape[::-1], shape[::-1])):
        raise ValueError(f"{op}: attn_mask {mask.shape} does not broadcast to the scores {shape}")
    if mask.dtype.kind not in "bf":
        raise TypeError(f"{op}: attn_mask must hold booleans or floats, got {mask.dtype}")
    return asarray(np.where(mask, 0.0, -np.inf) if mask.dtype.kind == "b" else mask, dtype)
