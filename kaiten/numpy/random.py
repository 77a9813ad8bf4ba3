"""`numpy.random` as it is. For draws that are differentiated, mapped or compiled, see `kaiten.random`."""

import numpy as _numpy

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, _numpy.random)
