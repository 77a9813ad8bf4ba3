"""NumPy, with the functions that NumPy cannot hand to an NdArray. `import kaiten.numpy as np` is all that it takes.

>>> import kaiten.numpy as np
>>> kt.grad(lambda x: np.sum([x, np.array([1.0, x * x])[1]]))(3.0).item()
7.0
"""

import numpy as _numpy

from . import _constructors, fft, linalg, random  # noqa: F401
from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, _numpy, _constructors.STAND_INS)
