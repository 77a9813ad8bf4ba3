"""What formulas share that must hold at infinities, and at the ends of a dtype's range."""

from typing import Any

import numpy as np

from kaiten.core.interpreter import mode
from kaiten.support.types import Value


def surely_finite(x: Value) -> bool:
    """Whether a formula may skip its care for infinities. A trace must serve other numbers too, so it never may."""
    return not mode.get().follows_values and bool(np.isfinite(x).all())


def weigh(weights: Value, x: Value) -> Any:
    """`weights * x`, but an infinity or a NaN whose weight is zero is left out, of the value and of all gradients."""
    return weights * (x if surely_finite(x) else np.where((weights == 0) & ~np.isfinite(x), 0, x))


def squares_badly(size: Value) -> Value:
    """Where the square of `size` overflows, or is so small that it loses digits."""
    limits = np.finfo(size.dtype)
    return (size < np.sqrt(limits.tiny / limits.eps)) | (size > np.sqrt(limits.max))


def in_units_of(x: Value, unit: Value) -> Value:
    """`x / unit`, for a constant `unit` that is the largest magnitude. Beside an infinity, all that is finite is 0."""
    return np.where(np.isinf(x) & np.isinf(unit), np.sign(x), x / np.where(unit == 0, 1, unit))
