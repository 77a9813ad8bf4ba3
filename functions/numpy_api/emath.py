"""`np.emath`: each function is its namesake, on complex numbers if any element is outside of the real domain."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.array import asarray
from kaiten.support.types import ArrayLike

from ..operators.dispatch import RAGGED, implements


def _widened(a: ArrayLike, is_outside: Callable[[Any], Any] = lambda x: x < 0) -> Any:
    x = asarray(a)
    return x.astype(np.result_type(x.dtype, np.complex64)) if x.dtype.kind != "c" and is_outside(x).any() else x


def _power(x: ArrayLike, p: ArrayLike) -> Any:
    exponent = asarray(p)
    return _widened(x) ** (exponent * 1.0 if exponent.dtype.kind == "i" and (exponent < 0).any() else exponent)


_RULES: dict[Any, Callable[..., Any]] = {
    np.emath.sqrt: lambda x: np.sqrt(_widened(x)),
    np.emath.log: lambda x: np.log(_widened(x)),
    np.emath.log2: lambda x: np.log2(_widened(x)),
    np.emath.log10: lambda x: np.log10(_widened(x)),
    np.emath.logn: lambda n, x: np.log(_widened(x)) / np.log(_widened(n)),
    np.emath.power: _power,
    np.emath.arcsin: lambda x: np.arcsin(_widened(x, lambda x: abs(x) > 1)),
    np.emath.arccos: lambda x: np.arccos(_widened(x, lambda x: abs(x) > 1)),
    np.emath.arctanh: lambda x: np.arctanh(_widened(x, lambda x: abs(x) > 1)),
}
for _function, _rule in _RULES.items():
    implements(_function)(_rule)
RAGGED.update(_RULES)
