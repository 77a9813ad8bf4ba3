"""The Functions behind the public names, for the parts of kaiten that read a tape or a program."""

from .activation.rectifiers import Relu
from .activation.smooth import Bnll, Gelu, Sigmoid
from .activation.softmax import LogSoftmax, Softmax
from .linear import Linear
from .loss import reports
from .loss.classification import CrossEntropy
from .numpy_api.joining import Concatenate
from .numpy_api.reductions import Cumsum, Extreme, Mean, Prod, Radius, Sum
from .numpy_api.selection import Round, Where
from .pooling.ops import Average, Pick
from .pooling.windows import count_windows, sliding

__all__ = [
    "Average",
    "Bnll",
    "Concatenate",
    "CrossEntropy",
    "Cumsum",
    "Extreme",
    "Gelu",
    "Linear",
    "LogSoftmax",
    "Mean",
    "Pick",
    "Prod",
    "Radius",
    "Relu",
    "Round",
    "Sigmoid",
    "Softmax",
    "Sum",
    "Where",
    "count_windows",
    "reports",
    "sliding",
]
