"""Reuse of large blocks of memory.

The operating system maps a fresh block page by page on first touch, which can cost more than the op that fills it. A
training loop asks for the same sizes at every step, so blocks are lent out, and come back when the last array that can
see one dies.
"""

import contextlib
import itertools
import math
import mmap
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SMALLEST_BLOCK = 64 << 10  # malloc recycles anything smaller by itself
LARGEST_IN_HEAP = 32 << 20  # and maps anything larger
MOST_BYTES = 1 << 30
LARGEST_KEPT_ARENA = 1 << 20
ALIGNMENT = 64  # a cache line, and the widest vector


class _Shelf:
    """The blocks of one size. Every change to it is one call into C, which neither a thread nor Ctrl-C can split."""

    def __init__(self, size: int) -> None:
        self.size, self.last_used = size, 0
        self.blocks: dict[int, tuple[weakref.ref[Any], memoryview]] = {}  # lent or idle, by the id of their ticket
        self.returned: list[weakref.ref[Any]] = []
        # The last block back is the likeliest to be in the cache. With none, `next` raises a LookupError.
        self.idle = map(self.blocks.pop, map(id, iter(self.returned.pop, None)))


class _Lender:
    """Holds at most a tenth more than the most that was ever in use at once, and at most 1 GiB."""

    def __init__(self) -> None:
        self.shelves: dict[int, _Shelf] = {}
        self.clock = itertools.count()
        self.peak_bytes = 0

    def lend(self, size: int) -> NDArray[np.uint8]:
        shelf = self.shelves.get(size) or self.shelves.setdefault(size, _Shelf(size))
        shelf.last_used = next(self.clock)
        try:
            _, block = next(shelf.idle)
        except LookupError:
            block = None
        if block is None:  # outside the handler, which a MemoryError would otherwise quote
            self.make_room(size)
            block = _aligned(size)
        # The loan's base is not an ndarray, so NumPy makes the loan itself the base of every view of it.
        loan = np.frombuffer(block, np.uint8)
        if size <= MOST_BYTES:
            ticket = weakref.ref(loan, shelf.returned.append)  # a callback in Python would swallow Ctrl-C
            shelf.blocks[id(ticket)] = ticket, block
        return loan

    def make_room(self, size: int) -> None:
        """Free idle blocks, of the sizes longest unused. If that is not enough, leave lent ones to their borrowers."""
        shelves = sorted(self.shelves.copy().values(), key=lambda shelf: shelf.last_used)
        held = size + sum(shelf.size * len(shelf.blocks) for shelf in shelves)
        self.peak_bytes = max(self.peak_bytes, held - sum(shelf.size * len(shelf.returned) for shelf in shelves))
        with contextlib.suppress(LookupError):  # another thread was first
            for shelf in shelves:
                while shelf.returned and held > min(1.1 * self.peak_bytes, MOST_BYTES):
                    next(shelf.idle)
                    held -= shelf.size
            for shelf in shelves:
                while shelf.blocks and held > MOST_BYTES:
                    shelf.blocks.popitem()
                    held -= shelf.size


def _aligned(size: int) -> memoryview:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % ALIGNMENT
    return raw[skip : skip + size].data


_lender = _Lender()


def block_size(size: int) -> int:
    step = 1 << (size.bit_length() - 4)  # eight sizes to an octave, so that near sizes share blocks
    return -(-size // step) * step


def large(shape: Sequence[int], dtype: DTypeLike, strides: Sequence[int] | None, block: int) -> NDArray[Any]:
    return np.ndarray(shape, dtype, _lender.lend(block), 0, strides)


def empty(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """`np.empty`, on recycled memory if the array is large."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.empty(shape, dtype) if size < SMALLEST_BLOCK else large(shape, dtype, None, block_size(size))


def loan(size: int) -> NDArray[np.uint8]:
    """Bytes that start on a cache line: a load across two costs double."""
    return _lender.lend(block_size(max(size, SMALLEST_BLOCK)))


def untouched(size: int) -> NDArray[np.uint8]:
    """Bytes that are wanted only for their addresses. In malloc's heap they would leave holes that later use fills."""
    if SMALLEST_BLOCK <= size <= LARGEST_IN_HEAP:
        return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
    return np.empty(size, np.uint8)


class _Kept(threading.local):
    arena = np.empty(0, np.uint8)


_kept = _Kept()


def arena(size: int) -> NDArray[np.uint8]:
    """A `loan` for this thread's use until it next asks."""
    if len(block := _kept.arena) < size:
        block = loan(size)
        if size <= LARGEST_KEPT_ARENA:
            _kept.arena = block
    return block


def memory_order(a: NDArray[Any]) -> list[int]:
    """The axes of `a`, from the one with the longest stride to the one with the shortest."""
    return sorted(range(a.ndim), key=lambda axis: -abs(a.strides[axis]))


def undo_order(a: NDArray[Any], order: list[int]) -> NDArray[Any]:
    """The inverse of `.transpose(order)`."""
    return a.transpose([order.index(axis) for axis in range(a.ndim)])


def is_dense(a: NDArray[Any]) -> bool:
    """Whether the elements of `a` fill one stretch of memory from its first, in whatever order of the axes."""
    return a.transpose(memory_order(a)).flags.c_contiguous
