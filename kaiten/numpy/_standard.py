"""What `x.__array_namespace__()` returns: `kaiten.numpy`, changed where the Array API standard differs from NumPy.

Code that asks for it is working on an NdArray, so here every array that is made is one.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import numpy as base
from ..core.array import NdArray
from ..core.array import asarray as as_ndarray
from ..functions.operators.conversion import fillable
from ..support.types import ArrayLike
from ._mirror import has_ndarray

__array_api_version__ = np.__array_api_version__
__array_namespace_info__ = np.__array_namespace_info__


def __getattr__(name: str) -> Any:
    return getattr(base, name)


class Extension:
    """`xp.linalg` and its like: a module, with some of its functions changed."""

    def __init__(self, module: Any, **changed: Any) -> None:
        vars(self).update({name: getattr(module, name) for name in module.__all__} | changed)


class Special:
    """`xp.special`, where SciPy looks for its special functions. Those that are missing, it composes or refuses."""

    def __getattr__(self, name: str) -> Any:
        ours, theirs = (getattr(importlib.import_module(f"{top}scipy.special"), name) for top in ("kaiten.", ""))
        if ours is theirs and not isinstance(ours, np.ufunc):  # it would only come back here
            raise AttributeError(f"kaiten has no rule for scipy.special.{name}")
        return ours


def _making(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def making(*args: Any, **kwargs: Any) -> Any:
        made = function(*args, **kwargs)
        return fillable(made) if _is_plain_numbers(made) else made

    return making


def _is_plain_numbers(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype.kind in "biufc" and x.dtype.isnative


_MAKERS = "arange empty empty_like eye full full_like linspace ones ones_like zeros zeros_like"
globals().update({name: _making(getattr(base, name)) for name in _MAKERS.split()})


def asarray(obj: Any, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None) -> Any:
    x = base.asarray(obj, dtype, device=device, copy=copy)
    if has_ndarray(obj) or not _is_plain_numbers(x):
        return x
    return fillable(x) if x is not obj and x.flags.owndata else as_ndarray(x)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    return asarray(x if isinstance(x, NdArray) else np.from_dlpack(x), device=device, copy=copy)


def argsort(x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    if not descending:
        return np.argsort(x, axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def sort(x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    return np.take_along_axis(x, argsort(x, axis=axis, descending=descending), axis)


def clip(x: ArrayLike, /, min: ArrayLike = None, max: ArrayLike = None) -> Any:
    y = as_ndarray(np.clip(x, min, max))
    return y.astype(x.dtype, copy=False) if x.dtype.kind == y.dtype.kind else y


def _of_dtype(function: Any) -> Callable[..., Any]:
    return lambda type, /: function(type.dtype if isinstance(type, NdArray | np.ndarray) else type)


def _frequencies(function: Any) -> Callable[..., Any]:
    return lambda n, /, *, d=1.0, dtype=None, device=None: asarray(function(n, d, device), dtype)


finfo, iinfo = _of_dtype(np.finfo), _of_dtype(np.iinfo)
fft = Extension(base.fft, fftfreq=_frequencies(np.fft.fftfreq), rfftfreq=_frequencies(np.fft.rfftfreq))
special = Special()
