"""Batches of sequences of different lengths."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

from ....nn.utils import rnn as _rnn
from ..._paths import missing
from ..._tables import mirror
from ..._tensor import box, unbox

__all__ = ["PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence", "pad_sequence"]
__all__ += ["unpack_sequence", "unpad_sequence"]
__getattr__ = missing(__name__)


class PackedSequence(NamedTuple):
    """kaiten's `PackedSequence`, of Tensors."""

    data: Any
    batch_sizes: Any = None
    sorted_indices: Any = None
    unsorted_indices: Any = None

    def to(self, *args: Any, **kwargs: Any) -> Self:
        return self._replace(data=self.data.to(*args, **kwargs))

    def cpu(self) -> Self:
        return self


def to_kaiten(x: Any) -> Any:
    return _rnn.PackedSequence(*unbox(x)) if isinstance(x, PackedSequence) else x


def from_kaiten(x: Any) -> Any:
    return PackedSequence(*box(x)) if isinstance(x, _rnn.PackedSequence) else x


pad_sequence = mirror(_rnn.pad_sequence)
_pack, _pad = mirror(_rnn.pack_padded_sequence), mirror(_rnn.pad_packed_sequence)


def pack_padded_sequence(input: Any, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True) -> Any:
    lengths = [int(n) for n in lengths] if isinstance(lengths, list | tuple) else lengths
    return from_kaiten(_pack(input, lengths, batch_first, enforce_sorted))


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> Any:
    return _pad(to_kaiten(sequence), batch_first, padding_value, total_length)


def pack_sequence(sequences: Any, enforce_sorted: bool = True) -> Any:
    return pack_padded_sequence(pad_sequence(sequences), [len(x) for x in sequences], enforce_sorted=enforce_sorted)


def unpad_sequence(padded_sequences: Any, lengths: Any, batch_first: bool = False) -> list[Any]:
    return [padded_sequences[(i, slice(int(n)))[:: 1 if batch_first else -1]] for i, n in enumerate(lengths)]


def unpack_sequence(packed_sequences: PackedSequence) -> list[Any]:
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
