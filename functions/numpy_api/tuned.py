"""The kernels of NumPy's functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.runtime.elementwise import reduce_loop, watched_errors
from kaiten.runtime.planning import Declined
from kaiten.support.types import Plain


def reduce_axes(reducer: Callable[..., Any], x: Plain, axes: tuple[int, ...], keepdims: bool) -> Any:
    """Threads can share a sum only if the outermost axis stays."""
    if 0 in axes or reducer is not np.sum or abs(x.strides[0]) < max(map(abs, x.strides)):
        raise Declined
    return reduce_loop(np.add, watched_errors(), x, axes, keepdims)
