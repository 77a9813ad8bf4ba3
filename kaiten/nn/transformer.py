"""The transformer of "Attention Is All You Need", and its parts.

Sequences are (L, N, E), or (N, L, E) with `batch_first`, or (L, E). Masks are those of `MultiheadAttention`: a boolean
one is true where attention is *forbidden*. An `is_causal` hides the later positions by itself, with no mask beside it.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import functions as F
from ..core.array import NdArray, asarray
from ..guards.arguments import choice, integer
from ..support.types import ArrayLike
from . import init
from .attention import MultiheadAttention
from .common import cast
from .containers import ModuleList
from .dropout import Dropout
from .linear import Linear
from .module import Module
from .normalization import LayerNorm

Activation = str | Callable[[Any], Any]


class _Layer(Module):
    """Blocks of attention and then a two-layer perceptron, each added to its input, with a norm after or before."""

    _attentions: tuple[str, ...]

    self_attn: MultiheadAttention
    norm1: LayerNorm
    norm2: LayerNorm
    dropout1: Dropout
    dropout2: Dropout

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        for name in self._attentions:
            setattr(self, name, MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first))
        self.linear1, self.dropout = Linear(d_model, dim_feedforward, bias), Dropout(dropout)
        self.linear2, blocks = Linear(dim_feedforward, d_model, bias), range(1, len(self._attentions) + 2)
        vars(self).update({f"norm{i}": LayerNorm(d_model, layer_norm_eps, bias=bias) for i in blocks})
        vars(self).update({f"dropout{i}": Dropout(dropout) for i in blocks})
        if not callable(activation):
            activation = getattr(F, choice(type(self).__name__, "activation", activation, ("relu", "gelu")))
        self.activation: Any = activation
        self.norm_first = norm_first

    def _residuals(self, x: ArrayLike, *blocks: tuple[Module, Callable[[NdArray], Any]]) -> Any:
        x = cast(x, vars(self.linear1).get("weight"))  # reading a weight that is derived may move its estimate
        for norm, block in blocks:
            x = x + block(norm(x)) if self.norm_first else norm(x + block(x))
        return x

    def _sa_block(self, x: NdArray, attn_mask: ArrayLike, key_padding_mask: ArrayLike, is_causal: bool = False) -> Any:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _perceptron(self, x: NdArray) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attend(layer: Module, x: NdArray, memory: ArrayLike, mask: ArrayLike, padding: ArrayLike, is_causal: bool) -> Any:
    # The options go by name, so that a pre-hook can ask for the weights.
    options = dict(attn_mask=mask, key_padding_mask=padding, need_weights=False, is_causal=is_causal)
    return layer(x, memory, memory, **options)[0]


class TransformerEncoderLayer(_Layer):
    """Self-attention and then a two-layer perceptron, each added to its input, with a layer norm after or before."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: ArrayLike,
        src_mask: ArrayLike = None,
        src_key_padding_mask: ArrayLike = None,
        is_causal: bool = False,
    ) -> Any:
        return self._residuals(
            src,
            (self.norm1, lambda x: self._sa_block(x, src_mask, src_key_padding_mask, is_causal)),
            (self.norm2, self._ff_block),
        )

    def _ff_block(self, x: NdArray) -> Any:
        return self.dropout2(self._perceptron(x))


class TransformerDecoderLayer(_Layer):
    """A `TransformerEncoderLayer` with a third block between the two, which attends to the encoder's `memory`."""

    _attentions = "self_attn", "multihead_attn"

    multihead_attn: MultiheadAttention
    norm3: LayerNorm
    dropout3: Dropout

    def forward(
        self,
        tgt: ArrayLike,
        memory: ArrayLike,
        tgt_mask: ArrayLike = None,
        memory_mask: ArrayLike = None,
        tgt_key_padding_mask: ArrayLike = None,
        memory_key_padding_mask: ArrayLike = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._residuals(
            tgt,
            (self.norm1, lambda x: self._sa_block(x, tgt_mask, tgt_key_padding_mask, tgt_is_causal)),
            (self.norm2, lambda x: self._mha_block(x, memory, memory_mask, memory_key_padding_mask, memory_is_causal)),
            (self.norm3, self._ff_block),
        )

    def _mha_block(
        self, x: NdArray, mem: ArrayLike, attn_mask: ArrayLike, key_padding_mask: ArrayLike, is_causal: bool = False
    ) -> Any:
        return self.dropout2(_attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: NdArray) -> Any:
        return self.dropout3(self._perceptron(x))


class _Stack(Module):
    def _repeat(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        op = type(self).__name__
        if not isinstance(layer, Module):
            raise TypeError(f"{op}: the layer to repeat must be a Module object, got {layer!r}")
        self.num_layers = integer(op, "num_layers", num_layers, 0)
        self.layers, self.norm = ModuleList(copy.deepcopy(layer) for _ in range(num_layers)), norm

    def _through(self, x: ArrayLike, *args: ArrayLike, **options: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **options)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of `encoder_layer`, which all start with its weights, and then `norm` if there is one.

    The last two arguments choose between PyTorch's ways to one result, and kaiten has only one way. A position that is
    padding gets an output like any other.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        self._repeat(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: ArrayLike,
        mask: ArrayLike = None,
        src_key_padding_mask: ArrayLike = None,
        is_causal: bool | None = None,
    ) -> Any:
        return self._through(src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal))


class TransformerDecoder(_Stack):
    """`num_layers` copies of `decoder_layer`, which all start with its weights, and then `norm` if there is one."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        self._repeat(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: ArrayLike,
        memory: ArrayLike,
        tgt_mask: ArrayLike = None,
        memory_mask: ArrayLike = None,
        tgt_key_padding_mask: ArrayLike = None,
        memory_key_padding_mask: ArrayLike = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._through(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder of `src`, and a decoder of `tgt` that attends to it. Embeddings and positions are left to you.

    >>> model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True)
    >>> model(np.zeros((3, 7, 8)), np.zeros((3, 5, 8)), tgt_is_causal=True).shape
    (3, 5, 8)
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        def stack(kind: Any, layer: Any, count: int) -> Any:
            one = layer(
                d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first, bias
            )
            return kind(one, count, LayerNorm(d_model, layer_norm_eps, bias=bias))

        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self.encoder: Any = custom_encoder
        self.decoder: Any = custom_decoder
        if custom_encoder is None:
            self.encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            self.decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every matrix afresh, by Glorot's rule, which is also what makes the copied layers differ."""
        for p in self.parameters():
            if p.ndim > 1:
                init.xavier_uniform_(p)

    def forward(
        self,
        src: ArrayLike,
        tgt: ArrayLike,
        src_mask: ArrayLike = None,
        tgt_mask: ArrayLike = None,
        memory_mask: ArrayLike = None,
        src_key_padding_mask: ArrayLike = None,
        tgt_key_padding_mask: ArrayLike = None,
        memory_key_padding_mask: ArrayLike = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self.decoder(
            tgt,
            self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal),
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(sz: int, *, dtype: DTypeLike = np.float32) -> NdArray:
        """The causal mask, as numbers to add to the scores.

        >>> print(nn.Transformer.generate_square_subsequent_mask(2))
        [[  0. -inf]
         [  0.   0.]]
        """
        allowed = np.tri(integer("generate_square_subsequent_mask", "sz", sz, 0), dtype=bool)
        return asarray(np.where(allowed, 0, -np.inf).astype(dtype))
