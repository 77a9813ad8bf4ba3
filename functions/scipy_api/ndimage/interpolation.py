"""Interpolation by B-splines, with derivatives in the image and in the places at which it is read.

SciPy first solves for the spline's coefficients, and then adds up the `order + 1` nearest along each axis, by weights
that are polynomials in the coordinate. Where two polynomials meet with a kink, the slope is that of one of them.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.ndimage
import scipy.special

from kaiten.core.array import NdArray, plain
from kaiten.core.kinds import AlongAxis
from kaiten.core.tape import Call
from kaiten.guards.arguments import axes_of, axis_of, choice, real
from kaiten.support.trees import leaves
from kaiten.support.types import Plain, Value

from ...operators.dispatch import NoRuleError, fixed, implements
from ..stacks import doubled, padded
from .filters import PADDINGS, for_each_axis, in_output_dtype

MARGIN = 12  # what SciPy adds around an image for the two modes whose coefficients have no exact boundary
LONGEST_AS_MATRIX = 48  # beyond this, the two ends of an axis are too far apart for the prefilter to feel both


class Prefilter(AlongAxis):
    """Solves for a spline's coefficients. Its matrix is symmetric, but for the two ends of a mirrored axis."""

    def __init__(self, axis: int, order: int, mode: str) -> None:
        self.axis: int = axis
        self.order, self.mode = order, mode

    def forward(self, call: Call, x: Plain) -> Any:
        return scipy.ndimage.spline_filter1d(np.asarray(x), self.order, self.axis, x.dtype, self.mode)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g, filtered in the same way"""
        shares = np.ones(grad.shape[self.axis], grad.real.dtype)
        shares[[0, -1]] = 1 if self.mode in ("reflect", "grid-mirror", "nearest", "grid-wrap") else 0.5
        shares = shares.reshape(-1, *[1] * (grad.ndim - self.axis - 1))
        return self(grad / shares) * shares


@implements(scipy.ndimage.spline_filter1d)
def spline_filter1d(input: Any, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror") -> Any:
    x = in_output_dtype(input, output)
    axis = axis_of("spline_filter1d", axis, x.shape)
    _check("spline_filter1d", order, mode)
    if x.shape[axis] > LONGEST_AS_MATRIX:
        return Prefilter(axis, order, mode)(x)
    matrix = scipy.ndimage.spline_filter1d(np.eye(x.shape[axis]), order, mode=mode).astype(x.dtype)
    return np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis)


@implements(scipy.ndimage.spline_filter)
def spline_filter(input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror") -> Any:
    x = in_output_dtype(input, output)
    return functools.reduce(lambda x, axis: spline_filter1d(x, order, axis, None, mode), range(x.ndim), x.copy())


def _check(op: str, order: int, mode: str) -> None:
    choice(op, "order", order, range(6))
    choice(op, "mode", mode, PADDINGS)


def _folded(indices: Any, length: int, mode: str) -> Any:
    """The coefficients for which `indices` stand, beyond the ends of an axis too."""
    if mode in ("nearest", "grid-constant") or length == 1:
        return np.clip(indices, 0, length - 1)
    if mode == "grid-wrap":
        return indices % length
    period, turn = (2 * length, 2 * length - 1) if mode == "reflect" else (2 * length - 2,) * 2
    return np.minimum(indices % period, turn - indices % period)


def _brought_inside(places: Any, length: int, mode: str) -> Any:
    """The places that SciPy reads for these. That settles the way in which a half is rounded."""
    last = length - 1
    if mode == "wrap":  # the two ends are one point
        laps = np.where(places < 0, np.floor(-places / last) + 1, -np.floor(places / last))
        return places + np.where((places < 0) | (places > last), laps, 0) * last
    if mode == "mirror":
        within = abs(places) % (2 * last)
        return np.where(within >= last + (places > 0), 2 * last - within, within)
    if mode == "reflect":
        within = abs(places + 0.5) % (2 * length)
        return np.minimum(within, 2 * length - within) - 0.5
    return places


def _weights(share: Any, order: int) -> list[Any]:
    """The B-splines that are not zero at `share` of the way between two knots, by de Boor's recurrence."""
    weights = [share * 0 + 1]
    for n in range(1, order + 1):
        rising = [(share + (n - 1 - k)) / n * w for k, w in enumerate(weights)]
        weights = [left + w - right for left, w, right in zip([0, *rising], [*weights, 0], [*rising, 0])]
    return weights


