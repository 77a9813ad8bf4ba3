"""Pooling to a given size, and undoing a max pooling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import composite
from kaiten.guards.arguments import Size, class_labels, sizes
from kaiten.support.types import ArrayLike

from . import windows
from .ops import Average
from .sliding import Images


@composite
def adaptive_avg_pool2d(x: ArrayLike, output_size: int | Sequence[int | None]) -> NdArray:
    """Average (N, C, H, W) images, or one (C, H, W), down to `output_size`. None keeps an axis as it is.

    >>> F.adaptive_avg_pool2d([[[1.0, 2.0], [3.0, 6.0]]], 1)
    NdArray([[[3.]]])
    """
    images = Images("adaptive_avg_pool2d", x)
    wanted: Size = output_size  # type: ignore[assignment]
    if isinstance(output_size, Sequence) and len(output_size) == 2:
        wanted = [n if m is None else m for n, m in zip(images.size, output_size)]
    axes = map(windows.adaptive, images.size, sizes(images.op, "output_size", wanted, 1))
    return images.restore(Average(images.op, *axes)(images.x))


@composite
def max_unpool2d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Sequence[int] | None = None,
) -> NdArray:
    """Put each value back at the cell that `max_pool2d(..., return_indices=True)` took it from, among zeros.

    Where several values name one cell, the last stays, and only it gets a gradient.
    """
    op = "max_unpool2d"
    images, indices = Images(op, x), asarray(indices)
    if indices.shape != np.shape(x):
        raise ValueError(f"{op}: the input has shape {np.shape(x)}, but the indices have shape {indices.shape}")
    kernels = sizes(op, "kernel_size", kernel_size, 1)
    strides = kernels if stride is None else sizes(op, "stride", stride, 1)
    usual = tuple(
        (n - 1) * s + k - 2 * p for n, s, k, p in zip(images.size, strides, kernels, sizes(op, "padding", padding, 0))
    )
    size = sizes(op, "output_size", usual if output_size is None else tuple(output_size)[-2:], 1)
    if any(abs(m - n) >= s for m, n, s in zip(size, usual, strides)):
        raise ValueError(
            f"{op}: output_size {size} is a stride or more away from {usual}, which this pooling came from"
        )
    cells = class_labels(op, indices, size[0] * size[1], noun="index").reshape(images.x.shape)
    y: Any = np.zeros_like(images.x, order="C", shape=(*cells.shape[:2], size[0] * size[1]))
    n, c = np.ogrid[: cells.shape[0], : cells.shape[1]]
    y[n[..., None, None], c[..., None, None], cells] = images.x
    return images.restore(y.reshape(*cells.shape[:2], *size))
