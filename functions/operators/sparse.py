"""Where an operator arrives that has an NdArray on one side and one of SciPy's sparse matrices on the other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.table import provides


@provides("sparse operator")
def _operator(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    from ..scipy_api.sparse.arrays import operate  # which imports SciPy

    return operate(ufunc, inputs)
