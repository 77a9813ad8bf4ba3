"""The poolings and look-ups of `functional` that kaiten lacks, composed from those that it has."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import functions as F
from ...guards.arguments import choice, sizes
from .._tensor import lacks


def _lp_pool(rank: int) -> Any:
    def pool(input: Any, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Any:
        means = getattr(F, f"avg_pool{rank}d")(input**norm_type, kernel_size, stride, 0, ceil_mode)
        sums = means * math.prod(sizes(pool.__name__, "kernel_size", kernel_size, 1, rank))
        return np.where(sums == 0, 0, np.where(sums == 0, 1, sums) ** (1 / norm_type))  # with a slope of 0 at 0

    pool.__name__ = f"lp_pool{rank}d"
    return pool


lp_pool1d, lp_pool2d, lp_pool3d = map(_lp_pool, (1, 2, 3))


def upsample(
    input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: Any = None
) -> Any:
    return F.interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Any, size: Any = None, scale_factor: Any = None) -> Any:
    return F.interpolate(input, size, scale_factor)


def upsample_bilinear(input: Any, size: Any = None, scale_factor: Any = None) -> Any:
    return F.interpolate(input, size, scale_factor, "bilinear", True)


def channel_shuffle(input: Any, groups: int) -> Any:
    return F.unflatten(input, 1, (groups, -1)).swapaxes(1, 2).reshape(input.shape)


def pdist(input: Any, p: float = 2.0) -> Any:
    """The distance between each two rows."""
    first, second = np.triu_indices(len(input), 1)
    return F.pairwise_distance(input[first], input[second], p, 0.0)


def linear(x: Any, weight: Any, bias: Any = None) -> Any:
    """The weight may be a vector, and the bias of any shape that broadcasts to the result's."""
    if len(shape := weight.shape) == 1:
        y = F.linear(x, weight[None])[..., 0]
    elif bias is None or bias.shape == shape[:1]:
        return F.linear(x, weight, bias)
    else:
        y = F.linear(x, weight)
    return y if bias is None else y + np.broadcast_to(bias.astype(y.dtype), y.shape)


def pixel_shuffle(input: Any, upscale_factor: int) -> Any:
    """kaiten's gives a view where no number has to move, and PyTorch's never does."""
    return F.pixel_shuffle(input, upscale_factor).copy()


def pixel_unshuffle(input: Any, downscale_factor: int) -> Any:
    return F.pixel_unshuffle(input, downscale_factor).copy()


def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    """The gradient is dense even with `sparse`, which changes only how PyTorch stores it."""
    return F.embedding(input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)


def embedding_bag(
    input: Any,
    weight: Any,
    offsets: Any = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Any:
    """The sum, mean or maximum of each bag's vectors. A bag is a row of `input`, or starts at one of `offsets`."""
    op = "embedding_bag"
    choice(op, "mode", mode, ["sum", "mean", "max"] if per_sample_weights is None else ["sum"])
    if input.ndim != (2 if offsets is None else 1):
        raise ValueError(f"{op}: needs indices with two axes, or with one and offsets; got shape {input.shape}")
    if scale_grad_by_freq:
        lacks(f"{op}'s scale_grad_by_freq")
    vectors = F.embedding(input, weight, padding_idx, max_norm, norm_type)
    if per_sample_weights is not None:
        vectors = vectors * per_sample_weights[..., None]
    counts = np.ones(input.shape, bool) if padding_idx is None else input != padding_idx % len(weight)
    if offsets is not None:  # each bag is padded to the longest
        bounds = np.array(offsets.tolist() + [len(input)] * (not include_last_offset))
        if bounds[0] or (np.diff(bounds) < 0).any() or bounds[-1] > len(input):
            raise ValueError(f"{op}: offsets must rise from 0 to at most {len(input)}, got {offsets.tolist()}")
        places = bounds[:-1, None] + np.arange(np.diff(bounds).max(initial=0))
        is_inside = places < bounds[1:, None]
        vectors, counts = vectors[places * is_inside], counts[places * is_inside] & is_inside
    counts = counts[..., None]
    if mode == "max" and counts.size:
        winners = np.where(counts, vectors, -np.inf).argmax(1)[:, None]
        return np.where(counts.any(1), np.take_along_axis(vectors, winners, 1)[:, 0], 0)
    sums = np.where(counts, vectors, 0).sum(1)
    return sums / np.maximum(counts.sum(1), 1).astype(sums.dtype) if mode == "mean" else sums
