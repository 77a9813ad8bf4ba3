"""PyTorch's names and meanings, over kaiten's tape: `import kaiten.torch as torch`."""

from . import _creation, _gradients, _operators, _subscripts, nn  # noqa: F401  (the tables fill themselves)
from ._devices import device
from ._dtypes import DTYPES as _DTYPES
from ._dtypes import dtype
from ._installing import install
from ._tables import FUNCTIONS as _FUNCTIONS
from ._tables import missing as _missing
from ._tensor import Size, Tensor

__all__ = ["Size", "Tensor", "device", "dtype", "install", "nn", *_DTYPES, *_FUNCTIONS]
__getattr__ = _missing(__name__)
globals().update(_DTYPES | _FUNCTIONS)
