"""Reads the numbers in nested sequences, and works out their dtype as PyTorch does."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..core.array import NdArray, asarray
from ..functions.operators.conversion import fillable
from ..support.trees import Box
from ._dtypes import default_float, dtype_of, promote_types

# mypy: disable-error-code="no-any-return"

_NUMBERS = {bool, int, float, complex}


def from_data(data: Any, dtype: Any = None) -> NdArray:
    """A copy of `data`, off the tape."""
    if isinstance(data, Box | NdArray):
        x: NdArray = data._x if isinstance(data, Box) else data
        return x.detach().astype(dtype or x.dtype)
    if isinstance(data, range):
        return fillable(np.arange(data.start, data.stop, data.step).astype(dtype or np.int64, copy=False))
    level = [data]
    while (kinds := set(map(type, level))) and kinds <= {list, tuple}:
        level = [*chain.from_iterable(level)]
    if kinds <= _NUMBERS:
        found = {dtype_of(kind()) for kind in kinds}
    else:
        data = _unpacked(data, found := set())
    dtype = dtype or (functools.reduce(promote_types, found) if found else default_float())
    if kinds <= _NUMBERS or isinstance(data, np.ndarray):
        with np.errstate(over="ignore"):
            return fillable(np.array(data, dtype))
    return asarray(data, dtype).copy()


def _unpacked(item: Any, found: set[np.dtype[Any]]) -> Any:
    """`item` as lists of arrays and numbers, whose dtypes are added to `found`."""
    if isinstance(item, Box | NdArray):
        x = item._x if isinstance(item, Box) else item
        if x.size != 1:
            raise ValueError(f"tensor: a tensor in a list must have one element, not shape {x.shape}; use torch.stack")
        found.add(x.dtype)
        return x.detach().reshape(())
    if isinstance(item, int | float | complex) and not isinstance(item, np.generic):
        found.add(dtype_of(item + 0 if type(item) not in _NUMBERS else item))
        return item
    if isinstance(item, Sequence) and not isinstance(item, str):
        return [_unpacked(each, found) for each in item]
    if (values := np.asarray(item)).dtype.kind not in "biufc":
        raise TypeError(f"tensor: needs numbers, but this {type(item).__name__} has NumPy's dtype {values.dtype}")
    found.add(values.dtype.newbyteorder("="))
    return values
