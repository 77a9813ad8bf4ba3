"""The kernels of the core's own references."""

import numpy as np

from ..support.types import Plain
from .elementwise import apply_loop, copy

__all__ = ["add", "copy"]


def add(a: Plain, b: Plain, out: Plain | None) -> Plain:
    return apply_loop(np.add, 0, out, a, b)
