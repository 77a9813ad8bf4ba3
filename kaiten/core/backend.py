"""The seam between ops and the code that makes them fast.

An op computes with plain NumPy functions, its *references*. A back end answers one question: is there a kernel for this
reference on these arrays? If there is no back end for their type, or it says no, the reference runs.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..support.types import Value

__all__ = ["BACKENDS", "LARGE", "add", "copy", "kernel_for", "private_copy"]

F = TypeVar("F", bound=Callable[..., Any])

BACKENDS: dict[type, Callable[[Any, Any, float, str | None], Any]] = {}  # by the type of array that each serves
LARGE = 1 << 16  # elements: with fewer, no kernel can beat one call of a NumPy ufunc, so there is no need to ask


def kernel_for(reference: F, like: Value, cost: float, dtypes: str | None = "fd") -> F:
    """What to call in place of `reference`, for arrays `like` this one and about `cost` elementwise operations.

    `dtypes` lists the codes of the dtypes for which a kernel is wanted, or is None for all.
    """
    backend = BACKENDS.get(type(like))
    return (backend and backend(reference, like, cost, dtypes)) or reference


def add(a: Value, b: Value, out: Value) -> Value:
    return np.add(a, b, out)


def copy(a: Value) -> Value:
    return a.copy("K")


def private_copy(a: Value) -> Value:
    """A writable copy in the same layout."""
    return kernel_for(copy, a, a.size / 8, None)(a)
