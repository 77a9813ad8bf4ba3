"""Pooling to a given size, and undoing a max pooling."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import composite
from kaiten.guards.arguments import Size, class_labels, sizes
from kaiten.support.types import ArrayLike

from . import windows
from .images import Images
from .windows import Windows

OutputSize: TypeAlias = int | Sequence[int | None]


def _adaptive(images: Images, output_size: OutputSize) -> list[Windows]:
    wanted: Size = output_size  # type: ignore[assignment]
    if isinstance(output_size, Sequence) and len(output_size) == images.rank:
        wanted = [n if m is None else m for n, m in zip(images.size, output_size)]
    return list(map(windows.adaptive, images.size, sizes(images.op, "output_size", wanted, 1, images.rank)))


@composite
def adaptive_avg_pool2d(x: ArrayLike, output_size: OutputSize) -> NdArray:
    """Average (N, C, H, W) images, or one (C, H, W), down to `output_size`. None keeps an axis as it is.

    >>> F.adaptive_avg_pool2d([[[1.0, 2.0], [3.0, 6.0]]], 1)
    NdArray([[[3.]]])
    """
    images = Images("adaptive_avg_pool2d", x)
    return images.average(_adaptive(images, output_size))


@composite
def adaptive_avg_pool1d(x: ArrayLike, output_size: OutputSize) -> NdArray:
    """`adaptive_avg_pool2d` for sequences (N, C, L) or (C, L)."""
    images = Images("adaptive_avg_pool1d", x, rank=1)
    return images.average(_adaptive(images, output_size))


@composite
def adaptive_avg_pool3d(x: ArrayLike, output_size: OutputSize) -> NdArray:
    """`adaptive_avg_pool2d` for volumes (N, C, D, H, W) or (C, D, H, W)."""
    images = Images("adaptive_avg_pool3d", x, rank=3)
    return images.average(_adaptive(images, output_size))


@composite
def adaptive_max_pool2d(x: ArrayLike, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The largest cell of each window of `adaptive_avg_pool2d`. Ties and indices are as in `max_pool2d`.

    >>> F.adaptive_max_pool2d([[[1.0, 7.0, 3.0]]], (1, 2), return_indices=True)
    (NdArray([[[7., 7.]]]), NdArray([[[1, 1]]]))
    """
    images = Images("adaptive_max_pool2d", x)
    return images.pick(_adaptive(images, output_size), return_indices)


@composite
def adaptive_max_pool1d(x: ArrayLike, output_size: OutputSize, return_indices: bool = False) -> Any:
    """`adaptive_max_pool2d` for sequences (N, C, L) or (C, L)."""
    images = Images("adaptive_max_pool1d", x, rank=1)
    return images.pick(_adaptive(images, output_size), return_indices)


@composite
def adaptive_max_pool3d(x: ArrayLike, output_size: OutputSize, return_indices: bool = False) -> Any:
    """`adaptive_max_pool2d` for volumes (N, C, D, H, W) or (C, D, H, W)."""
    images = Images("adaptive_max_pool3d", x, rank=3)
    return images.pick(_adaptive(images, output_size), return_indices)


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
    return _unpool("max_unpool2d", 2, x, indices, kernel_size, stride, padding, output_size)


@composite
def max_unpool1d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Sequence[int] | None = None,
) -> NdArray:
    """`max_unpool2d` for sequences (N, C, L) or (C, L)."""
    return _unpool("max_unpool1d", 1, x, indices, kernel_size, stride, padding, output_size)


@composite
def max_unpool3d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Sequence[int] | None = None,
) -> NdArray:
    """`max_unpool2d` for volumes (N, C, D, H, W) or (C, D, H, W)."""
    return _unpool("max_unpool3d", 3, x, indices, kernel_size, stride, padding, output_size)


def _unpool(
    op: str,
    rank: int,
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    output_size: Sequence[int] | None,
) -> NdArray:
    images, indices, shape = Images(op, x, rank), asarray(indices), np.shape(x)
    if indices.shape != shape:
        raise ValueError(f"{op}: the input has shape {shape}, but the indices have shape {indices.shape}")
    kernels, pads = sizes(op, "kernel_size", kernel_size, 1, rank), sizes(op, "padding", padding, 0, rank)
    strides = images.strides(stride, kernels)
    usual = tuple((n - 1) * s + k - 2 * p for n, s, k, p in zip(images.size, strides, kernels, pads))
    wanted = usual if output_size is None else np.ravel(output_size).tolist()
    size = sizes(op, "output_size", wanted[-rank:] if len(wanted) <= rank + 2 else wanted, 1, rank)
    if any(abs(m - n) >= s for m, n, s in zip(size, usual, strides)):
        raise ValueError(
            f"{op}: output_size {size} is a stride or more away from {usual}, which this pooling came from"
        )
    flat = *images.x.shape[:2], math.prod(images.size)
    cells = class_labels(op, indices, math.prod(size), noun="index").reshape(flat)
    y: Any = np.zeros_like(images.x, order="C", shape=(*flat[:2], math.prod(size)))
    n, c = np.ogrid[: flat[0], : flat[1]]
    y[n[..., None], c[..., None], cells] = images.x.reshape(flat)
    return asarray(y.reshape(*shape[:-rank], *size))
