"""Layers and losses as functions: `import kaiten.functions as F`."""

if __name__ != "kaiten.functions":  # under a second name, its kernels would spoil Numba's cache for the first
    raise ImportError("import this package as kaiten.functions")

from kaiten import runtime as _runtime  # noqa: F401  (it offers kernels)

from . import _ops  # noqa: F401
from . import batching as _batching  # noqa: F401
from . import numpy_api as _numpy_api  # noqa: F401  (it fills NumPy's dispatch table)
from . import operators as _operators  # noqa: F401  (it fills the core's tables)
from . import tangents as _tangents  # noqa: F401
from .activation.rectifiers import (
    hardshrink,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    prelu,
    relu,
    relu6,
    softshrink,
    threshold,
)
from .activation.smooth import (
    bnll,
    celu,
    elu,
    gelu,
    glu,
    logsigmoid,
    mish,
    power,
    selu,
    sigmoid,
    silu,
    softplus,
    softsign,
    tanh,
    tanhshrink,
)
from .activation.softmax import log_softmax, logsumexp, softmax
from .attention.api import scaled_dot_product_attention
from .convolution.api import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from .convolution.unfolding import fold, unfold
from .dropout import dropout, dropout1d, dropout2d, dropout3d
from .eltwise import Eltwise
from .embedding import embedding
from .encoding import one_hot
from .grids import affine_grid, grid_sample
from .interpolation import interpolate
from .linear import bilinear, inner_product, linear
from .loss.classification import cross_entropy, nll_loss, softmax_loss
from .loss.ctc import ctc_loss
from .loss.likelihood import binary_cross_entropy, gaussian_nll_loss, poisson_nll_loss
from .loss.margins import (
    cosine_embedding_loss,
    margin_ranking_loss,
    triplet_margin_loss,
    triplet_margin_with_distance_loss,
)
from .loss.regression import (
    binary_cross_entropy_with_logits,
    euclidean_loss,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from .normalization.api import batch_norm, group_norm, instance_norm, layer_norm, local_response_norm
from .norms import cosine_similarity, normalize, pairwise_distance, rms_norm
from .padding import pad
from .pooling.fractional import fractional_avg_pool2d, fractional_max_pool2d, pooling_sequence
from .pooling.resizing import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from .pooling.sliding import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d, stochastic_pool2d
from .recurrent.api import gru, lstm, rnn
from .reshaping import flatten, pixel_shuffle, pixel_unshuffle, transpose, unflatten

__all__ = [
    "Eltwise",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "bilinear",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "bnll",
    "celu",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cosine_embedding_loss",
    "cosine_similarity",
    "cross_entropy",
    "ctc_loss",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "elu",
    "embedding",
    "euclidean_loss",
    "flatten",
    "fold",
    "fractional_avg_pool2d",
    "fractional_max_pool2d",
    "gaussian_nll_loss",
    "gelu",
    "glu",
    "grid_sample",
    "group_norm",
    "gru",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "huber_loss",
    "inner_product",
    "instance_norm",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "local_response_norm",
    "log_softmax",
    "logsigmoid",
    "logsumexp",
    "lstm",
    "margin_ranking_loss",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
    "pixel_shuffle",
    "pixel_unshuffle",
    "poisson_nll_loss",
    "pooling_sequence",
    "power",
    "prelu",
    "relu",
    "relu6",
    "rms_norm",
    "rnn",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softmax_loss",
    "softplus",
    "softshrink",
    "softsign",
    "stochastic_pool2d",
    "tanh",
    "tanhshrink",
    "threshold",
    "transpose",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
    "unflatten",
    "unfold",
]
