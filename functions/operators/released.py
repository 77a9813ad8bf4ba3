"""The functions that were released with no rule, and so gave plain results for NdArrays that were not tracked.

Programs count on that, as in `set(np.unique(x))`. So they still do, where a program calls them and nothing is lost.
"""

import functools
import sys
from typing import Any

import numpy as np

from kaiten.core.table import FUNCTIONS

_NUMPYS = """
    apply_along_axis apply_over_axes bincount cumulative_prod cumulative_sum ediff1d extract frexp geomspace histogram
    histogram2d histogram_bin_edges histogramdd i0 intersect1d logspace nancumprod nancumsum nanmedian nanpercentile
    nanquantile piecewise poly polyadd polyder polydiv polyfit polyint polymul polysub roots setdiff1d
    setxor1d sliding_window_view sort_complex trim_zeros union1d unique unique_all unique_counts unique_inverse
    unique_values unwrap
"""


@functools.cache
def had_no_rule(function: Any) -> bool:
    name = function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return name in ("reduce", "accumulate", "reduceat") and function not in FUNCTIONS
    return name in _NUMPYS.split() or getattr(np.emath, name, None) is function


def is_called_from_outside() -> bool:
    """Whether the call that is being dispatched is a program's own. kaiten's rules and mirrors want NdArrays."""
    frame: Any = sys._getframe(1)
    while (module := frame.f_globals.get("__name__", "")).startswith(("kaiten.core.", f"{__package__}.dispatch")):
        frame = frame.f_back
    return not module.startswith("kaiten.")
