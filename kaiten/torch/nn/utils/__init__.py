"""`torch.nn.utils`."""

from ..._paths import missing as _missing
from . import rnn

__all__ = ["rnn"]
__getattr__ = _missing(__name__)
