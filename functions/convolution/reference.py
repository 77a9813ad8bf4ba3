"""Convolution in plain NumPy: copy every window into a column (im2col), and multiply by the filters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kaiten.support.types import Plain

from .geometry import Geometry


def _taps(geometry: Geometry) -> Iterator[tuple[int, int, tuple[Any, ...]]]:
    """For each cell of the kernel, the slice of the padded input that it meets."""
    slices = [
        [slice(o + a.before, o + a.before + (a.outputs - 1) * a.stride + 1, a.stride) for o in a.offsets]
        for a in geometry[:2]
    ]
    for i, rows in enumerate(slices[0]):
        for j, columns in enumerate(slices[1]):
            yield i, j, (..., rows, columns)


def _padded_zeros(batch: int, geometry: Geometry, dtype: Any) -> tuple[Plain, Plain]:
    """A blank padded input, and the view of it that leaves the padding out."""
    rows, columns = geometry[:2]
    padded = np.zeros((batch, geometry.channels, *[a.before + a.length + a.after for a in (rows, columns)]), dtype)
    return padded, padded[..., rows.before :, columns.before :][..., : rows.length, : columns.length]


def _windows_shape(batch: int, geometry: Geometry) -> tuple[int, ...]:
    rows, columns = geometry[:2]
    return batch, geometry.channels, rows.kernel, columns.kernel, rows.outputs, columns.outputs


def _im2col(x: Plain, geometry: Geometry) -> Plain:
    padded, inside = _padded_zeros(len(x), geometry, x.dtype)
    inside[...] = x
    windows = np.empty(_windows_shape(len(x), geometry), x.dtype)
    for i, j, cells in _taps(geometry):
        windows[:, :, i, j] = padded[cells]
    depth, pixels = np.prod(geometry.weight_shape[1:]), np.prod(windows.shape[4:])
    return windows.reshape(len(x), geometry.groups, depth, pixels)


def _by_group(grad: Plain, geometry: Geometry) -> Plain:
    return grad.reshape(len(grad), geometry.groups, geometry.filters // geometry.groups, np.prod(grad.shape[2:]))


def _filters(weight: Plain, geometry: Geometry) -> Plain:
    return weight.reshape(geometry.groups, geometry.filters // geometry.groups, -1)


def forward(x: Plain, weight: Plain, bias: Plain | None, geometry: Geometry) -> Plain:
    y: Plain = _filters(weight, geometry) @ _im2col(x, geometry)
    y = y.reshape(len(x), geometry.filters, geometry.rows.outputs, geometry.columns.outputs)
    return y if bias is None else y + bias[:, None, None]


def input_gradient(grad: Plain, weight: Plain, geometry: Geometry) -> Plain:
    windows = (_filters(weight, geometry).mT @ _by_group(grad, geometry)).reshape(_windows_shape(len(grad), geometry))
    padded, inside = _padded_zeros(len(grad), geometry, grad.dtype)
    for i, j, cells in _taps(geometry):
        padded[cells] += windows[:, :, i, j]
    return inside.copy()


def parameter_gradients(x: Plain, grad: Plain, geometry: Geometry) -> tuple[Plain, Plain]:
    """The gradients of the weight and of the bias."""
    weight = (_by_group(grad, geometry) @ _im2col(x, geometry).mT).sum(0)
    return weight.reshape(geometry.weight_shape), grad.sum((0, 2, 3))
