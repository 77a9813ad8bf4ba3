"""The attention layer."""

from typing import Any

import numpy as np

from .. import functions as F
from ..core.array import NdArray, asarray
from ..guards.arguments import drop_chance, integer
from ..support.types import ArrayLike, Shape
from . import init
from .common import cast
from .linear import Linear
from .module import Module, Parameter


def _projection(rows: int, columns: int) -> Parameter:
    return Parameter(init.xavier_uniform_(np.empty((rows, columns), np.float32)))


def _mask(name: str, mask: ArrayLike, *shapes: Shape) -> NdArray:
    """A mask as numbers to add to the scores."""
    array = asarray(mask)
    if array.shape not in shapes:
        raise ValueError(f"{name} has shape {array.shape}, but these inputs need {' or '.join(map(str, shapes))}")
    if array.dtype.kind not in "bf":
        raise TypeError(f"{name} must hold booleans or floats, got {array.dtype}")
    return asarray(np.where(array, -np.inf, 0)) if array.dtype.kind == "b" else array


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in `num_heads` slices of them, and projects the result.

    Inputs are (L, N, E), or (N, L, E) with `batch_first`, or (L, E). It returns the result and the attention weights.
    As in PyTorch, a boolean mask here is true where attention is *forbidden*.

    `add_bias_kv` adds a learned key and value, and `add_zero_attn` a pair of zeros, which no mask hides.
    """

    add_zero_attn = False

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        op = "MultiheadAttention"
        if integer(op, "embed_dim", embed_dim, 1) % integer(op, "num_heads", num_heads, 1):
            raise ValueError(f"{op}: embed_dim {embed_dim} does not divide into {num_heads} heads")
        self.embed_dim, self.num_heads, self.batch_first = embed_dim, num_heads, batch_first
        self.dropout, self.kdim, self.vdim = drop_chance(op, dropout), kdim or embed_dim, vdim or embed_dim
        self.in_proj_weight = _projection(3 * embed_dim, embed_dim) if self.kdim == self.vdim == embed_dim else None
        if self.in_proj_weight is None:
            widths = embed_dim, self.kdim, self.vdim
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (_projection(embed_dim, n) for n in widths)
        self.in_proj_bias = Parameter(np.zeros(3 * embed_dim, np.float32)) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias.data)
        self.bias_k, self.bias_v = (
            Parameter(init.xavier_normal_(np.empty((1, 1, embed_dim), np.float32))) if add_bias_kv else None
            for _ in range(2)
        )
        self.add_zero_attn = add_zero_attn

    @property
    def head_dim(self) -> int:
        return self.embed_dim // self.num_heads

    def _weights(self) -> list[NdArray]:
        joined = self.in_proj_weight
        return [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight] if joined is None else [joined]

    def _extras(self) -> list[NdArray | None]:
        """What is added to the queries, the keys and the values. A class's default would upset the order of keys."""
        return [None, getattr(self, "bias_k", None), getattr(self, "bias_v", None)]

    def reset_parameters(self) -> None:
        for weight in self._weights():
            init.xavier_uniform_(weight)
        self.out_proj.reset_parameters()
        for bias in self.in_proj_bias, self.out_proj.bias:
            if bias is not None:
                init.zeros_(bias)
        for extra in self._extras():
            if extra is not None:
                init.xavier_normal_(extra)

    def _heads(self, inputs: list[NdArray]) -> list[NdArray]:
        """The queries, keys and values of (N, L, E) inputs, each as (N, heads, L, E / heads)."""
        thirds, weights = [slice(i * self.embed_dim, (i + 1) * self.embed_dim) for i in range(3)], self._weights()
        weights = weights if len(weights) == 3 else [weights[0][third] for third in thirds]
        biases = [None if self.in_proj_bias is None else self.in_proj_bias[third] for third in thirds]
        # An input that serves twice is flattened once, which for (L, N, E) takes a copy.
        rows = {id(x): x for x in inputs}
        rows = {key: x.reshape(x.shape[0] * x.shape[1], x.shape[2]) for key, x in rows.items()}
        heads: list[NdArray] = []
        for x, weight, bias, extra in zip(inputs, weights, biases, self._extras()):
            y: Any = F.linear(rows[id(x)], weight, bias).reshape(*x.shape[:2], self.num_heads, self.head_dim)
            more: list[Any] = [] if extra is None else [extra.reshape(y.shape[2:])]
            more += [y.dtype.type(0)] if self.add_zero_attn and heads else []
            if more:
                y = np.concatenate([y, *[np.broadcast_to(row, (len(y), 1, *y.shape[2:])) for row in more]], 1)
            heads.append(y.swapaxes(1, 2))
        return heads

    def _inputs(self, *given: ArrayLike) -> tuple[list[NdArray], bool]:
        """The query, key and value as (N, L, E), and whether they came with a batch axis."""
        like, widths = self._weights()[0], [self.embed_dim, self.kdim, self.vdim]
        distinct = {key: cast(x, like) for key, x in {id(x): x for x in given}.items()}
        q, k, v = arrays = [distinct[id(x)] for x in given]
        batched = q.ndim == 3
        if {x.ndim for x in arrays} in ({2}, {3}) and [x.shape[-1] for x in arrays] == widths:
            for key, x in distinct.items():
                distinct[key] = x[None] if not batched else x if self.batch_first else x.swapaxes(0, 1)
            inputs = [distinct[id(x)] for x in given]
            if len(inputs[0]) == len(inputs[1]) and k.shape[:-1] == v.shape[:-1]:
                return inputs, batched
        raise ValueError(
            f"query {q.shape}, key {k.shape} and value {v.shape} must agree in batch, have "
            f"{self.embed_dim}, {self.kdim} and {self.vdim} features, and give one value for each key"
        )

    def forward(
        self,
        query: ArrayLike,
        key: ArrayLike,
        value: ArrayLike,
        key_padding_mask: ArrayLike = None,
        need_weights: bool = True,
        attn_mask: ArrayLike = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[NdArray, NdArray | None]:
        inputs, batched = self._inputs(query, key, value)
        (batch, length), keys = inputs[0].shape[:2], inputs[1].shape[1]
        mask: Any = None
        if attn_mask is not None:
            mask = _mask("attn_mask", attn_mask, (length, keys), (batch * self.num_heads, length, keys))
            mask = mask if mask.ndim == 2 else mask.reshape(batch, self.num_heads, length, keys)
        if key_padding_mask is not None:
            padding = _mask("key_padding_mask", key_padding_mask, (batch, keys) if batched else (keys,))
            mask = padding.reshape(batch, 1, 1, keys) + (0 if mask is None else mask)

        q, k, v = self._heads(inputs)
        if (added := k.shape[2] - keys) and (is_causal or mask is not None):
            if is_causal:
                mask, is_causal = np.where(np.tri(length, keys) > 0, 0 if mask is None else mask, -np.inf), False
            mask = np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(0, added)])
        result = F.scaled_dot_product_attention(
            q, k, v, mask, self.dropout * self.training, is_causal, return_weights=need_weights
        )
        y, weights = result if need_weights else (result, None)
        y = self.out_proj(y.swapaxes(1, 2).reshape(batch, length, self.embed_dim))
        y = y[0] if not batched else y if self.batch_first else y.swapaxes(0, 1)
        if weights is None:
            return y, None
        weights = weights.mean(1) if average_attn_weights else weights
        return y, weights if batched else weights[0]
