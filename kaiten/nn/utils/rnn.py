"""Batches of sequences of different lengths."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...core.array import NdArray, asarray, plain
from ...guards.arguments import choice, integer, number
from ...support.types import ArrayLike, Plain

__all__ = ["PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence", "pad_sequence"]


class PackedSequence(NamedTuple):
    """Sequences without their padding, which `RNN`, `GRU` and `LSTM` take and return.

    `data` has the first step of each, longest sequence first, then the second of those that have one, and so on, and
    `batch_sizes` counts those. `sorted_indices` says where in the batch each came from, and `unsorted_indices` is its
    inverse. Both are None if the batch was in that order already.
    """

    data: NdArray
    batch_sizes: Plain
    sorted_indices: Plain | None = None
    unsorted_indices: Plain | None = None


def real_steps(sequence: PackedSequence) -> Plain:
    """Booleans (T, N), longest sequence first. `data` has a row for each that is true, in order."""
    sizes = np.asarray(plain(sequence.batch_sizes))
    is_sound = sizes.ndim == 1 and sizes.dtype.kind in "iu" and sizes.size and sizes[-1] > 0
    if not is_sound or (sizes[1:] > sizes[:-1]).any() or (sizes.sum(),) != np.shape(sequence.data)[:1]:
        raise ValueError(
            f"PackedSequence: batch_sizes must be positive integers that never rise and that add up to the rows of "
            f"data {np.shape(sequence.data)}, got {sizes}"
        )
    return np.arange(sizes[0]) < sizes[:, None]


def orders(sequence: PackedSequence) -> tuple[Any, Any]:
    """The index that sorts a batch, and the one that undoes that."""
    if sequence.sorted_indices is None:
        return slice(None), slice(None)
    return (order := np.asarray(plain(sequence.sorted_indices))), np.argsort(order)


def row_numbers(real: Plain) -> Any:
    """For each step, its row in the packed data. Padding has the number after the last."""
    return np.where(real, real.cumsum().reshape(real.shape) - 1, real.sum())


def with_row(data: NdArray, value: float) -> Any:
    """`data`, and one more row that is filled with `value`."""
    return np.concatenate([data, np.full((1, *data.shape[1:]), value, data.dtype)])


def pack_padded_sequence(
    input: ArrayLike, lengths: ArrayLike, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop what follows the first `lengths` steps of each sequence in (T, N, ...), or (N, T, ...) with `batch_first`.

    >>> nn.utils.rnn.pack_padded_sequence([[1, 2, 3], [4, 0, 0]], [3, 1], batch_first=True)[:2]
    (NdArray([1, 4, 2, 3]), array([2, 1, 1]))
    """
    op, x, counts = "pack_padded_sequence", asarray(input), np.asarray(plain(lengths))
    if x.ndim < 2 or not x.shape[not batch_first] or counts.shape != (x.shape[not batch_first],):
        axes = "N, T" if batch_first else "T, N"
        raise ValueError(
            f"{op}: needs an input shaped ({axes}, ...) and N > 0 lengths, got {x.shape} and {counts.shape}"
        )
    longest = x.shape[bool(batch_first)]
    if counts.dtype.kind not in "iuf" or not ((counts >= 1) & (counts <= longest) & (counts % 1 == 0)).all():
        raise ValueError(f"{op}: each length must be a whole number from 1 to {longest}, got {counts}")
    counts = counts.astype(np.int64)
    if enforce_sorted and (counts[1:] > counts[:-1]).any():
        raise ValueError(
            f"{op}: the lengths {counts} are not longest first; sort the batch, or pass enforce_sorted=False"
        )
    order = np.argsort(-counts, kind="stable")
    real = np.arange(counts.max())[:, None] < counts[order]
    steps, ranks = real.nonzero()
    data = x[order[ranks], steps] if batch_first else x[steps, order[ranks]]
    return PackedSequence(data, real.sum(1), *(() if enforce_sorted else (order, np.argsort(order))))


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[NdArray, Plain]:
    """The inverse of `pack_padded_sequence`: the padded batch, in its first order, and the lengths."""
    op = "pad_packed_sequence"
    if not isinstance(sequence, PackedSequence):
        raise TypeError(f"{op}: needs a PackedSequence, got {type(sequence).__name__}")
    real, (_, back) = real_steps(sequence), orders(sequence)
    if total_length is not None:
        real = np.pad(real, [(0, integer(op, "total_length", total_length, len(real)) - len(real)), (0, 0)])
    rows = row_numbers(real)[:, back]
    padded = with_row(asarray(sequence.data), _filler(op, padding_value))[rows.T if batch_first else rows]
    return padded, real.sum(0)[back]


def pad_sequence(
    sequences: Iterable[ArrayLike], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> NdArray:
    """Stack arrays that differ in their first axis as (T, N, ...), or (N, T, ...) with `batch_first`.

    >>> nn.utils.rnn.pad_sequence([[1, 2, 3], [4]], batch_first=True)
    NdArray([[1, 2, 3],
             [4, 0, 0]])
    """
    op, arrays = "pad_sequence", [*map(asarray, sequences)]
    if not arrays or any(not x.ndim or x.shape[1:] != arrays[0].shape[1:] for x in arrays):
        shapes = list(dict.fromkeys(x.shape for x in arrays))
        raise ValueError(f"{op}: needs arrays whose shapes differ only in the first axis, got {shapes[:8]}")
    counts = np.array([len(x) for x in arrays])
    real = np.arange(counts.max()) < counts[:, None]
    rows = row_numbers(
        real if choice(op, "padding_side", padding_side, ("right", "left")) == "right" else real[:, ::-1]
    )
    # An empty list has a float dtype, which the others should not take on.
    data = asarray(np.concatenate([x for x in arrays if len(x)] or arrays))
    return with_row(data, _filler(op, padding_value))[rows if batch_first else rows.T]  # type: ignore[no-any-return]


def _filler(op: str, value: Any) -> Any:
    return value if value != value else number(op, "padding_value", value)  # a NaN will do


def pack_sequence(sequences: Iterable[ArrayLike], enforce_sorted: bool = True) -> PackedSequence:
    """`pack_padded_sequence` of a list of arrays that differ in their first axis."""
    arrays = [*map(asarray, sequences)]
    return pack_padded_sequence(pad_sequence(arrays), [len(x) for x in arrays], enforce_sorted=enforce_sorted)
