"""Modules: layers that own their parameters, with PyTorch's arguments, initialisation and `state_dict` keys."""

import typing as _typing

from ..support import torch_hints as _torch_hints
from . import init
from .activation import (
    BNLL,
    ELU,
    GELU,
    LeakyReLU,
    LogSoftmax,
    Power,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    TanH,
    Tanh,
    Threshold,
)
from .attention import MultiheadAttention
from .containers import ModuleDict, ModuleList, Sequential
from .convolution import Conv1d, Conv2d, ConvTranspose2d
from .dropout import Dropout, Dropout2d
from .eltwise import Eltwise
from .embedding import Embedding
from .linear import InnerProduct, LazyLinear, Linear
from .loss import (
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    EuclideanLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SoftmaxWithLoss,
)
from .module import Module, Parameter
from .normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm, LocalResponseNorm
from .pooling import (
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    FractionalAvgPool2d,
    FractionalMaxPool2d,
    MaxPool1d,
    MaxPool2d,
    MaxUnpool2d,
    StochasticPool2d,
    Upsample,
)
from .recurrent import GRU, LSTM, RNN
from .reshaping import Flatten, Identity, Transpose
from .transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)

__all__ = [
    "BNLL",
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2d",
    "Eltwise",
    "Embedding",
    "EuclideanLoss",
    "Flatten",
    "FractionalAvgPool2d",
    "FractionalMaxPool2d",
    "GroupNorm",
    "HuberLoss",
    "Identity",
    "InnerProduct",
    "KLDivLoss",
    "L1Loss",
    "LayerNorm",
    "LazyLinear",
    "LeakyReLU",
    "Linear",
    "LocalResponseNorm",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxUnpool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "NLLLoss",
    "PReLU",
    "Parameter",
    "Power",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "SoftmaxWithLoss",
    "Softplus",
    "StochasticPool2d",
    "TanH",
    "Tanh",
    "Threshold",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "Transpose",
    "Upsample",
    "init",
]

if not _typing.TYPE_CHECKING:
    __getattr__ = _torch_hints.module_getattr(__name__, _torch_hints.NN)
