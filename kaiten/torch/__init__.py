"""PyTorch's names and meanings, over kaiten's tape: `import kaiten.torch as torch`."""

from math import e, inf, nan, pi
from numbers import Real as _Number

from . import (  # noqa: F401  (the tables fill themselves)
    _comparisons,
    _compiling,
    _conversions,
    _creation,
    _diagonals,
    _files,
    _gradients,
    _joining,
    _memory,
    _operators,
    _picking,
    _pointwise,
    _printing,
    _products,
    _random,
    _reductions,
    _shapes,
    _sorting,
    _sparse,
    _subscripts,
    fft,
    linalg,
    nn,
    special,
)
from ._devices import LAYOUTS as _LAYOUTS
from ._devices import Named as _Named
from ._devices import device
from ._dtypes import DTYPES as _DTYPES
from ._dtypes import dtype
from ._generators import SEEDING as _SEEDING
from ._hardware import VERSION as __version__  # noqa: F401
from ._installing import install
from ._paths import alias as _alias
from ._paths import missing as _missing
from ._tables import FUNCTIONS as _FUNCTIONS
from ._tensor import Size, Tensor

newaxis = None
layout = memory_format = _Named

_TABLES = _DTYPES | _LAYOUTS | _SEEDING | _conversions.TYPES | _FUNCTIONS
__all__ = ["Size", "Tensor", "device", "dtype", "e", "inf", "install", "nan", "newaxis", "nn", "pi", *_TABLES]
__getattr__ = _missing(__name__)
globals().update(_TABLES)
_alias("functional", __name__)
_alias("_C", _LinAlgError=linalg.LinAlgError, _log_api_usage_once=lambda key: None, _get_tracing_state=lambda: None)
_alias("types", __name__, Number=_Number, Device=device | str | None)
