"""Norms and condition numbers. At zero, the tip of its cone, a norm's gradient is 0."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.guards.arguments import axes_of, choice, inexact
from kaiten.support.interrupts import errstate
from kaiten.support.types import Axes

from ...operators.dispatch import implements
from ..reductions import Radius

MATRIX_ORDERS = (None, "fro", "f", "nuc", 1, -1, 2, -2, np.inf, -np.inf)


def _extreme(x: Any, axes: Any, largest: bool, keepdims: bool = False) -> Any:
    return x.max(axes, keepdims=keepdims, initial=None if x.size else 0) if largest else x.min(axes, keepdims=keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = inexact(x)
    if isinstance(ord, str):
        raise ValueError(f"norm: {ord!r} is no order for vectors")
    if ord in (2, None):
        return Radius(np.linalg.norm, x, axis, keepdims)(x)
    if ord in (np.inf, -np.inf):
        return _extreme(abs(x), axis, ord > 0, keepdims)
    if ord == 0:
        return np.sign(abs(x)).sum(axis, keepdims=keepdims)
    sizes = abs(x)
    if ord == 1 or not x.size:
        return sizes.sum(axis, keepdims=keepdims)
    # The value is NumPy's, whose powers may overflow or underflow. The derivatives come from powers that cannot.
    power, unit = float(ord), _extreme(sizes.detach(), axis, ord > 0, True)
    unit = np.where((unit == 0) | np.isinf(unit), 1, unit)
    value = (sizes.detach() ** power).sum(axis, keepdims=True) ** (1 / power)
    sizes = np.where(sizes == 0, 0, sizes) if power < 1 else sizes  # a cusp, which gets no gradient, as a tip does
    with errstate(all="ignore"):
        total = ((sizes / unit) ** power).sum(axis, keepdims=True)
        y: Any = np.where(total == 0, 0, np.where(total == 0, 1, total) ** (1 / power)) * unit
        y = y + np.where(value == y, 0, value - y.detach())
    return y if keepdims else y.squeeze(axes_of("norm", axis, x.shape))[()]


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: NdArray, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    axes = axes_of("norm", axis, x.shape)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: needs one axis or two, got {axis} for shape {x.shape}")
    if choice("norm", "a matrix's ord", ord, MATRIX_ORDERS) in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    matrices = np.moveaxis(inexact(x), axes, (-2, -1))
    if ord == "nuc":
        y = np.linalg.svdvals(matrices).sum(-1)
    else:
        y = _extreme(
            np.linalg.svdvals(matrices) if abs(ord) == 2 else abs(matrices).sum(-2 if abs(ord) == 1 else -1),
            -1,
            ord > 0,
        )
    return np.expand_dims(y, axes) if keepdims else y


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    expected = np.linalg.cond(x.data, p)
    singular = np.isinf(expected)
    x = np.where(singular[..., None, None], np.eye(*x.shape[-2:], dtype=x.dtype), x)
    if p in (None, 2, -2):
        s = np.linalg.svdvals(x)
        y = s.min(-1) / s.max(-1) if p == -2 else s.max(-1) / s.min(-1)
    else:
        y = matrix_norm(x, ord=p) * matrix_norm(np.linalg.inv(x), ord=p)
    return np.where(singular, np.inf, y)[()]
