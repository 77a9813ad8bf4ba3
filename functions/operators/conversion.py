"""`kt.asarray` for all that is not yet an NdArray."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kaiten.core.access import borrow, unwrap
from kaiten.core.array import NdArray, asarray, wrap
from kaiten.core.backend import BACKENDS
from kaiten.core.interpreter import mode
from kaiten.core.table import provides
from kaiten.guards import foreign
from kaiten.guards.conversion import check_stacking
from kaiten.support.trees import Box
from kaiten.support.types import ArrayLike, Plain
from kaiten.transforms.batching import Batching

from .flat import Flat
from .shapes import Stack


@provides("convert")
def convert(data: ArrayLike, dtype: DTypeLike | None) -> NdArray:
    if type(data) is not np.ndarray and type(data) in BACKENDS:  # another back end's array stays as it is
        return wrap(data if dtype is None else data.astype(dtype))
    if type(data) is Flat:
        return asarray(data.copy(), dtype)
    if isinstance(data, Box):
        return asarray(data._x, dtype)
    is_sequence = isinstance(data, (list, tuple))
    if is_sequence and holds_ndarray(data):
        if isinstance(data, tuple):
            check_stacking(data)
        return asarray(Stack()(*map(asarray, data)), dtype)
    if type(data) is not np.ndarray and hasattr(data, "_mask") and isinstance(data, np.ndarray):
        raise TypeError(
            "a masked array would lose its mask in an NdArray; use its .filled(), and np.where for the mask"
        )
    try:
        values = np.asarray(data, dtype)
    except TypeError:
        if (inner := foreign.held(data)) is data:
            raise
        return asarray(inner, dtype)
    if values.dtype.kind not in "biufc":
        advice = "; use its .toarray()" * hasattr(data, "toarray")
        raise TypeError(
            f"an NdArray holds numbers, but this {type(data).__name__} would have dtype {values.dtype}{advice}"
        )
    if not values.dtype.isnative:
        return wrap(values.astype(values.dtype.newbyteorder("=")))
    if isinstance(data, (int, float, complex, np.generic)):
        return wrap(values[()])
    return wrap(values) if is_sequence else borrow(values)


def holds_ndarray(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, (NdArray, Box)) for kind in kinds):
        return True
    nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return nested and any(isinstance(item, list | tuple) and holds_ndarray(item) for item in items)


def fillable(values: Plain) -> NdArray:
    """New `values` as an NdArray into which any tracked or mapped value may be written."""
    if not mode.get().follows_values:
        return wrap(values)
    x = asarray(values).copy("K")  # a trace must see it being made, for each run to have one of its own
    for interpreter in mode.get().stack():
        if isinstance(interpreter, Batching):
            interpreter.blanks[id(unwrap(x))] = unwrap(x)
    return x
