"""The ops behind the public names, for the parts of kaiten that read a tape or a program."""

from .activation.rectifiers import Gate, Hardtanh, Prelu, Relu
from .activation.smooth import Bnll, Gelu, Sigmoid, Softsign
from .activation.softmax import LogSoftmax, Softmax
from .convolution.ops import Conv2d
from .encoding import indicators
from .interpolation import Resample
from .linear import Linear
from .loss import reports
from .loss.classification import CrossEntropy
from .loss.common import unless
from .loss.likelihood import BinaryCrossEntropy
from .normalization.ops import BatchNorm
from .norms import RmsNorm
from .numpy_api.joining import Concatenate
from .numpy_api.linalg.solving import Det, DetSign, Inv, LogDet, Solve
from .numpy_api.linalg.triangular import Cholesky
from .numpy_api.picking import Diagonal
from .numpy_api.reductions import Cumsum, Extreme, Mean, Prod, Radius, Sum
from .numpy_api.selection import Round, Where
from .operators.arithmetic import Ufunc
from .operators.dispatch import CONSTANT, apply_function
from .operators.indexing import GetItem, Index, SetItem, Write, added, assigned
from .operators.matmul import MatMul
from .operators.shapes import BroadcastTo, Copy, Reshape, Stack, Transpose
from .pooling.ops import Average, Pick
from .pooling.windows import count_windows, sliding

__all__ = [
    "CONSTANT",
    "Average",
    "BatchNorm",
    "BinaryCrossEntropy",
    "Bnll",
    "BroadcastTo",
    "Cholesky",
    "Concatenate",
    "Conv2d",
    "Copy",
    "CrossEntropy",
    "Cumsum",
    "Det",
    "DetSign",
    "Diagonal",
    "Extreme",
    "Gate",
    "Gelu",
    "GetItem",
    "Hardtanh",
    "Index",
    "Inv",
    "Linear",
    "LogDet",
    "LogSoftmax",
    "MatMul",
    "Mean",
    "Pick",
    "Prelu",
    "Prod",
    "Radius",
    "Relu",
    "Resample",
    "Reshape",
    "RmsNorm",
    "Round",
    "SetItem",
    "Sigmoid",
    "Softmax",
    "Softsign",
    "Solve",
    "Stack",
    "Sum",
    "Transpose",
    "Ufunc",
    "Where",
    "Write",
    "added",
    "apply_function",
    "assigned",
    "count_windows",
    "indicators",
    "reports",
    "sliding",
    "unless",
]