class _Spline:
    """The spline through an image along some `axes`, in double precision."""

    def __init__(
        self, op: str, x: Any, axes: Sequence[int], order: int, mode: str, cval: Any, prefilter: bool = True
    ) -> None:
        _check(op, order, mode)
        if not (x.ndim and x.size):
            raise ValueError(f"{op}: needs an image that is not empty, got shape {x.shape}")
        self.order, self.mode, self.cval, self.dtype = order, mode.replace("grid-mirror", "reflect"), cval, x.dtype
        self.margin = MARGIN * (prefilter and order > 1 and mode in ("nearest", "grid-constant"))
        x = doubled(x)
        outside = dict(constant_values=cval) if mode == "grid-constant" else dict(mode="edge")
        for axis in axes if self.margin else ():
            x = padded(x, MARGIN, MARGIN, axis, **outside)
        for axis in axes if prefilter and order > 1 else ():
            x = spline_filter1d(x, order, axis, None, mode)
        for axis in axes if mode == "grid-constant" else ():  # every tap that falls outside reads this border
            x = padded(x, 1, 1, axis, **outside)
        self.coefficients = x

    def taps(self, axis: int, places: Any) -> tuple[Any, Any, Any]:
        """The indices and weights for each place, along a new first axis; and whether the place has a value at all."""
        length, mode, order = self.coefficients.shape[axis], self.mode, self.order
        is_inside = (places >= 0) & (places <= length - 1) if mode == "constant" else np.True_
        places = np.where(is_inside, places, 0) + (self.margin + (mode == "grid-constant"))
        if length > 1 and (mode == "wrap" or order == 0):  # otherwise, folding the taps comes to the same
            places = _brought_inside(places, length, mode)
        places = places + 0.5 * (order % 2 == 0)
        knots = places.detach() if isinstance(places, NdArray) else places
        knots = np.floor(np.where(abs(knots) < 2.0**52, knots, 0))  # a NaN is left to the weights
        if order == 1 and mode in ("constant", "wrap"):  # at the last sample, only the left side has a slope
            knots = np.minimum(knots, max(length - 2, 0))
        indices = knots.astype(np.intp) + (np.arange(order + 1) - order // 2).reshape(-1, *[1] * places.ndim)
        return _folded(indices, length, mode), np.stack(_weights(places - knots, order)), is_inside

    def finished(self, y: Any, is_inside: Any) -> Any:
        return (np.where(is_inside, y, self.cval) if self.mode == "constant" else y).astype(self.dtype)

    def at(self, coordinates: Sequence[Any]) -> Any:
        """The values at some points, for the first axes. Any other axes come last."""
        shape, count = self.coefficients.shape, len(coordinates)
        taps, flat = [self.taps(axis, places) for axis, places in enumerate(coordinates)], 0
        for axis, (indices, _, _) in enumerate(taps):
            flat = flat * shape[axis] + indices[(slice(None), *[None] * (count - axis - 1))]
        y, rest = self.coefficients.reshape(-1, *shape[count:])[flat], (..., *[None] * (len(shape) - count))
        for axis, (_, weights, _) in enumerate(taps):
            y = (y * weights[(slice(None), *[None] * (count - axis - 1))][rest]).sum(0)
        is_inside = functools.reduce(np.logical_and, [inside for _, _, inside in taps])
        return self.finished(y, is_inside[rest])

    def on_grid(self, coordinates: Sequence[Any]) -> Any:
        """The values at all combinations of one vector of places for each axis, which is done an axis at a time."""
        y = self.coefficients
        is_inside: Any = True
        for axis, places in enumerate(coordinates):
            indices, weights, inside = self.taps(axis, places)
            y = np.moveaxis((np.moveaxis(y, axis, -1)[..., indices] * weights).sum(-2), -1, axis)
            is_inside = is_inside & np.reshape(inside, (-1, *[1] * (y.ndim - axis - 1)))
        return self.finished(y, is_inside)


def _doubles(op: str, x: Any) -> Any:
    """Coordinates. Plain ones stay plain, and so cost the tape nothing."""
    doubles = real(op, x).astype(float)
    return doubles if any(isinstance(part, NdArray) for part in leaves(x)) else np.asarray(x, float)


@implements(scipy.ndimage.map_coordinates)
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    x, places = in_output_dtype(input, output), _doubles("map_coordinates", coordinates)
    if places.ndim < 2 or len(places) != x.ndim:
        raise ValueError(
            f"map_coordinates: shape {x.shape} needs coordinates of shape ({x.ndim}, ...), got {places.shape}"
        )
    return _Spline("map_coordinates", x, range(x.ndim), order, mode, cval, prefilter).at(list(places))


@implements(scipy.ndimage.shift)
def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    x = in_output_dtype(input, output)
    places = [
        np.arange(n) - _doubles("shift", s) for n, s in zip(x.shape, for_each_axis("shift", "shift", shift, x.ndim))
    ]
    return _Spline("shift", x, range(x.ndim), order, mode, cval, prefilter).on_grid(places)


@implements(scipy.ndimage.zoom)
def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Any:
    x, places = in_output_dtype(input, output), []
    factors = for_each_axis("zoom", "zoom", fixed("zoom", zoom), x.ndim)
    if grid_mode and x.dtype.kind == "c":
        raise NoRuleError("SciPy ignores `grid_mode` for a complex input, so zoom its two parts by themselves")
    if prefilter and all(factor == 1 for factor in factors):
        return x.copy()
    for old, factor in zip(x.shape, factors):
        steps = np.arange(new := round(old * factor))
        places.append((steps + 0.5) * (old / max(new, 1)) - 0.5 if grid_mode else steps * ((old - 1) / max(new - 1, 1)))
    return _Spline("zoom", x, range(x.ndim), order, mode, cval, prefilter).on_grid(places)


def _transformed(matrix: Any, offset: Sequence[Any], shape: Sequence[int]) -> list[Any]:
    """`matrix @ index + offset` for each index. The order of the sum decides whether an edge is hit exactly."""
    grid = np.indices(shape, sparse=True)
    return [sum((m * index for m, index in zip(row, grid)), start) for row, start in zip(matrix, offset)]


@implements(scipy.ndimage.affine_transform)
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    op, x = "affine_transform", in_output_dtype(input, output)
    matrix, shape = _doubles(op, matrix), x.shape if output_shape is None else tuple(output_shape)
    if matrix.shape in ((x.ndim, x.ndim + 1), (x.ndim + 1, x.ndim + 1)):
        if len(matrix) > x.ndim and (matrix[-1] != np.eye(x.ndim + 1)[-1]).any():
            raise ValueError(f"{op}: the last row of a homogeneous matrix must be zeros and a one, got {matrix[-1]}")
        matrix, offset = matrix[: x.ndim, :-1], matrix[: x.ndim, -1]
    if matrix.shape not in ((x.ndim,), (x.ndim, len(shape))):
        raise ValueError(f"{op}: a matrix of shape {matrix.shape} does not lead from shape {shape} to {x.shape}")
    offset = [_doubles(op, start) for start in for_each_axis(op, "offset", offset, x.ndim)]
    spline = _Spline(op, x, range(x.ndim), order, mode, cval, prefilter)
    if matrix.ndim == 1:
        return spline.on_grid([np.arange(n) * m + start for n, m, start in zip(shape, matrix, offset, strict=True)])
    return spline.at(_transformed(matrix, offset, shape))


@implements(scipy.ndimage.rotate)
def rotate(
    input: Any,
    angle: Any,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    x, angle = in_output_dtype(input, output), _doubles("rotate", angle)
    if len(plane := sorted(axes_of("rotate", axes, x.shape))) != 2 or angle.ndim:
        raise ValueError(f"rotate: needs two axes and one angle, got axes={axes} and an angle of shape {angle.shape}")
    x, cos, sin = np.moveaxis(x, plane, (0, 1)), scipy.special.cosdg(angle), scipy.special.sindg(angle)
    matrix, old = np.stack([np.stack([cos, sin]), np.stack([-sin, cos])]), np.array(x.shape[:2])
    new = (abs(plain(matrix)) @ old + 0.5).astype(int) if reshape else old
    places = _transformed(matrix, (old - 1) / 2 - matrix @ ((new - 1) / 2), new.tolist())
    return np.moveaxis(_Spline("rotate", x, (0, 1), order, mode, cval, prefilter).at(places), (0, 1), plane)
