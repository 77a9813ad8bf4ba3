"""The layers and losses that have no parameters."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import functions, nn
from ...guards.arguments import sizes
from .._tables import mirror
from .._tensor import Tensor, box, lacks, unbox
from .._writing import overwrite
from . import functional as F
from ._activations import check_chance, relu
from ._making import Calling, Layer, calling, layer
from ._respelling import parameter, respelled
from ._views import LAYERS
from .module import Module


class Identity(Module):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class _Rectifier(Calling):
    def forward(self, input: Tensor) -> Any:  # written out, as the commonest of all
        result = relu(unbox(input))
        return overwrite(input, result, "relu") if self.inplace else box(result)


class _DropoutNd(Calling):
    def _set_up(self, given: dict[str, Any]) -> None:
        check_chance(type(self).__name__, given["p"])
        Calling._set_up(self, given)


class _Loss(Calling):
    """A base for programs' own losses too."""

    def __init__(self, size_average: Any = None, reduce: Any = None, reduction: str = "mean") -> None:
        super().__init__()
        Calling._set_up(self, dict(size_average=size_average, reduce=reduce, reduction=reduction))


class _WeightedLoss(_Loss):
    def __init__(
        self, weight: Any = None, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


class _Pool(Calling):
    """The stride defaults to the kernel's size. With a `_rank`, the sizes are kept as tuples."""

    _rank = 0

    def _set_up(self, given: dict[str, Any]) -> None:
        if given["stride"] is None:
            given["stride"] = given["kernel_size"]
        for name in ("kernel_size", "stride", "padding") if self._rank else ():
            given[name] = sizes(type(self).__name__, name, unbox(given[name]), 0, self._rank)
        Calling._set_up(self, given)


class _Unpool(_Pool):
    def forward(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Any:
        return super().forward(input, indices, output_size=output_size)


class _Pad(Layer):
    def _set_up(self, given: dict[str, Any]) -> None:
        self.padding = self._kind(**unbox(given)).padding
        if self._kind.mode == "constant":
            self.value = given.get("value", 0.0)

    def forward(self, input: Tensor) -> Any:
        return F.pad(input, self.padding, self._kind.mode, vars(self).get("value"))


class _Upsample(Calling):
    def _set_up(self, given: dict[str, Any]) -> None:
        if (factor := given["scale_factor"]) is not None:
            given["scale_factor"] = tuple(map(float, factor)) if np.ndim(factor) else float(factor)
        Calling._set_up(self, given)

    def extra_repr(self) -> str:
        name = "size" if self.scale_factor is None else "scale_factor"
        return f"{name}={getattr(self, name)!r}, mode={self.mode!r}"


def _resampler(name: str, mode: str, align_corners: bool | None) -> None:
    def set_up(self: Any, given: dict[str, Any]) -> None:
        _Upsample._set_up(self, given | dict(mode=mode, align_corners=align_corners, recompute_scale_factor=None))

    layer(name, LAYERS["Upsample"], [parameter("size", None), parameter("scale_factor", None)], _set_up=set_up)


@mirror
def _softmax2d(input: Any) -> Any:
    return functions.softmax(input, -3)


def _unflatten(input: Any, dim: int, unflattened_size: Any) -> Any:
    if isinstance(dim, str):
        lacks("named dimensions")
    return functions.unflatten(input, dim, unflattened_size)


LAYERS["Identity"] = Identity
calling("ReLU", F.relu, "inplace", "inplace?", _Rectifier)
calling("Flatten", respelled(functions.flatten), "start_dim end_dim", "start_dim end_dim", start_dim=1)
calling("Unflatten", mirror(_unflatten), "dim unflattened_size", "dim unflattened_size")
calling("Softmax2d", _softmax2d, "")
calling("Upsample", F.interpolate, "size scale_factor mode align_corners recompute_scale_factor", base=_Upsample)
_resampler("UpsamplingNearest2d", "nearest", None)
_resampler("UpsamplingBilinear2d", "bilinear", True)

# A layer, its function, and its parameters with the marks by which `repr` shows them. It leaves out one with a `-`.
_PLAIN = """
    ReLU6 relu6 inplace?
    LeakyReLU leaky_relu negative_slope inplace?
    RReLU rrelu lower upper inplace?
    ELU elu alpha inplace?
    CELU celu alpha inplace?
    SELU selu inplace?
    SiLU silu inplace?
    Mish mish inplace?
    GELU gelu approximate'
    GLU glu dim
    Sigmoid sigmoid
    Tanh tanh
    LogSigmoid logsigmoid
    Softplus softplus beta threshold
    Softsign softsign
    Tanhshrink tanhshrink
    Threshold threshold threshold value inplace?
    Hardtanh hardtanh min_val max_val inplace?
    Hardsigmoid hardsigmoid inplace-
    Hardswish hardswish inplace-
    Hardshrink hardshrink lambd!
    Softshrink softshrink lambd!
    Softmax softmax dim
    Softmin softmin dim
    LogSoftmax log_softmax dim
    LocalResponseNorm local_response_norm size! alpha beta k
    CosineSimilarity cosine_similarity dim- eps-
    PairwiseDistance pairwise_distance p- eps- keepdim-
    PixelShuffle pixel_shuffle upscale_factor
    PixelUnshuffle pixel_unshuffle downscale_factor
    ChannelShuffle channel_shuffle groups
    Unfold unfold kernel_size dilation padding stride
    Fold fold output_size kernel_size dilation padding stride
"""
_RANKED = """
    AdaptiveAvgPool{0}d adaptive_avg_pool{0}d output_size
    AdaptiveMaxPool{0}d adaptive_max_pool{0}d output_size return_indices-
    LPPool{0}d lp_pool{0}d norm_type kernel_size stride ceil_mode
"""
_DROPOUTS = """
    Dropout dropout p inplace
    Dropout1d dropout1d p inplace
    Dropout2d dropout2d p inplace
    Dropout3d dropout3d p inplace
    AlphaDropout alpha_dropout p inplace
    FeatureAlphaDropout feature_alpha_dropout p inplace
"""
# `old` stands for `size_average reduce reduction`.
_LOSSES = """
    MSELoss mse_loss old
    L1Loss l1_loss old
    SmoothL1Loss smooth_l1_loss old beta
    HuberLoss huber_loss reduction delta
    KLDivLoss kl_div old log_target
    BCELoss binary_cross_entropy weight old
    BCEWithLogitsLoss binary_cross_entropy_with_logits weight old pos_weight
    NLLLoss nll_loss weight size_average ignore_index reduce reduction
    CrossEntropyLoss cross_entropy weight size_average ignore_index reduce reduction label_smoothing
    PoissonNLLLoss poisson_nll_loss log_input full size_average eps reduce reduction
    GaussianNLLLoss gaussian_nll_loss full eps reduction
    HingeEmbeddingLoss hinge_embedding_loss margin old
    SoftMarginLoss soft_margin_loss old
    MultiLabelSoftMarginLoss multilabel_soft_margin_loss weight old
    MultiMarginLoss multi_margin_loss p margin weight old
    MultiLabelMarginLoss multilabel_margin_loss old
    MarginRankingLoss margin_ranking_loss margin old
    CosineEmbeddingLoss cosine_embedding_loss margin old
    TripletMarginLoss triplet_margin_loss margin p eps swap old
    TripletMarginWithDistanceLoss triplet_margin_with_distance_loss distance_function margin swap reduction
    CTCLoss ctc_loss blank reduction zero_infinity
"""


def _fill(table: str, base: Any = Calling) -> Any:
    for name, function, *entries in map(str.split, table.strip().splitlines()):
        order = " ".join(entry.rstrip("!?'-") for entry in entries)
        shown = "" if base is _Loss else " ".join(entry for entry in entries if "-" not in entry)
        is_weighted = "weight" in entries and "pos_weight" not in entries
        made = calling(name, getattr(F, function), order, shown, _WeightedLoss if is_weighted else base)
    return made


_fill(_PLAIN)
_fill(_DROPOUTS, _DropoutNd)
_fill(_LOSSES.replace(" old", " size_average reduce reduction"), _Loss)
LAYERS["NLLLoss2d"] = LAYERS["NLLLoss"]
for _n in 1, 2, 3:
    _fill(_RANKED.format(_n))
    _WINDOW = f"Pool{_n}d", f"pool{_n}d kernel_size stride padding"
    _fill("Max{} max_{} dilation return_indices- ceil_mode".format(*_WINDOW), _Pool)
    _average = "Avg{} avg_{} ceil_mode- count_include_pad-".format(*_WINDOW) + " divisor_override-" * (_n > 1)
    _fill(_average, _Pool)._rank = int(_n == 1)
    _fill(f"MaxUnpool{_n}d max_un{_WINDOW[1]}", _Unpool)._rank = _n
    for _mode in "Zero", "Constant", "Reflection", "Replication", "Circular":
        _names = ["padding", "value"] if _mode == "Constant" else ["padding"]
        _kind, _shown = getattr(nn, f"{_mode}Pad{_n}d"), "padding value" if _mode == "Constant" else "padding!"
        layer(_kind.__name__, _Pad, map(parameter, _names), _kind=_kind, _shown=_shown, __doc__=_kind.__doc__)
