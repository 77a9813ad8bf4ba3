"""Functions that write into their first argument."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, plain
from kaiten.guards.arguments import axis_of
from kaiten.support.types import ArrayLike

from ..operators.dispatch import implements, store
from .picking import along_axis_key, numbered


@implements(np.copyto)
def copyto(dst: ArrayLike, src: ArrayLike, casting: Any = "same_kind", where: ArrayLike = True) -> None:
    store(dst, asarray(src if where is True else np.where(where, src, dst)), "np.copyto", casting)


@implements(np.fill_diagonal)
def fill_diagonal(a: NdArray, val: Any, wrap: bool = False) -> None:
    marks = np.zeros(a.shape, bool)
    np.fill_diagonal(marks, True, wrap)
    a[np.nonzero(marks)] = np.resize(asarray(val), marks.sum())


@implements(np.put_along_axis)
def put_along_axis(arr: ArrayLike, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    if axis is None:
        arr.flat[plain(indices)] = np.broadcast_to(asarray(values), np.shape(indices))
    else:
        arr[along_axis_key(arr, indices, axis_of("put_along_axis", axis, arr.shape))] = values


@implements(np.put)
def put(a: ArrayLike, ind: ArrayLike, v: ArrayLike, mode: Any = "raise") -> None:
    a.flat[np.take(np.arange(a.size), plain(ind), mode=mode).ravel()] = v


def _mask(op: str, a: ArrayLike, mask: ArrayLike) -> NdArray:
    if (marks := asarray(mask, bool)).size != a.size:
        raise ValueError(f"{op}: a mask of shape {marks.shape} does not fit shape {a.shape}")
    return marks.reshape(a.shape)


@implements(np.putmask)
def putmask(a: ArrayLike, mask: ArrayLike, values: ArrayLike) -> None:
    if (pool := asarray(values).ravel()).size:
        a[...] = np.where(_mask("putmask", a, mask), pool[numbered(a) % pool.size], a)


@implements(np.place)
def place(arr: ArrayLike, mask: ArrayLike, vals: ArrayLike) -> None:
    marks, pool = _mask("place", arr, mask), asarray(vals).ravel()
    if pool.size:
        arr[...] = np.where(marks, pool[(marks.cumsum().reshape(arr.shape) - 1) % pool.size], arr)
    elif marks.any():
        raise ValueError("place: there are no values to put where the mask holds")
