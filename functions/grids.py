"""Reading images and volumes at any points, with a gradient for the points too: the parts of a spatial transformer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import composite
from kaiten.guards.arguments import choice, in_single_precision, real
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike

from .activation.rectifiers import hardtanh
from .interpolation import cubic
from .reshaping import integers


def _brought_inside(places: Any, length: int, padding_mode: str, align_corners: bool) -> Any:
    if padding_mode == "reflection" and length > 1:
        low, span = (0, length - 1) if align_corners else (-0.5, length)
        with errstate(invalid="ignore"):
            places = low + span - abs((places - low) % (2 * span) - span)
    return places if padding_mode == "zeros" else hardtanh(places, 0, length - 1)


def _taps(coordinates: Any, length: int, mode: str, padding_mode: str, align_corners: bool) -> tuple[Any, Any]:
    """Along one axis, the cells that each point reads and their weights, each stacked on a new first axis."""
    places = (coordinates + 1) * ((length - 1) / 2) if align_corners else ((coordinates + 1) * length - 1) / 2
    if mode != "bicubic":
        places = _brought_inside(places, length, padding_mode, align_corners)
    if padding_mode == "zeros" or (mode, padding_mode) == ("bicubic", "border"):
        places = hardtanh(places, -3, length + 2)  # nothing changes beyond these, and an infinity has no cell
    first = np.rint(places) if mode == "nearest" else np.floor(places.detach())
    with errstate(invalid="ignore"):
        share = places - first
    if mode == "nearest":
        offsets, weights = [0], [first * 0 + 1]  # which has the gradient 0, and passes a NaN on
    elif mode == "bilinear":
        offsets, weights = [0, 1], [1 - share, share]
    else:
        offsets, weights = [-1, 0, 1, 2], [*cubic(share)[::-1], *cubic(1 - share)]
    cells = np.stack([first.detach() + offset for offset in offsets])
    cells = _brought_inside(cells, length, padding_mode, align_corners) if mode == "bicubic" else cells
    return cells, np.stack(weights)


@composite
@in_single_precision
def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Any:
    """Read images (N, C, H, W) at the points `grid` (N, H', W', 2), or volumes (N, C, D, H, W) at (N, D', H', W', 3).

    A point is (x, y) or (x, y, z), with x along W. Each runs from -1 to 1 between the outer edges of the input, or with
    `align_corners` between the centres of its end cells. `mode` is "bilinear", "nearest" or, for images, "bicubic".
    Outside lie "zeros", the "border" cells, or a "reflection". A point that is NaN reads NaN.

    >>> F.grid_sample([[[[0.0, 8.0]]]], [[[[-0.25, 0.0]]]])
    NdArray([[[[2.]]]])
    """
    op = "grid_sample"
    x = real(op, x)
    points, rank = asarray(real(op, grid), x.dtype), x.ndim - 2
    choice(op, "mode", mode, ("bilinear", "nearest", "bicubic")[: 3 - (rank == 3)])
    choice(op, "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    if rank not in (2, 3) or points.ndim != x.ndim or (len(points), points.shape[-1]) != (len(x), rank):
        raise ValueError(
            f"{op}: needs an input (N, C, H, W) with a grid (N, H', W', 2), or (N, C, D, H, W) with "
            f"(N, D', H', W', 3), got {x.shape} and {points.shape}"
        )
    if 0 in x.shape[2:]:
        raise ValueError(f"{op}: an input of shape {x.shape} has no cells to read")

    # Each cell of the batch is a row of channels. Whatever lies outside reads one more row, of zeros.
    count, channels = len(x) * math.prod(x.shape[2:]), x.shape[1]
    table = np.concatenate([np.moveaxis(x, 1, -1).reshape(count, channels), np.zeros((1, channels), x.dtype)])
    rows: Any = np.arange(len(x)).reshape(-1, *[1] * rank)
    is_inside, weights = True, 1
    for axis, length in enumerate(x.shape[2:]):
        taps = _taps(points[..., -1 - axis], length, mode, padding_mode, bool(align_corners))
        cells, shares = (np.expand_dims(a, tuple(range(1, axis + 1))) for a in taps)  # a new axis for all combinations
        fits = (cells >= 0) & (cells < length)
        rows = rows * length + np.where(fits, cells, 0).astype(np.intp)
        is_inside, weights = fits & is_inside, shares * weights
    values = table[np.where(is_inside, rows, count)] * asarray(weights)[..., None]
    return np.moveaxis(values.sum(tuple(range(rank))), -1, 1)


def affine_grid(theta: ArrayLike, size: Sequence[int], align_corners: bool | None = None) -> NdArray:
    """The `grid` for `grid_sample` that takes each cell of an output of `size` through the matrices `theta`.

    `theta` is (N, 2, 3) for a size (N, C, H, W), or (N, 3, 4) for (N, C, D, H, W). It multiplies (x, y, 1) or
    (x, y, z, 1), and gives the point to read from, so doubling it makes the picture half as large.

    >>> F.affine_grid([[[1.0, 0.0, 0.25], [0.0, 1.0, 0.0]]], (1, 1, 1, 2))[0, 0]
    NdArray([[-0.25,  0.  ],
             [ 0.75,  0.  ]])
    """
    op = "affine_grid"
    matrices, shape = real(op, theta), integers(op, "size", size, 0)
    lengths, rank = shape[2:], len(shape) - 2
    if rank not in (2, 3) or matrices.shape != (shape[0], rank, rank + 1) or 0 in lengths:
        raise ValueError(
            f"{op}: needs theta (N, 2, 3) for a size (N, C, H, W), or (N, 3, 4) for (N, C, D, H, W), with some cells, "
            f"got {matrices.shape} and {shape}"
        )
    grid: Any = np.expand_dims(matrices[..., rank], tuple(range(1, rank + 1)))
    for axis, length in enumerate(lengths):
        centres = (2 * asarray(np.arange(length)) - (length - 1)) / (max(length - 1, 1) if align_corners else length)
        column = np.expand_dims(matrices[..., rank - 1 - axis], tuple(range(1, rank + 1)))
        grid = grid + column * centres.astype(matrices.dtype).reshape(length, *[1] * (rank - axis))
    return asarray(grid)
