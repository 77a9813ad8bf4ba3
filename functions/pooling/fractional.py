"""Fractional pooling (Graham, arXiv 1412.6071), as TensorFlow defines it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite
from kaiten.core.random import Seed, draw, generator
from kaiten.guards.arguments import integer, number
from kaiten.support.types import ArrayLike, Plain

from . import reference, windows
from .images import Images
from .ops import Average, Pick


def pooling_sequence(input_length: int, output_length: int, pseudo_random: bool = False, *, rng: Seed = None) -> Plain:
    """Random boundaries `0 = c[0] < ... < c[output_length] = input_length`, whose steps differ by at most 1.

    The long steps are shuffled among the short ones or, if `pseudo_random`, evenly spread from one random offset.

    >>> sorted(np.diff(F.pooling_sequence(10, 4)).tolist())
    [2, 2, 3, 3]
    """
    length = integer("pooling_sequence", "input_length", input_length, 1)
    count = integer("pooling_sequence", "output_length", output_length, 1)
    if count > length:
        raise ValueError(f"pooling_sequence: output_length {count} is larger than input_length {length}")
    return _sequence(length, count, pseudo_random, generator(rng).random(1 if pseudo_random else count - 1))


def _sequence(length: int, count: int, pseudo_random: bool, draws: Plain) -> Plain:
    return kernel_for(reference.sequence, draws, 16 * count)(length, count, bool(pseudo_random), draws)


@composite
def fractional_max_pool2d(
    x: ArrayLike,
    ratio: float | Sequence[float],
    pseudo_random: bool = False,
    overlapping: bool = False,
    *,
    sequences: Sequence[ArrayLike] | None = None,
    rng: Seed = None,
    return_sequences: bool = False,
) -> Any:
    """Shrink (N, C, H, W) images by a `ratio` that need not be whole, taking the largest cell of each window.

    Each call draws one `pooling_sequence` for the rows and one for the columns, unless `sequences` gives them. With
    `overlapping`, neighbouring windows share their boundary cell. PyTorch's function of this name is another operation.

    >>> F.fractional_max_pool2d([[[[1.0, 5.0, 2.0, 4.0, 3.0]]]], (1, 2.5), sequences=([0, 1], [0, 3, 5]))
    NdArray([[[[5., 4.]]]])
    """
    return _pool("fractional_max_pool2d", Pick, x, ratio, pseudo_random, overlapping, sequences, rng, return_sequences)


@composite
def fractional_avg_pool2d(
    x: ArrayLike,
    ratio: float | Sequence[float],
    pseudo_random: bool = False,
    overlapping: bool = False,
    *,
    sequences: Sequence[ArrayLike] | None = None,
    rng: Seed = None,
    return_sequences: bool = False,
) -> Any:
    """Like `fractional_max_pool2d`, but takes the mean of the cells that each window has."""
    return _pool(
        "fractional_avg_pool2d", Average, x, ratio, pseudo_random, overlapping, sequences, rng, return_sequences
    )


def _pool(
    op: str,
    kind: Any,
    x: ArrayLike,
    ratio: Any,
    pseudo_random: bool,
    overlapping: bool,
    sequences: Any,
    rng: Seed,
    return_sequences: bool,
) -> Any:
    images = Images(op, x, unbatched=False)
    ratios = list(ratio) if np.ndim(ratio) else [ratio, ratio]
    if len(ratios) != 2:
        raise ValueError(f"{op}: ratio must be one number, or one each for height and width, got {ratio!r}")
    if not all(1 <= number(op, "ratio", r) <= n for r, n in zip(ratios, images.size)):
        raise ValueError(f"{op}: ratio {ratio} must be between 1 and the input's size {images.size}")
    # TensorFlow divides in float32, where 33 / 1.1 is 30. In float64 it is just under.
    counts = [min(int(np.float32(n) / np.float32(r)), n) for n, r in zip(images.size, ratios)]
    if sequences is None:
        needed = [1 if pseudo_random else count - 1 for count in counts]
        draws = draw(rng, (sum(needed),), np.float64)
        parts = draws[: needed[0]], draws[needed[0] :]
        sequences = [_drawn(n, m, pseudo_random, part) for n, m, part in zip(images.size, counts, parts)]
    elif len(sequences) != 2:
        raise ValueError(f"{op}: sequences must be a pair (rows, columns), got {len(sequences)} of them")
    y, *edges = _pooled(op, kind, images.x, counts, overlapping, *sequences)
    return (y, tuple(edges)) if return_sequences else y


@composite
def _drawn(length: int, count: int, pseudo_random: bool, draws: ArrayLike) -> Any:
    return _sequence(length, count, pseudo_random, plain(draws))


@composite
def _pooled(op: str, kind: Any, x: NdArray, counts: Sequence[int], overlapping: bool, *sequences: ArrayLike) -> Any:
    edges = [_checked(op, *axis) for axis in zip(("row", "column"), sequences, x.shape[2:], counts)]
    axes = [windows.between(c[:-1], np.minimum(c[1:] + bool(overlapping), n), n) for c, n in zip(edges, x.shape[2:])]
    return kind(op, *axes)(x), *edges


def _checked(op: str, axis: str, sequence: ArrayLike, length: int, count: int) -> Plain:
    given, short = asarray(sequence).data, length // count
    if given.dtype.kind not in "iu":
        raise TypeError(f"{op}: the {axis} sequence must hold integers, got {given.dtype}")
    edges = given.astype(np.int64)
    if (
        edges.shape != (count + 1,)
        or edges[0] != 0
        or edges[-1] != length
        or not np.isin(np.diff(edges), (short, short + 1)).all()
    ):
        raise ValueError(
            f"{op}: the {axis} sequence must go from 0 to {length} in {count} steps of {short} or {short + 1}, got "
            f"{given}"
        )
    return edges
