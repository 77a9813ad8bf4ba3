"""`torch.nn.functional`: a table of kaiten's functions, and of a few that are composed from them."""

from __future__ import annotations

import functools
from typing import Any

from ... import functions as _F
from .._paths import missing as _missing
from .._tables import enter as _enter
from .._tables import mirror as _mirror
from .._tables import writing as _writing
from . import _activations, _composed, _losses
from ._respelling import respelled as _respelled
from ._respelling import with_inplace as _with_inplace
from ._views import multi_head_attention_forward as _attention


def _ranks(names: str) -> list[str]:
    return [f"{name}{rank}d" for name in names.split() for rank in (1, 2, 3)]


def _source(name: str) -> Any:
    return next(vars(home)[name] for home in (_activations, _losses, _composed, _F) if name in vars(home))


_IN_PLACE = """relu relu6 elu celu selu leaky_relu rrelu hardtanh threshold silu mish hardsigmoid hardswish
    dropout dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout"""
_AS_THEY_ARE = """linear prelu gelu glu sigmoid tanh logsigmoid softplus softsign tanhshrink hardshrink softshrink
    softmax log_softmax softmin gumbel_softmax batch_norm instance_norm layer_norm group_norm
    rms_norm local_response_norm normalize cosine_similarity pairwise_distance pdist embedding
    embedding_bag pad unfold fold pixel_shuffle pixel_unshuffle channel_shuffle interpolate
    upsample upsample_nearest upsample_bilinear grid_sample affine_grid gaussian_nll_loss ctc_loss"""
_RANKED = "conv conv_transpose max_pool avg_pool adaptive_max_pool adaptive_avg_pool lp_pool"

# The parameters of the losses. `old` stands for `size_average reduce reduction`.
_LOSSES = dict(
    mse_loss="input target old weight",
    l1_loss="input target old weight",
    smooth_l1_loss="input target old beta",
    huber_loss="input target reduction delta weight",
    kl_div="input target old log_target",
    poisson_nll_loss="input target log_input full size_average eps reduce reduction",
    binary_cross_entropy="input target weight old",
    binary_cross_entropy_with_logits="input target weight old pos_weight",
    nll_loss="input target weight size_average ignore_index reduce reduction",
    cross_entropy="input target weight size_average ignore_index reduce reduction label_smoothing",
    hinge_embedding_loss="input target margin old",
    soft_margin_loss="input target old",
    multilabel_soft_margin_loss="input target weight old",
    multi_margin_loss="input target p margin weight old",
    multilabel_margin_loss="input target old",
    margin_ranking_loss="input1 input2 target margin old",
    cosine_embedding_loss="input1 input2 target margin old",
    triplet_margin_loss="anchor positive negative margin p eps swap old",
    triplet_margin_with_distance_loss="anchor positive negative distance_function margin swap reduction",
)
_WARNS_OF_BROADCAST = dict.fromkeys(["mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"], True)
_WARNS_OF_BROADCAST |= dict(kl_div=False, poisson_nll_loss=False)

_TABLE = {name: _respelled(_source(name)) for name in _AS_THEY_ARE.split() + _ranks(_RANKED)}
_TABLE |= {name: _with_inplace(_respelled(_source(name))) for name in _IN_PLACE.split()}
_TABLE |= {name: _respelled(_source(name), indices="indices") for name in _ranks("max_unpool")}
for _name, _order in _LOSSES.items():
    _loss = _source(_name)
    _loss = _losses.broadcasting(_loss, _WARNS_OF_BROADCAST[_name]) if _name in _WARNS_OF_BROADCAST else _loss
    _TABLE[_name] = _respelled(_loss, _order.replace("old", "size_average reduce reduction"), x1="input1", x2="input2")
_TABLE |= dict(
    bilinear=_respelled(_F.bilinear, x1="input1", x2="input2"),
    one_hot=_respelled(_F.one_hot, x="tensor"),
    scaled_dot_product_attention=_respelled(
        _F.scaled_dot_product_attention, "query key value attn_mask dropout_p is_causal scale enable_gqa"
    ),
    multi_head_attention_forward=_mirror(_attention),
)
for _name in _ranks("max_pool adaptive_max_pool"):
    _TABLE[f"{_name}_with_indices"] = functools.partial(_TABLE[_name], return_indices=True)
for _name in ["relu", "elu", "celu", "selu", "leaky_relu", "rrelu", "hardtanh", "threshold"]:
    _TABLE[f"{_name}_"] = _writing(_TABLE[_name], f"{_name}_")

# Those that `torch` itself has too.
for _name in "prelu", "hardshrink":
    _enter(_TABLE[_name], _name)
_IN_TORCH = """celu celu_ selu selu_ rrelu rrelu_ threshold threshold_ bilinear avg_pool1d adaptive_avg_pool1d
    layer_norm group_norm rms_norm cosine_similarity pairwise_distance pdist pixel_shuffle
    pixel_unshuffle channel_shuffle"""
for _name in _IN_TORCH.split() + _ranks("conv conv_transpose max_pool"):
    _enter(_TABLE[_name], _name, method=False)
for _name in "dropout", "alpha_dropout", "feature_alpha_dropout":
    _enter(_respelled(_source(_name), training="train"), _name, method=False)

for _function in _TABLE.values():
    _function.__module__ = __name__  # where pickle will look for it

__all__ = sorted(_TABLE)
__getattr__ = _missing(__name__)
globals().update(_TABLE)
