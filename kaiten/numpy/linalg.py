"""`numpy.linalg`, whose functions also take lists of NdArrays."""

import numpy as _numpy

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, _numpy.linalg)
