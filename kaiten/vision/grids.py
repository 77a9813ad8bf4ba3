"""Many images as one picture."""

from __future__ import annotations

import os
from typing import IO, Any

import numpy as np

from ..core.array import NdArray, asarray
from ..guards.arguments import integer, number
from .pictures import pillow


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> NdArray:
    """A batch (N, C, H, W), or a list of images, as one image with `nrow` of them in a row. It has no gradient.

    Grey becomes three channels, and a single image gets no border. `normalize` maps `value_range` to [0, 1]; by default
    that is the range of the batch, or with `scale_each` that of each image.

    >>> kt.vision.make_grid(np.zeros((6, 1, 8, 8)), nrow=3).shape
    (3, 22, 32)
    """
    op = "make_grid"
    nrow, padding = integer(op, "nrow", nrow, 1), integer(op, "padding", padding, 0)
    if isinstance(tensor, list | tuple):
        tensor = [asarray(image).data for image in tensor]
        if len(shapes := {image.shape for image in tensor}) != 1:
            raise ValueError(f"{op}: needs images of one shape, got {sorted(shapes)}")
        tensor = np.stack([np.array(image, ndmin=3) for image in tensor])
    given = asarray(tensor).data
    if not 2 <= given.ndim <= 4 or not given.size:
        raise ValueError(f"{op}: needs a batch (N, C, H, W) or one image, got shape {given.shape}")
    images = np.array(given, ndmin=4)
    if normalize:
        images = _normalized(images.astype(np.result_type(images, np.float32)), value_range, scale_each)
    images = images.repeat(3, 1) if images.shape[1] == 1 else images
    count, channels, height, width = images.shape
    if count == 1:
        return asarray(images[0])
    columns, down, across = min(nrow, count), height + padding, width + padding
    shape = channels, -(-count // columns) * down + padding, columns * across + padding
    grid = np.full(shape, number(op, "pad_value", pad_value), images.dtype)
    for i, image in enumerate(images):
        top, left = i // columns * down + padding, i % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return asarray(grid)


def _normalized(images: Any, value_range: tuple[float, float] | None, scale_each: bool) -> Any:
    if value_range is None:
        axes = (1, 2, 3) if scale_each else None
        low, high = images.min(axes, keepdims=True), images.max(axes, keepdims=True)
    elif np.shape(value_range) == (2,) and value_range[0] < value_range[1]:
        low, high = np.array(value_range, images.dtype)
    else:
        raise ValueError(f"make_grid: value_range must be (low, high), got {value_range!r}")
    return (images.clip(low, high) - low) / np.maximum(high - low, 1e-5)


def save_image(tensor: Any, fp: str | os.PathLike[str] | IO[bytes], format: str | None = None, **kwargs: Any) -> None:
    """Write `make_grid(tensor, **kwargs)` as a picture. White is 1, or 255 in uint8, and values beyond are clipped."""
    grid = make_grid(tensor, **kwargs).data
    if len(grid) > 4:
        raise ValueError(f"save_image: needs at most 4 channels, before the height and width, got {len(grid)}")
    if np.isnan(grid).any():
        raise ValueError("save_image: the images hold NaN")
    pixels = grid if grid.dtype == np.uint8 else (grid * 255.0 + 0.5).clip(0, 255).astype(np.uint8)
    pillow().fromarray(pixels.transpose(1, 2, 0)).save(fp, format)
