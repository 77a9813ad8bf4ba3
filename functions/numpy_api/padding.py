"""`np.pad`. Axes are padded in order, each from what the earlier ones made, as in NumPy."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.support.types import ArrayLike

from ..operators.dispatch import NoRuleError, implements
from .joining import along, concatenate

COPYING = ("edge", "wrap", "reflect", "symmetric")
STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
OPTIONS = {
    **dict.fromkeys(("empty", "edge", "wrap")),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(STATISTICS, "stat_length"),
    "constant": "constant_values",
    "linear_ramp": "end_values",
}


@implements(np.pad)
def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **options: Any) -> NdArray:
    x = asarray(array)
    if mode not in OPTIONS or set(options) - {OPTIONS[mode]}:
        raise NoRuleError(f"kaiten has no derivative for mode {mode!r} with the options {list(options)}")
    if isinstance(pad_width, dict):
        by_axis = {axis % x.ndim: np.broadcast_to(width, 2) for axis, width in pad_width.items()}
        pad_width = [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)]
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"np.pad: pad_width must hold non-negative integers, got {pad_width}")
    setting = next(iter(options.values()), None)
    for axis, width in enumerate(widths.tolist()):
        if not any(width):
            continue
        if mode in COPYING:
            x = _pad_with_copies(x, axis, width, mode, setting or "even")
        else:
            pair = [None] * 2 if setting is None else np.broadcast_to(asarray(setting), (x.ndim, 2))[axis]
            before, after = (
                _margin(x, axis, width[0], mode, pair[0]),
                _margin(np.flip(x, axis), axis, width[1], mode, pair[1]),
            )
            x = concatenate([before, x, np.flip(after, axis)], axis)
    return x if widths.any() else x.copy()


def _margin(x: Any, axis: int, width: int, mode: str, setting: Any) -> Any:
    """What goes before `x` along `axis`."""
    if mode in STATISTICS:
        values = STATISTICS[mode](x[along(axis, slice(None if setting is None else int(setting)))], axis, keepdims=True)
    else:
        values = asarray(0 if setting is None else setting, x.dtype)
    if mode == "linear_ramp":
        shares = (np.arange(width) / max(width, 1)).reshape((width,) + (1,) * (x.ndim - axis - 1))
        values = values + (x[along(axis, slice(1))] - values) * shares
    return np.broadcast_to(asarray(values, x.dtype), (*x.shape[:axis], width, *x.shape[axis + 1 :]))


def _pad_with_copies(x: Any, axis: int, width: list[int], mode: Any, reflect_type: str) -> Any:
    numbers = np.arange(x.shape[axis])
    copies = x[along(axis, np.pad(numbers, width, mode))]
    if reflect_type != "odd":
        return copies
    # An odd reflection is plus or minus the even one, plus multiples of the two ends. Padding three probes finds them.
    if len(numbers) == 1:
        return copies
    inner = (numbers > 0) & (numbers < numbers[-1])
    probes = [inner, numbers == 0, numbers == numbers[-1]]
    shape = (-1,) + (1,) * (x.ndim - axis - 1)
    signs, first, last = (np.pad(p.astype(x.dtype), width, mode, reflect_type="odd").reshape(shape) for p in probes)
    return signs * copies + first * x[along(axis, slice(1))] + last * x[along(axis, slice(-1, None))]
