"""Parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._tensor import box


def parameters_to_vector(parameters: Iterable[Any]) -> Any:
    return box(np.concatenate([p._x.reshape(-1) for p in parameters]))


def vector_to_parameters(vec: Any, parameters: Iterable[Any]) -> None:
    """From now on each parameter lies in its part of the memory of `vec`."""
    start = 0
    for p in parameters:
        p.data = vec[start : start + p._x.size].view_as(p).data
        start += p._x.size
