"""`assert_close`, with which course exercises check an answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._creation import as_tensor
from ._paths import missing

__all__ = ["assert_close"]
__getattr__ = missing(__name__)

_TOLERANCES = {2: (1e-3, 1e-5), 4: (1.3e-6, 1e-5), 8: (1e-7, 1e-7)}  # relative and absolute, by the size of a real


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    msg: Any = None,
) -> None:
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: needs both rtol and atol, or neither")
    try:
        for a, b in _pairs(actual, expected):
            if a.shape != b.shape or (check_dtype and a.dtype != b.dtype):
                raise AssertionError(f"got {a.dtype} of shape {a.shape}, and expected {b.dtype} of shape {b.shape}")
            usual = max(_TOLERANCES[x.real.itemsize] if x.dtype.kind in "fc" else (0, 0) for x in (a, b))
            bounds: Any = usual if rtol is None else (rtol, atol)
            np.testing.assert_allclose(a, b, bounds[0], bounds[1], equal_nan)
    except AssertionError as error:
        raise AssertionError(msg(str(error)) if callable(msg) else msg or str(error)) from None


def _pairs(a: Any, b: Any) -> list[tuple[Any, Any]]:
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        if a.keys() != b.keys():
            raise AssertionError(f"got the keys {[*a]}, and expected {[*b]}")
        return _pairs([a[key] for key in a], [b[key] for key in a])
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        if len(a) != len(b):
            raise AssertionError(f"got {len(a)} items, and expected {len(b)}")
        return [pair for items in zip(a, b) for pair in _pairs(*items)]
    if isinstance(a, int | float) and isinstance(b, int | float):
        return [tuple(np.array([a, b]))]
    return [] if a is None and b is None else [(as_tensor(a).numpy(force=True), as_tensor(b).numpy(force=True))]
