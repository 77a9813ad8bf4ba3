"""`scipy.integrate`: the rules for samples, and the solvers."""

import itertools
from typing import Any

import numpy as np
from scipy import integrate, special

from kaiten.core.array import asarray
from kaiten.core.peeking import rarely
from kaiten.support.types import ArrayLike

from ..operators.dispatch import implements
from .solvers import ode, quadrature
from .solvers.running import with_args
from .standing import standing_for

# mypy: disable-error-code="type-var"


def _samples(name: str, y: ArrayLike, x: ArrayLike, dx: ArrayLike, axis: int) -> tuple[Any, Any]:
    """`y` along the last axis, and the widths between its samples."""
    y = np.moveaxis(asarray(y), axis, -1)
    if not y.shape[-1]:
        raise ValueError(f"{name}: needs at least one sample")
    if x is None:
        widths = np.moveaxis(asarray(dx), axis, -1) if np.ndim(dx) else dx
        return y, widths * np.ones(y.shape[-1] - 1, np.result_type(y.real.dtype, 1.0))
    x = asarray(x)
    if x.ndim not in (1, y.ndim) or (x := np.moveaxis(x, axis if x.ndim > 1 else 0, -1)).shape[-1] != y.shape[-1]:
        raise ValueError(f"{name}: x must have one axis or those of y, and as many samples as y ({y.shape[-1]})")
    return y, np.diff(x)


def _trapezoids(y: Any, widths: Any) -> Any:
    return widths * (y[..., 1:] + y[..., :-1]) / 2


def _parabolas(y: Any, widths: Any) -> Any:
    """The area over each interval. Each pair shares a parabola, and an odd last one takes the last three points."""
    if (count := y.shape[-1] - 1) < 2:
        return _trapezoids(y, widths)
    own = np.arange(count)
    is_first = (own % 2 == 0) & (own < count - 1)
    other = np.where(is_first, own + 1, own - 1)
    slopes = np.diff(y) / widths
    bend = np.where(is_first, 1, -1).astype(np.int8) * (slopes[..., other] - slopes) / (widths + widths[..., other])
    return _trapezoids(y, widths) - bend * widths**3 / 6


def _running(areas: Any, initial: ArrayLike, axis: int) -> Any:
    totals = np.cumsum(areas, -1)
    if initial is not None:
        totals = np.concatenate([np.zeros((*areas.shape[:-1], 1), areas.dtype), totals], -1)
    totals = np.moveaxis(totals, -1, axis)
    return totals if initial is None else totals + initial


@implements(integrate.trapezoid)
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Any:
    return np.trapezoid(asarray(y), x, dx, axis)


@implements(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1, initial: float | None = None
) -> Any:
    if initial not in (None, 0):
        raise ValueError(f"cumulative_trapezoid: initial must be None or 0, got {initial}")
    return _running(_trapezoids(*_samples("cumulative_trapezoid", y, x, dx, axis)), initial, axis)


@implements(integrate.simpson)
def simpson(y: ArrayLike, x: ArrayLike = None, *, dx: ArrayLike = 1.0, axis: int = -1) -> Any:
    return _parabolas(*_samples("simpson", y, x, dx, axis)).sum(-1)


@implements(integrate.cumulative_simpson)
def cumulative_simpson(
    y: ArrayLike, *, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1, initial: ArrayLike = None
) -> Any:
    return _running(_parabolas(*_samples("cumulative_simpson", y, x, dx, axis)), initial, axis)


@implements(integrate.romb)
def romb(y: ArrayLike, dx: ArrayLike = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(asarray(y), axis, -1)
    if (count := y.shape[-1] - 1) < 1 or count & (count - 1):
        raise ValueError(f"romb: needs one more sample than a power of 2, got {count + 1}")
    sums = [_trapezoids(y[..., :: 1 << k], dx * (1 << k)).sum(-1) for k in range(count.bit_length())]
    for k in range(1, len(sums)):  # Richardson's extrapolation
        sums = [fine + (fine - coarse) / (4**k - 1) for fine, coarse in itertools.pairwise(sums)]
    return sums[0]


def fixed_quad(func: Any, a: ArrayLike, b: ArrayLike, args: Any = (), n: int = 5) -> Any:
    if rarely(np.isinf(a) | np.isinf(b)):
        raise ValueError("fixed_quad: needs finite limits")
    nodes, weights = special.roots_legendre(n)
    return (b - a) / 2 * np.sum(weights * with_args(func, tuple(args))((b - a) * (nodes + 1) / 2 + a), -1), None


STAND_INS = ode.STAND_INS | quadrature.STAND_INS | {"fixed_quad": standing_for(integrate.fixed_quad, fixed_quad)}
