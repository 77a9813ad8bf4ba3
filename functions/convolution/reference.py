"""Convolution in plain NumPy: copy every window into a column (im2col), and multiply by the filters."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kaiten.support.types import Plain

from .geometry import Geometry


def _taps(geometry: Geometry) -> Iterator[Any]:
    """For each cell of the kernel, the slices of the padded input that it meets."""
    slices = [
        [slice(o + a.before, o + a.before + (a.outputs - 1) * a.stride + 1, a.stride) for o in a.offsets]
        for a in geometry.axes
    ]
    return itertools.product([...], *slices)


def _padded_zeros(batch: int, geometry: Geometry, dtype: Any) -> tuple[Plain, Plain]:
    """A blank padded input, and the view of it that leaves the padding out."""
    padded: Any = np.zeros((batch, geometry.channels, *[a.before + a.length + a.after for a in geometry.axes]), dtype)
    return padded, padded[..., *[slice(a.before, a.before + a.length) for a in geometry.axes]]


def im2col(x: Plain, geometry: Geometry) -> Plain:
    """Every window of `x`, shaped (N, groups, cells of a window, windows)."""
    padded, inside = _padded_zeros(len(x), geometry, x.dtype)
    inside[...] = x
    taps, outputs = math.prod(geometry.kernel), geometry.outputs
    windows = np.empty((len(x), geometry.channels, taps, *outputs), x.dtype)
    for tap, cells in enumerate(_taps(geometry)):
        windows[:, :, tap] = padded[cells]
    return windows.reshape(len(x), geometry.groups, geometry.channels // geometry.groups * taps, math.prod(outputs))


def col2im(windows: Plain, geometry: Geometry) -> Plain:
    """The transpose of `im2col`: add each window up where it lies."""
    padded, inside = _padded_zeros(len(windows), geometry, windows.dtype)
    windows = windows.reshape(len(windows), geometry.channels, math.prod(geometry.kernel), *geometry.outputs)
    for tap, cells in enumerate(_taps(geometry)):
        padded[cells] += windows[:, :, tap]
    return inside.copy()


def _by_group(grad: Plain, geometry: Geometry) -> Plain:
    return grad.reshape(len(grad), geometry.groups, geometry.filters // geometry.groups, math.prod(grad.shape[2:]))


def _filters(weight: Plain, geometry: Geometry) -> Plain:
    return weight.reshape(geometry.groups, geometry.filters // geometry.groups, -1)


def forward(x: Plain, weight: Plain, bias: Plain | None, geometry: Geometry) -> Plain:
    y: Plain = _filters(weight, geometry) @ im2col(x, geometry)
    y = y if bias is None else y + bias.reshape(geometry.groups, -1, 1)
    return y.reshape(len(x), geometry.filters, *geometry.outputs)


def input_gradient(grad: Plain, weight: Plain, geometry: Geometry) -> Plain:
    return col2im(_filters(weight, geometry).mT @ _by_group(grad, geometry), geometry)


def parameter_gradients(x: Plain, grad: Plain, geometry: Geometry) -> tuple[Plain, Plain]:
    """The gradients of the weight and of the bias."""
    weight = (_by_group(grad, geometry) @ im2col(x, geometry).mT).sum(0)
    return weight.reshape(geometry.weight_shape), grad.sum((0, *range(2, grad.ndim)))
