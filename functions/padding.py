"""PyTorch's `pad`, which counts axes from the last and may also crop."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import composite
from kaiten.guards.arguments import choice, number
from kaiten.support.types import ArrayLike

from .numpy_api.joining import along
from .reshaping import integers


def _cropped(x: Any, axis: int, before: int, after: int) -> Any:
    return x[along(axis, slice(max(-before, 0), after if after < 0 else None))] if min(before, after) < 0 else x


def _extended(x: Any, axis: int, before: int, after: int, mode: str, value: float) -> Any:
    """The margins are slices of `x`, whose gradients cost less than those of indices would."""

    def margin(width: int, is_first: bool) -> Any:
        shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
        if mode == "constant":
            return np.broadcast_to(np.array(value).astype(x.dtype), shape)
        if mode == "replicate":
            return np.broadcast_to(x[along(axis, slice(1) if is_first else slice(-1, None))], shape)
        if mode == "reflect":
            return x[along(axis, slice(width, 0, -1) if is_first else slice(-2, -2 - width, -1))]
        return x[along(axis, slice(-width, None) if is_first else slice(width))]

    parts = [margin(before, True)] if before > 0 else []
    parts += [x, margin(after, False)] if after > 0 else [x]
    return np.concatenate(parts, axis) if len(parts) > 1 else x


@composite
def pad(x: ArrayLike, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> NdArray:
    """Add `pad = (left, right, top, bottom, ...)` cells around the last axis, the one before it, and so on.

    A negative width crops. The new cells hold a "constant" `value`, by default 0, or they "reflect" the input about its
    edge, "replicate" the edge, or wrap round ("circular"). Those three pad the axes after (N, C) or (C,).

    >>> F.pad([[1.0, 2.0, 3.0]], (2, -1), "reflect")
    NdArray([[3., 2., 1., 2.]])
    """
    x, widths = asarray(x), integers("pad", "pad", pad)
    choice("pad", "mode", mode, ("constant", "reflect", "replicate", "circular"))
    fill = 0.0 if value is None else number("pad", "value", value) if value == value else np.nan
    fill = int(value) if isinstance(value, int | np.integer) else fill  # a float would round a large one
    count = len(widths) // 2
    if len(widths) % 2 or count > x.ndim:
        raise ValueError(f"pad: needs two widths for each of the last axes of shape {x.shape}, got {widths}")
    if mode != "constant" and x.ndim - count not in (1, 2):
        raise ValueError(f"pad: mode {mode!r} with {widths} needs {count + 1} or {count + 2} axes, got shape {x.shape}")
    if mode != "constant" and fill:
        raise ValueError(f"pad: mode {mode!r} takes no value, got {value}")
    if x.dtype.kind in "biu" and not (
        -(2**63) <= fill < 2**64 and int(np.array(int(fill)).astype(x.dtype)) == int(fill)
    ):
        raise ValueError(f"pad: an array of {x.dtype} cannot hold the value {value}")
    y, crops_first = x, mode in ("constant", "circular")
    for axis, before, after in zip(range(x.ndim - 1, -1, -1), widths[::2], widths[1::2]):
        length = x.shape[axis] + crops_first * (min(before, 0) + min(after, 0))
        most = dict(reflect=length - 1, circular=length).get(mode, np.inf if length or crops_first else 0)
        if length < 0 or max(before, after) > most or x.shape[axis] + before + after < (not crops_first):
            raise ValueError(f"pad: axis {axis} of shape {x.shape} is too short for {before, after} in mode {mode!r}")
        if crops_first:
            y = _extended(_cropped(y, axis, before, after), axis, before, after, mode, fill)
        else:
            y = _cropped(_extended(y, axis, before, after, mode, fill), axis, before, after)
    return asarray(y) if max(widths, default=0) > 0 else y.copy()
