"""The back end for NumPy's arrays. A reference's kernel has the same name, in its package's `tuned` module."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core import backend
from .planning import Declined

# Below this cost, in elementwise operations, the NumPy reference runs: textbook-sized work never waits for a compile.
SMALLEST_KERNEL_COST = 8192


@functools.cache
def has_kernels() -> bool:
    """Whether Numba is there to compile them. The first call imports it, or says why the references will run."""
    try:
        from .jit import numba

        why = "is disabled" if numba.config.DISABLE_JIT else None
    except ImportError as error:  # which it also raises beside a NumPy that is too new for it
        why = "is not installed" if error.name == "numba" else f"cannot be imported ({error})"
    if why:
        print(f"kaiten: Numba {why}, so everything runs on plain NumPy, more slowly", file=sys.stderr)
    return not why


@functools.cache
def kernel_of(reference: Callable[..., Any]) -> Any:
    if not has_kernels():
        return reference
    package = reference.__module__.rpartition(".")[0].replace("kaiten.core", "kaiten.runtime")
    tuned = getattr(importlib.import_module(f"{package}.tuned"), reference.__name__)

    def unless_declined(*args: Any) -> Any:
        try:
            return tuned(*args)
        except Declined:
            pass
        return reference(*args)

    return unless_declined


def _find(reference: Callable[..., Any], like: NDArray[Any], cost: float, dtypes: str | None) -> Any:
    return (
        cost and cost >= SMALLEST_KERNEL_COST and (dtypes is None or like.dtype.char in dtypes) and kernel_of(reference)
    )


backend.BACKENDS[np.ndarray] = _find
