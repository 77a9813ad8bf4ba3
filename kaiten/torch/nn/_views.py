"""The way between a layer of the mirror and the one of kaiten's whose code it runs."""

from __future__ import annotations

from typing import Any

from ... import nn
from ...nn.lazy import Unsized
from .._tensor import Tensor, box, lacks
from ._registry import as_kind, register
from .parameter import Parameter, UninitializedBuffer, UninitializedParameter

LAYERS: dict[str, Any] = {}  # the mirror's classes, by name


def blank(kind: type, **attributes: Any) -> Any:
    layer: Any = object.__new__(kind)
    vars(layer).update(attributes)
    return layer


def view(module: Any, kind: type) -> Any:
    """A layer of kaiten's `kind` with the attributes that `module` has just now, and in the same arrays."""
    own = vars(module)
    if "_derived" in own:
        own = own | {name: getattr(module, name) for name in own["_derived"]}
    layer: Any = object.__new__(kind)
    layer.__dict__ = {name: x._x if isinstance(x, Tensor) else x for name, x in own.items()}
    return layer


def adopt(module: Any, layer: nn.Module) -> Any:
    """Give `module` the attributes of a new layer of kaiten's: its arrays as Tensors, and its layers as mirrors."""
    for name, value in vars(layer).items():
        if isinstance(value, nn.Module):
            mirror = blank(LAYERS[type(value).__name__], training=True)
            register(module, name, adopt(mirror, value), "module")
        elif name in layer._buffer_names:
            tensor = as_kind(box(value), UninitializedBuffer) if isinstance(value, Unsized) else box(value)
            register(module, name, tensor, "buffer")
        elif isinstance(value, nn.Parameter):
            kind = UninitializedParameter if isinstance(value, Unsized) else Parameter
            register(module, name, as_kind(box(value), kind), "parameter")
        elif value is None and name.endswith(("weight", "bias", "_ih", "_hh")):
            register(module, name, None, "parameter")
        elif name != "_buffer_names":
            vars(module)[name] = value
    return module


def multi_head_attention_forward(
    query: Any,
    key: Any,
    value: Any,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Any,
    out_proj_bias: Any,
    training: bool = True,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
    static_k: Any = None,
    static_v: Any = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> Any:
    if static_k is not None or static_v is not None:
        lacks("multi_head_attention_forward's static_k and static_v")
    layer = blank(
        nn.MultiheadAttention,
        **dict(embed_dim=embed_dim_to_check, kdim=key.shape[-1], vdim=value.shape[-1], num_heads=num_heads),
        **dict(in_proj_weight=None if use_separate_proj_weight else in_proj_weight, in_proj_bias=in_proj_bias),
        **dict(q_proj_weight=q_proj_weight, k_proj_weight=k_proj_weight, v_proj_weight=v_proj_weight),
        **dict(bias_k=bias_k, bias_v=bias_v, add_zero_attn=add_zero_attn, dropout=dropout_p, training=training),
        out_proj=blank(nn.Linear, weight=out_proj_weight, bias=out_proj_bias).forward,
        batch_first=False,
    )
    return layer.forward(query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal)
