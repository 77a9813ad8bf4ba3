"""Normalisation of a matrix's columns or rows, in NumPy.

Statistics are float64, so a mean that is large beside the deviations loses nothing.
"""

from typing import NamedTuple

import numpy as np

from kaiten.core.peeking import constant, rarely
from kaiten.support.interrupts import errstate
from kaiten.support.types import Plain, Value

from ..extremes import squares_badly

COLUMNS, ROWS = 0, 1


class Settings(NamedTuple):
    axis: int  # along which statistics are taken
    eps: float
    statistics: tuple[Plain, Plain] | None = None  # a fixed mean and variance, to use in place of the input's own


def _standardize(x: Value, settings: Settings) -> tuple[Value, Value, Value, Value]:
    """The result, the mean, the variance, and what was divided by."""
    (axis, eps, statistics), wide = settings, x.astype(np.promote_types(x.dtype, np.float64))
    if statistics is None:
        mean = wide.mean(axis, keepdims=True)
        variance = ((wide - mean) ** 2).mean(axis, keepdims=True)
    else:
        mean, variance = statistics
    centred, spread = wide - mean, np.sqrt(variance + eps)
    if statistics is None and rarely(squares_badly(constant(spread))):
        unit = abs(constant(centred)).max(axis, keepdims=True, initial=eps**0.5)
        spread = unit * np.sqrt(((centred / unit) ** 2).mean(axis, keepdims=True) + eps / unit / unit)
    return centred / spread, mean, variance, spread


def normalize(x: Plain, weight: Plain, bias: Plain, settings: Settings) -> tuple[Plain, Plain, Plain]:
    """The result, the mean and the variance."""
    with errstate(over="ignore", invalid="ignore"):
        normalized, mean, variance, _ = _standardize(x, settings)
    return (normalized * weight + bias).astype(x.dtype), mean.ravel(), variance.ravel()


def gradients(
    x: Value, grad: Value, weight: Value, settings: Settings, mean: Plain, variance: Plain, owns_grad: bool
) -> tuple[Value, ...]:
    """Those of `x`, the weight and the bias. The statistics are computed again, so that they are on the tape too."""
    normalized, _, _, spread = _standardize(x, settings)
    g, axis = grad * weight, settings.axis
    if settings.statistics is None:  # moving one element also moves the mean and the variance that all the others see
        g = g - g.mean(axis, keepdims=True) - normalized * (g * normalized).mean(axis, keepdims=True)
    return g / spread, (grad * normalized).sum(0), grad.sum(0)
