"""Attention layers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import functions as F
from ..core.array import NdArray, asarray
from ..guards.arguments import choice, drop_chance, integer, unsupported
from ..support.types import ArrayLike, Shape
from . import init
from .common import cast
from .dropout import Dropout
from .linear import Linear
from .module import Module, Parameter
from .normalization import LayerNorm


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
    """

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
        unsupported(op, add_bias_kv=add_bias_kv, add_zero_attn=add_zero_attn)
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

    def _heads(self, inputs: list[NdArray]) -> list[NdArray]:
        """The queries, keys and values of (N, L, E) inputs, each as (N, heads, L, E / heads)."""
        thirds = [slice(i * self.embed_dim, (i + 1) * self.embed_dim) for i in range(3)]
        if self.in_proj_weight is None:
            weights: list[NdArray] = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        else:
            weights = [self.in_proj_weight[third] for third in thirds]
        biases = [None if self.in_proj_bias is None else self.in_proj_bias[third] for third in thirds]
        split = self.num_heads, self.embed_dim // self.num_heads
        return [y.reshape(*y.shape[:2], *split).swapaxes(1, 2) for y in map(F.linear, inputs, weights, biases)]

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
        given = [cast(x, self.out_proj.weight) for x in (query, key, value)]
        batched = given[0].ndim == 3
        fits = {x.ndim for x in given} in ({2}, {3}) and [x.shape[-1] for x in given] == [
            self.embed_dim,
            self.kdim,
            self.vdim,
        ]
        if fits:
            q, k, v = inputs = [x[None] if not batched else x if self.batch_first else x.swapaxes(0, 1) for x in given]
        if not fits or len(q) != len(k) or k.shape[:2] != v.shape[:2]:
            raise ValueError(
                f"query {given[0].shape}, key {given[1].shape} and value {given[2].shape} must agree in batch, have "
                f"{self.embed_dim}, {self.kdim} and {self.vdim} features, and give one value for each key"
            )
        (batch, length), keys = q.shape[:2], k.shape[1]
        mask = None
        if attn_mask is not None:
            mask = _mask("attn_mask", attn_mask, (length, keys), (batch * self.num_heads, length, keys))
            mask = mask if mask.ndim == 2 else mask.reshape(batch, self.num_heads, length, keys)
        if key_padding_mask is not None:
            padding = _mask("key_padding_mask", key_padding_mask, (batch, keys) if batched else (keys,))
            mask = padding.reshape(batch, 1, 1, keys) + (0 if mask is None else mask)

        q, k, v = self._heads(inputs)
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


class TransformerEncoderLayer(Module):
    """Self-attention and then a two-layer perceptron, each added to its input, with a layer norm after or before."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Any], Any] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first)
        self.linear1, self.linear2 = Linear(d_model, dim_feedforward, bias), Linear(dim_feedforward, d_model, bias)
        self.norm1, self.norm2 = (LayerNorm(d_model, layer_norm_eps, bias=bias) for _ in range(2))
        self.dropout, self.dropout1, self.dropout2 = (Dropout(dropout) for _ in range(3))
        if isinstance(activation, str):
            activation = getattr(F, choice("TransformerEncoderLayer", "activation", activation, ("relu", "gelu")))
        self.activation: Any = activation
        self.norm_first = norm_first

    def forward(
        self,
        src: ArrayLike,
        src_mask: ArrayLike = None,
        src_key_padding_mask: ArrayLike = None,
        is_causal: bool = False,
    ) -> Any:
        def attend(x: NdArray) -> Any:
            y, _ = self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal)
            return self.dropout1(y)

        def transform(x: NdArray) -> Any:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        x = cast(src, self.linear1.weight)
        for norm, block in [(self.norm1, attend), (self.norm2, transform)]:
            x = x + block(norm(x)) if self.norm_first else norm(x + block(x))
        return x
