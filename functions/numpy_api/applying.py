"""Functions that apply the user's function to parts of an array."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.function import Op
from kaiten.core.interpreter import Interpreter, under
from kaiten.core.kinds import Elementwise
from kaiten.guards.arguments import axes_of, axis_of
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike
from kaiten.transforms.looping import MappedError

from ..operators.conversion import fillable
from ..operators.dispatch import CALLING_BACK, implements
from .shapes import moveaxis

CALLING_BACK.update([np.apply_along_axis, np.apply_over_axes, np.piecewise])


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: NdArray, *args: Any, **kwargs: Any) -> Any:
    axis = axis_of("apply_along_axis", axis, arr.shape)
    rows = moveaxis(arr, axis, -1)
    results = [asarray(func1d(rows[index], *args, **kwargs)) for index in np.ndindex(rows.shape[:-1])]
    if not results:
        raise ValueError(f"apply_along_axis: shape {arr.shape} has no slices along axis {axis}")
    y, added = asarray(results).reshape(rows.shape[:-1] + results[0].shape), results[0].ndim
    return moveaxis(y, range(y.ndim - added, y.ndim), range(axis, axis + added))


@implements(np.apply_over_axes)
def apply_over_axes(func: Callable[..., Any], a: NdArray, axes: Any) -> Any:
    y: Any = a
    for axis in np.atleast_1d(axes).tolist():
        (axis,) = axes_of("apply_over_axes", axis, a.shape)
        y = asarray(func(y, axis))
        y = y if y.ndim == a.ndim else np.expand_dims(y, axis)
        if y.ndim != a.ndim:
            raise ValueError(f"apply_over_axes: the function made shape {y.shape} out of shape {a.shape}")
    return y


class _OnlyElementwise(Interpreter):
    """Raises `refusal` at any op through which one element of an array could reach another."""

    refusal: Exception

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        if not isinstance(op, Elementwise) and any(np.ndim(x) for x in inputs):
            raise self.refusal
        return self.below.apply(op, inputs)


@implements(np.piecewise)
def piecewise(x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Any:
    at = asarray(x)
    is_one = not isinstance(condlist, list | tuple) or (at.ndim > 0 and not np.ndim(condlist[0]))
    masks = asarray(condlist, bool)
    conditions = [masks] if is_one and masks.ndim <= at.ndim else [*masks]
    if len(funclist) == len(conditions) + 1:
        conditions.append(asarray(~np.any(asarray(conditions), 0)))
    if len(funclist) != len(conditions):
        raise ValueError(f"piecewise: {len(conditions)} conditions need as many functions or one more: {len(funclist)}")
    y: Any = fillable(np.zeros(at.shape, at.dtype))
    for condition, piece in zip(conditions, funclist):
        if not callable(piece):
            y[condition] = asarray(piece, y.dtype)
            continue
        try:
            inside = at[condition]
        except MappedError as error:  # its length would differ between examples, so compute the piece everywhere
            watcher = _OnlyElementwise()
            watcher.refusal = error
            with errstate(all="ignore"):
                y = np.where(condition, asarray(under(watcher, piece, at, *args, **kw), y.dtype), y)
        else:
            y[condition] = piece(inside, *args, **kw) if inside.size else 0
    return y
