"""Converters for `interpolate` and `grid_sample`."""

from functools import reduce
from types import SimpleNamespace
from typing import Any

import numpy as np

from ... import functions as F
from ...functions.interpolation import ALWAYS_SCALED
from .converting import CONVERTERS, Site, converts, converts_by_name
from .graph import Tensor, element_type

# The weight of the cell at each offset from the one below a place, as a polynomial in the distance from that one.
LINEAR = {0: (-1, 1), 1: (1, 0)}
CUBIC = {-1: (-0.75, 1.5, -0.75, 0), 0: (1.25, -2.25, 0, 1), 1: (-1.25, 1.5, 0.75, 0), 2: (0.75, -0.75, 0, 0)}


@converts_by_name(F.interpolate)
def _interpolate(s: Site, a: Any) -> Any:
    g, x, old, nearest = s.g, s.g.cast(a.x, s.dtype), a.x.shape[2:], a.mode.startswith("nearest")
    if a.mode == "area":
        pool = getattr(F, f"adaptive_avg_pool{len(old)}d")
        return CONVERTERS[pool](s._replace(op=pool), SimpleNamespace(x=x))
    factors = None if a.scale_factor is None else np.broadcast_to(a.scale_factor, len(old)).astype(float)
    # Resize works out lengths and places in float32, and rounds as kaiten does only for plain factors.
    halves = not (nearest or a.align_corners or a.recompute_scale_factor)
    is_plain = not nearest if factors is None else np.isin(factors, [*range(1, 17), *[0.25, 0.5, 1.5] * halves]).all()
    if is_plain and a.mode not in ("lanczos", "nearest-exact") and not (a.antialias and a.align_corners):
        target = (None, g.integers(s.shape)) if factors is None else (g.cast([1, 1, *factors], np.float32), None)
        places = "asymmetric" if nearest else "align_corners" if a.align_corners else "half_pixel"
        kind: dict[str, Any] = dict(mode="nearest", nearest_mode="floor") if nearest else dict(mode="linear")
        kind |= dict(mode="cubic") if a.mode == "bicubic" else {}
        kind |= dict(antialias=1, exclude_outside=1, cubic_coeff_a=-0.5) if a.antialias else {}
        return g.Resize(x, None, *target, coordinate_transformation_mode=places, **kind)
    if a.antialias:
        return NotImplemented
    for axis, (n, m) in enumerate(zip(old, s.shape[2:]), 2):
        x = _along(s, a, x, axis, g.cast(n, float), m, None if factors is None else factors[axis - 2])
    return x


def _along(s: Site, a: Any, x: Any, axis: int, n: Tensor, m: Any, factor: float | None) -> Any:
    """Resize one axis from `n` cells to `m`, or by `factor`, with the arithmetic of `F.interpolate`."""
    g, (zero, half, one) = s.g, (s.g.cast(number, float) for number in (0, 0.5, 1))
    count = g.cast(m, float) if factor is None else g.Floor(g.Mul(n, g.cast(factor, float)))
    step = g.Div(n, count)
    if factor is not None and not a.recompute_scale_factor:
        step = g.cast(1 / factor, float)
        step = step if a.mode in ALWAYS_SCALED else g.Where(g.Equal(count, n), one, step)
    targets, last = g.Range(zero, count, one), g.Sub(n, one)

    def read(cells: Any) -> Any:
        return g.Gather(x, g.Cast(g.Min(g.Max(cells, zero), last), to=element_type(np.int64)), axis=axis)

    if a.mode.startswith("nearest"):
        centres = targets if a.mode == "nearest" else g.Add(targets, half)
        single = [g.Cast(value, to=element_type(np.float32)) for value in (centres, step)]
        return read(g.Cast(g.Mul(*single), to=element_type(float)))
    if a.align_corners:
        places = g.Mul(targets, g.Div(last, g.Max(g.Sub(count, one), one)))
    else:
        places = g.Sub(g.Mul(g.Add(targets, half), step), half)
    places = places if a.mode == "bicubic" else g.Min(g.Max(places, zero), last)
    share = g.reshape(g.Sub(places, lower := g.Floor(places)), [-1] + [1] * (len(s.shape) - axis - 1))
    terms = []
    for offset, coefficients in (CUBIC if a.mode == "bicubic" else LINEAR).items():
        weights = reduce(lambda total, c: g.Add(g.Mul(total, share), c), [g.cast(c, float) for c in coefficients])
        cells = read(g.Add(lower, g.cast(offset, float)))
        terms.append(_weighed(s, cells, g.Cast(weights, to=element_type(s.dtype))))
    return reduce(g.Add, terms)


def _weighed(s: Site, cells: Any, weights: Any) -> Any:
    """Their product, without the NaN that an infinity of no weight would make."""
    zero = s.g.cast(0, s.dtype)
    return s.g.Where(s.g.Equal(weights, zero), zero, s.g.Mul(cells, weights))


@converts(F._ops.Resample)
def _resample(s: Site, x: Tensor) -> Any:
    """For the filters that `Resize` lacks. Their weights are constants, so the axis is not free."""
    s.setting(lambda op: (op.matrix.sources.tobytes(), op.matrix.weights.tobytes()))
    g, axis, matrix = s.g, s.op.axis, s.op.matrix
    terms = matrix.starts[:-1, None] + np.arange(np.diff(matrix.starts).max())
    weights = np.where(terms < matrix.starts[1:, None], matrix.weights.take(terms, mode="clip"), 0)
    cells = g.Gather(x, g.constant(matrix.sources.take(terms, mode="clip"), np.int64), axis=axis)
    shares = g.cast(weights.reshape(*terms.shape, *[1] * (x.ndim - axis - 1)), s.dtype)
    return g.ReduceSum(_weighed(s, cells, shares), g.integers([axis + 1]), keepdims=0)


@converts_by_name(F.grid_sample)
def _grid_sample(s: Site, a: Any) -> Any:
    # Opset 18 has no volumes, and ONNX Runtime brings a bicubic point inside, where kaiten does so with its cells.
    if len(s.shape) != 4 or s.dtype != np.float32 or (a.mode == "bicubic" and a.padding_mode != "zeros"):
        return NotImplemented
    settings = dict(mode=a.mode, padding_mode=a.padding_mode, align_corners=int(bool(a.align_corners)))
    return s.g.GridSample(s.g.cast(a.x, s.dtype), s.g.cast(a.grid, s.dtype), **settings)
