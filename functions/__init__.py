"""Layers and losses as functions: `import kaiten.functions as F`."""

if __name__ != "kaiten.functions":  # under a second name, its kernels would spoil Numba's cache for the first
    raise ImportError("import this package as kaiten.functions")

import typing as _typing

from kaiten import runtime as _runtime  # noqa: F401  (it offers kernels)
from kaiten.support import torch_hints as _torch_hints

from . import _ops  # noqa: F401
from . import batching as _batching  # noqa: F401
from . import numpy_api as _numpy_api  # noqa: F401  (it fills NumPy's dispatch table)
from . import operators as _operators  # noqa: F401  (it fills the core's tables)
from . import tangents as _tangents  # noqa: F401
from .activation.rectifiers import leaky_relu, prelu, relu, relu6, threshold
from .activation.smooth import bnll, elu, gelu, power, sigmoid, silu, softplus, tanh
from .activation.softmax import log_softmax, logsumexp, softmax
from .attention.api import scaled_dot_product_attention
from .convolution.api import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from .convolution.unfolding import fold, unfold
from .dropout import dropout, dropout1d, dropout2d, dropout3d
from .eltwise import Eltwise
from .embedding import embedding
from .interpolation import interpolate
from .linear import inner_product, linear
from .loss.classification import cross_entropy, nll_loss, softmax_loss
from .loss.regression import binary_cross_entropy_with_logits, euclidean_loss, huber_loss, kl_div, l1_loss, mse_loss
from .normalization.api import batch_norm, group_norm, instance_norm, layer_norm, local_response_norm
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
from .reshaping import flatten, transpose

__all__ = [
    "Eltwise",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "bnll",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cross_entropy",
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
    "gelu",
    "group_norm",
    "gru",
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
    "logsumexp",
    "lstm",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "mse_loss",
    "nll_loss",
    "pooling_sequence",
    "power",
    "prelu",
    "relu",
    "relu6",
    "rnn",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softmax_loss",
    "softplus",
    "stochastic_pool2d",
    "tanh",
    "threshold",
    "transpose",
    "unfold",
]

if not _typing.TYPE_CHECKING:
    __getattr__ = _torch_hints.module_getattr(__name__, _torch_hints.FUNCTIONS)
