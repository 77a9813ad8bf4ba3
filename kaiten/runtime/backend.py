"""The back end for NumPy's arrays. A reference's kernel has the same name, in its package's `tuned` module."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core import backend
from . import buffers, layout


def _add(a: NDArray[Any], b: NDArray[Any], out: NDArray[Any] | None) -> Any:
    return layout.apply_ufunc(np.add, a, b, out=buffers.empty_like(a) if out is None else out)


@functools.cache
def _kernel(reference: Callable[..., Any]) -> Any:
    if reference in (backend.add, backend.copy):
        return {backend.add: _add, backend.copy: buffers.copy}[reference]
    tuned = importlib.import_module(f"{reference.__module__.rpartition('.')[0]}.tuned")  # which may import Numba
    return getattr(tuned, reference.__name__)


def _find(reference: Callable[..., Any], like: NDArray[Any], cost: float, dtypes: str | None) -> Any:
    return cost and layout.wants_kernel(cost, like.dtype, dtypes) and _kernel(reference)


backend.BACKENDS[np.ndarray] = _find
