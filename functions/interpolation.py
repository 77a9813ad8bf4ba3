"""Resizing sequences, images and volumes. Every mode is a sparse matrix for each axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite
from kaiten.core.kinds import Selecting
from kaiten.core.tape import Call
from kaiten.guards.arguments import Size, choice, number, real, sizes
from kaiten.support.types import ArrayLike, Plain, Value

CORNERLESS = ("nearest", "nearest-exact", "area")
ALWAYS_SCALED = ("nearest-exact", "bicubic")  # in other modes PyTorch copies an axis whose length does not change
RANKS = dict.fromkeys(CORNERLESS, (1, 2, 3)) | dict(linear=(1,), trilinear=(3,))
RANKS |= dict.fromkeys(("bilinear", "bicubic", "lanczos"), (2,))


def cubic(distance: Value, a: float = -0.75) -> tuple[Value, Value]:
    """Keys' weights for the cells that are `distance`, which is at most 1, and `distance + 1` away."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1, a * distance * (distance - 1) * (distance - 1)


# How far each antialiasing filter reaches, and its weight at a distance within that. They are Pillow's.
FILTERS: dict[str, Any] = dict(
    bilinear=(1, lambda d: 1 - d),
    bicubic=(2, lambda d: np.choose(d >= 1, cubic(d % 1, -0.5))),
    lanczos=(3, lambda d: np.sinc(d) * np.sinc(d / 3)),
)


class Sparse:
    """A matrix with `weights[k]` at `(targets[k], sources[k])`. The terms of row `i` begin at `starts[i]`."""

    def __init__(self, shape: tuple[int, int], targets: Plain, sources: Plain, weights: Plain) -> None:
        order = np.argsort(targets, kind="stable")
        self.shape, self.targets, self.sources, self.weights = shape, targets[order], sources[order], weights[order]
        self.starts = np.searchsorted(self.targets, np.arange(shape[0] + 1))

    @functools.cached_property
    def transposed(self) -> Sparse:
        return Sparse(self.shape[::-1], self.sources, self.targets, self.weights)


def resampled(x: Plain, axis: int, matrix: Sparse) -> Any:
    x, counts = np.moveaxis(x, axis, 0), np.diff(matrix.starts)
    y = np.zeros((len(counts), *x.shape[1:]), x.dtype)
    for k in range(counts.max()):  # each round takes one term of every target that still has some
        terms = matrix.starts[:-1][counts > k] + k
        weights = matrix.weights[terms].astype(x.dtype).reshape((-1,) + (1,) * (x.ndim - 1))
        y[counts > k if len(terms) < len(y) else ...] += weights * x[matrix.sources[terms]]
    return np.moveaxis(y, 0, axis)


class Resample(Selecting):
    """A sparse matrix times one axis. Its derivative is its transpose."""

    def __init__(self, axis: int, matrix: Sparse) -> None:
        self.axis, self.matrix = axis, matrix

    def forward(self, call: Call, x: Plain) -> Any:
        return kernel_for(resampled, x, x.size)(x, self.axis, self.matrix)

    def backward(self, call: Call, grad: Value) -> Value:
        """each cell gets the g of the cells that it went into, by the same weights"""
        return Resample(self.axis, self.matrix.transposed)(grad)


def _taps(length: int, count: int, step: float, mode: str, align_corners: bool, antialias: bool) -> tuple[Any, Any]:
    """The cells that each of `count` targets reads, in a row, and their weights. One target spans `step` cells."""
    targets = np.arange(count)[:, None]
    if mode.startswith("nearest"):  # PyTorch rounds this product to float32
        return ((targets + (mode != "nearest") / 2).astype(np.float32) * np.float32(step)).astype(np.intp), 1.0
    if mode == "area":
        first, stop = targets * length // count, -(-(targets + 1) * length // count)
        cells = first + np.arange((stop - first).max())
        return cells, (cells < stop) / (stop - first)
    step = (length - 1) / (count - 1) * 1.0 if align_corners and count > 1 else 0 if align_corners else step
    if antialias:  # a shrinking widens the filter, so that every cell is read
        (reach, weigh), width, centres = FILTERS[mode], max(step, 1), (targets + 0.5) * step
        cells = np.floor(centres - reach * width).astype(np.intp) + np.arange(2 * math.ceil(reach * width) + 1)
        distances = abs(cells + 0.5 - centres) / width
        weights = np.where((distances < reach) & (cells >= 0) & (cells < length), weigh(distances), 0)
        return cells, weights / weights.sum(1, keepdims=True)
    places = targets * step if align_corners else (targets + 0.5) * step - 0.5
    lower, share = np.divmod(places if mode == "bicubic" else np.clip(places, 0, length - 1), 1)
    if mode != "bicubic":
        return lower.astype(np.intp) + np.arange(2), np.hstack([1 - share, share])
    return lower.astype(np.intp) + np.arange(-1, 3), np.hstack([*cubic(share)[::-1], *cubic(1 - share)])


@functools.lru_cache(maxsize=64)
def _matrix(length: int, count: int, *settings: Any) -> Sparse:
    cells, weights = np.broadcast_arrays(*_taps(length, count, *settings))
    kept = weights != 0  # or an infinity that has no weight would make a NaN
    return Sparse((count, length), kept.nonzero()[0], cells[kept].clip(0, length - 1), weights[kept])


@composite
def interpolate(
    x: ArrayLike,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> NdArray:
    """Resize the one, two or three axes after (N, C), to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact" (which measures from the centres of cells), "area" (the mean of the cells that
    are covered), "linear", "bilinear", "trilinear" or "bicubic". `antialias` smooths an image as it shrinks, as Pillow
    does, and goes with "bilinear", "bicubic" or "lanczos". `recompute_scale_factor` takes the scale from the rounded
    size, and not from `scale_factor`.

    >>> F.interpolate([[[0.0, 4.0]]], scale_factor=2, mode="linear")
    NdArray([[[0., 1., 3., 4.]]])
    """
    op = "interpolate"
    y = real(op, x)
    old = y.shape[2:]
    if len(old) not in RANKS[choice(op, "mode", mode, RANKS)] or 0 in old:
        raise ValueError(f"{op}: mode {mode!r} cannot resize an input of shape {y.shape}")
    if (mode in CORNERLESS and align_corners is not None) or (mode == "lanczos" and align_corners):
        raise ValueError(f"{op}: align_corners does not apply to mode {mode!r}")
    if mode not in FILTERS if antialias else mode == "lanczos":
        raise ValueError(f"{op}: mode {mode!r} does not go with antialias={antialias}")
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{op}: give either size or scale_factor")
    if size is not None:
        if recompute_scale_factor:
            raise ValueError(f"{op}: recompute_scale_factor needs a scale_factor, but got size={size}")
        new = sizes(op, "size", size, 1, len(old))
    else:
        given: Any = scale_factor if np.ndim(scale_factor) else [scale_factor] * len(old)  # type: ignore[arg-type]
        factors = [number(op, "scale_factor", factor, 0, 1e9) for factor in given]
        new = tuple(math.floor(n * factor) for n, factor in zip(old, factors))
        if len(factors) != len(old) or 0 in new:
            raise ValueError(f"{op}: scale_factor {scale_factor} does not fit an input of shape {y.shape}")
    for axis, (n, m) in enumerate(zip(old, new)):
        is_copied = n == m and (antialias or mode not in ALWAYS_SCALED)
        step = n / m if size is not None or recompute_scale_factor or is_copied else 1 / factors[axis]
        y = Resample(axis + 2, _matrix(n, m, step, mode, bool(align_corners), bool(antialias)))(y)
    return y
