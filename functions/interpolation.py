"""Resizing images and sequences."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.interpreter import composite
from kaiten.core.kinds import Selecting
from kaiten.core.tape import Call
from kaiten.guards.arguments import Size, choice, number, real, sizes
from kaiten.support.types import ArrayLike, Plain, Value

RANKS = {"nearest": (1, 2, 3), "linear": (1,), "bilinear": (2,)}


class Resample(Selecting):
    """A sparse matrix times one axis: `y[targets[k]] += weights[k] * x[sources[k]]`.

    Its derivative is its transpose.
    """

    def __init__(self, axis: int, targets: Plain, sources: Plain, weights: Plain, length: int) -> None:
        self.axis, self.targets, self.sources, self.weights, self.length = axis, targets, sources, weights, length

    def forward(self, call: Call, x: Plain) -> Any:
        x = np.moveaxis(x, self.axis, 0)
        y = np.zeros((self.length, *x.shape[1:]), x.dtype)
        left = np.arange(len(self.targets))
        while left.size:  # each round takes one term of every target that still has some
            targets, firsts = np.unique(self.targets[left], return_index=True)
            terms, left = left[firsts], np.delete(left, firsts)
            weights = self.weights[terms].astype(x.dtype).reshape((-1,) + (1,) * (x.ndim - 1))
            y[targets if len(targets) < self.length else ...] += weights * x[self.sources[terms]]
        return np.moveaxis(y, 0, self.axis)

    def backward(self, call: Call, grad: Value) -> Value:
        """each cell gets the g of the cells that it went into, by the same weights"""
        return Resample(self.axis, self.sources, self.targets, self.weights, call.input_shape()[self.axis])(grad)


@functools.lru_cache(maxsize=64)
def _terms(length: int, count: int, step: float, mode: str, align_corners: bool) -> tuple[Plain, Plain, Plain]:
    """The targets, sources and weights that make `count` cells of `length`, where one target cell spans `step`."""
    targets = np.arange(count)
    if mode == "nearest":  # PyTorch rounds this product to float32
        sources = (targets.astype(np.float32) * np.float32(step)).astype(np.intp)
        return targets, np.minimum(sources, length - 1), np.ones(count)
    places = targets * ((length - 1) / max(count - 1, 1)) if align_corners else (targets + 0.5) * step - 0.5
    shares, lower = np.modf(np.clip(places, 0, length - 1))
    weights = np.concatenate([1 - shares, shares])
    counts = weights > 0
    return np.tile(targets, 2)[counts], np.concatenate([lower, lower + 1]).astype(np.intp)[counts], weights[counts]


@composite
def interpolate(
    x: ArrayLike,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> NdArray:
    """Resize the axes after (N, C), to `size` or by `scale_factor`. `mode` is "nearest", "linear" or "bilinear".

    >>> F.interpolate([[[0.0, 4.0]]], scale_factor=2, mode="linear")
    NdArray([[[0., 1., 3., 4.]]])
    """
    op = "interpolate"
    y = real(op, x)
    old = y.shape[2:]
    if len(old) not in RANKS[choice(op, "mode", mode, RANKS)] or 0 in old:
        raise ValueError(f"{op}: mode {mode!r} cannot resize an input of shape {y.shape}")
    if mode == "nearest" and align_corners is not None:
        raise ValueError(f"{op}: align_corners does not apply to mode 'nearest'")
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{op}: give either size or scale_factor")
    if size is not None:
        new = sizes(op, "size", size, 1, len(old))
        steps = [n / m for n, m in zip(old, new)]
    else:
        given: Any = scale_factor if np.ndim(scale_factor) else [scale_factor] * len(old)  # type: ignore[arg-type]
        factors = [number(op, "scale_factor", factor, 0, 1e9) for factor in given]
        new = tuple(math.floor(n * factor) for n, factor in zip(old, factors))
        if len(factors) != len(old) or 0 in new:
            raise ValueError(f"{op}: scale_factor {scale_factor} does not fit an input of shape {y.shape}")
        steps = [1 / factor for factor in factors]
    for axis, (n, m, step) in enumerate(zip(old, new, steps), 2):
        y = Resample(axis, *_terms(n, m, 1.0 if n == m else step, mode, bool(align_corners)), m)(y)
    return y
