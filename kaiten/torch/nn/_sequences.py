"""Recurrent layers, attention and the transformer."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ... import nn
from ...core.recording import is_grad_enabled
from ...guards.arguments import choice
from .._devices import check_device
from .._dtypes import default_float
from .._tensor import Tensor, box, unbox
from . import _stateless, _weighted, init  # noqa: F401  (they make the layers that these are built of)
from . import functional as F
from ._making import PLACEMENT, Adopting, Layer, Weighted, adopting, layer, parameters_of, run
from ._views import LAYERS, blank, view
from .containers import ModuleList
from .module import Module
from .utils.rnn import from_kaiten, to_kaiten


class RNNCellBase(Weighted):
    def forward(self, input: Tensor, hx: Any = None) -> Any:
        return run(view(self, self._kind).forward, input, hx)


class RNNBase(Weighted):
    def _complete(self) -> None:
        vars(self).setdefault("proj_size", 0)
        self.mode = self._kind.__name__ + (f"_{self.nonlinearity.upper()}" if self._kind is nn.RNN else "")
        self._flat_weights_names = list(self._parameters)
        count, names = len(self._parameters) // self.num_layers // (1 + self.bidirectional), self._flat_weights_names
        self._all_weights = [names[i : i + count] for i in range(0, len(names), count)]

    @property
    def all_weights(self) -> list[list[Any]]:
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """Nothing: it arranges the weights for a GPU."""

    def forward(self, input: Any, hx: Any = None) -> Any:
        output, state = run(view(self, self._kind).forward, to_kaiten(input), hx)
        return from_kaiten(output), state


class _Attention(Adopting):
    def _complete(self) -> None:
        self.head_dim, self._qkv_same_embed_dim = self.embed_dim // self.num_heads, self.in_proj_weight is not None
        for name in "qkv" * self._qkv_same_embed_dim:
            self.register_parameter(f"{name}_proj_weight", None)
        self.out_proj.__class__ = LAYERS["NonDynamicallyQuantizableLinear"]

    def _as_kaitens(self) -> Any:
        attention = view(self, nn.MultiheadAttention)
        attention.out_proj = blank(_Projection, weight=unbox(self.out_proj.weight), bias=unbox(self.out_proj.bias))
        return attention

    def _reset_parameters(self) -> None:
        self._as_kaitens().reset_parameters()

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> Any:
        options = key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
        return run(self._as_kaitens().forward, query, key, value, *options)


class _Projection(nn.Linear):
    """As in PyTorch, attention only reads the weights of its `out_proj`, and does not draw that one afresh."""

    __call__ = nn.Linear.forward

    def reset_parameters(self) -> None:
        pass


# kaiten's transformer only calls its parts and adds up their results, so its methods work on Tensors as they are.


def _methods(kind: type) -> dict[str, Any]:
    names = "forward", "_sa_block", "_mha_block", "_ff_block", "_perceptron", "_through"
    return {name: getattr(kind, name) for name in names if hasattr(kind, name)} | {"__doc__": kind.__doc__}


class _Block(Layer):
    def _set_up(self, given: dict[str, Any]) -> None:
        placement, activation = {p.name: given.pop(p.name) for p in PLACEMENT}, given.pop("activation")
        check_device(placement["device"])
        for name, part in self._kind(**given).named_children():
            settings = {p.name: vars(part).get(p.name, p.default) for p in parameters_of(type(part))}
            settings |= placement | dict(bias=given["bias"])
            kind = LAYERS[type(part).__name__]
            setattr(self, name, kind(**{key: settings[key] for key in settings.keys() & kind._signature.parameters}))
        if not callable(activation):
            activation = getattr(F, choice(type(self).__name__, "activation", activation, ("relu", "gelu")))
        self.norm_first, self.activation = given["norm_first"], activation

    def _residuals(self, x: Any, *blocks: Any) -> Any:
        for norm, block in blocks:
            x = x + block(norm(x)) if self.norm_first else norm(x + block(x))
        return x


def _get_clones(module: Module, N: int) -> ModuleList:
    return ModuleList(copy.deepcopy(module) for _ in range(N))


class _Stack(Layer):
    def _set_up(self, given: dict[str, Any]) -> None:
        self.layers = _get_clones(given.pop(next(iter(given))), given["num_layers"])
        for name, value in given.items():
            setattr(self, name, value)


def _encode(self: Any, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None) -> Any:
    x, padding = src, src_key_padding_mask
    for block in self.layers:
        x = block(x, src_mask=mask, src_key_padding_mask=padding, is_causal=bool(is_causal))
    if mask is None and padding is not None and _skips_padding(self, src):
        is_padding = padding._x != 0
        is_at_end = (is_padding[:, :-1] <= is_padding[:, 1:]).all()
        x = box(np.where(is_padding[..., None] & is_at_end, 0, x._x))
    return x if self.norm is None else self.norm(x)


def _skips_padding(encoder: Any, src: Any) -> bool:
    """Whether PyTorch would take its short cut, after which the padding at the end of each sequence holds zeros."""
    first = encoder.layers[0]
    if first.training or not encoder.enable_nested_tensor or not isinstance(first, LAYERS["TransformerEncoderLayer"]):
        return False
    attention, activation = first.self_attn, first.activation
    return bool(
        src.ndim == 3
        and attention.batch_first
        and attention.in_proj_bias is not None
        and not (attention.num_heads % 2 or first.norm_first)
        and (activation in (F.relu, F.gelu) or isinstance(activation, (LAYERS["ReLU"], LAYERS["GELU"])))
        and not (is_grad_enabled() and any(x.requires_grad for x in (src, *first.parameters())))
    )


class _Transformer(Layer):
    def _set_up(self, given: dict[str, Any]) -> None:
        shared = {name: given[name] for name in LAYERS["TransformerEncoderLayer"]._signature.parameters}
        for side in "encoder", "decoder":
            if (stack := given[f"custom_{side}"]) is None:
                name, options = f"Transformer{side.title()}", {key: given[key] for key in ("bias", "device", "dtype")}
                norm = LAYERS["LayerNorm"](given["d_model"], given["layer_norm_eps"], **options)
                stack = LAYERS[name](LAYERS[f"{name}Layer"](**shared), given[f"num_{side}_layers"], norm)
            setattr(self, side, stack)
        self._reset_parameters()
        self.d_model, self.nhead, self.batch_first = given["d_model"], given["nhead"], given["batch_first"]

    def _reset_parameters(self) -> None:
        for p in self.parameters():
            if p.ndim > 1:
                init.xavier_uniform_(p)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Any:
        check_device(device)
        return box(nn.Transformer.generate_square_subsequent_mask(sz, dtype=unbox(dtype) or default_float()))


_SIZES = "input_size! hidden_size! "
for _kind in nn.RNN, nn.GRU, nn.LSTM:
    _shown = "proj_size? " * (_kind is nn.LSTM) + "num_layers? bias? batch_first? dropout? bidirectional?"
    adopting(_kind, _SIZES + _shown, RNNBase)
for _cell in nn.RNNCell, nn.GRUCell, nn.LSTMCell:
    adopting(_cell, _SIZES + "bias?" + " nonlinearity?" * (_cell is nn.RNNCell), RNNCellBase)
layer("NonDynamicallyQuantizableLinear", LAYERS["Linear"], parameters_of(nn.Linear))
adopting(nn.MultiheadAttention, base=_Attention)
for _block in nn.TransformerEncoderLayer, nn.TransformerDecoderLayer:
    layer(_block.__name__, _Block, parameters_of(_block), _kind=_block, **_methods(_block))
layer("TransformerEncoder", _Stack, parameters_of(nn.TransformerEncoder)[:-2], forward=_encode)
layer("TransformerDecoder", _Stack, parameters_of(nn.TransformerDecoder)[:-2], **_methods(nn.TransformerDecoder))
layer("Transformer", _Transformer, parameters_of(nn.Transformer), **_methods(nn.Transformer))
