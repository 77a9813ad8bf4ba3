"""Dropout on a Numba kernel, with the signature of its NumPy reference."""

from typing import Any

import numpy as np

from kaiten.runtime.jit import kernel
from kaiten.runtime.layout import map_elements
from kaiten.runtime.planning import Declined, planned
from kaiten.support.types import Plain


@kernel
def _keep(start: int, stop: int, y: Any, x: Any, keep: Any, scale: float) -> None:
    factor, zero = x.dtype.type(scale), x.dtype.type(0)
    for i in range(np.uint64(start), np.uint64(stop)):  # with no test for a negative index, LLVM makes vectors
        y[i] = x[i] * factor if keep[i] else zero


@planned
def kept(x: Plain, keep: Plain, scale: float) -> Plain:
    if np.broadcast_shapes(x.shape, keep.shape) != x.shape:
        raise Declined
    return map_elements(_keep, [x, np.broadcast_to(keep, x.shape)], scale)
