"""`Listing`: launches that are written down, and `Plan`: the same, ready to run on any arrays of the right layouts.

While launches are written down, every array is a *stand-in*: it has the right shape, strides and dtype, in memory
that nothing touches. So views of it are NumPy's own, and their addresses tell where in which buffer they lie.
"""

from __future__ import annotations

import bisect
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..support.types import Plain
from . import buffers, calling, team
from .calling import Block, Place
from .memory import plan


class Launch(NamedTuple):
    kernel: tuple[Any, tuple[Any, ...]]  # with its signature. It is compiled only if the launch is assembled
    edges: list[int]
    words: list[Any]
    heirs: list[tuple[int, int]]  # the buffer of a result, and that of an operand whose place it could take

    @property
    def buffers(self) -> list[int]:
        return [word.buffer for word in self.words if type(word) is Place and word.buffer]


class Listing:
    def __init__(self) -> None:
        self.launches: list[Any] = []
        self.blocks: list[Plain] = [np.empty(0, np.uint8)]  # by buffer, from 1 on
        self.origins = [0]  # the address that an offset in each counts from
        self.starts: list[tuple[int, int]] = []  # of each block, with its buffer, in order
        self.tables: list[Plain] = []
        self.constants = {0: Place(0, 0)}  # the buffers that lie at a fixed address

    def include(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Write down the launches of a planned function."""
        return function(*args)

    def add(self, size: int, origin: int = 0) -> Plain:
        block = buffers.untouched(size + 1)[:size]  # so that the end of one is not the start of the next
        start = block.ctypes.data
        bisect.insort(self.starts, (start, len(self.blocks)))
        self.blocks.append(block)
        self.origins.append(start + origin)
        return block

    def empty(self, shape: Sequence[int], dtype: Any) -> Plain:
        return np.ndarray(shape, dtype, self.add(int(np.prod(shape)) * np.dtype(dtype).itemsize))

    def stand_in(self, a: Plain) -> Plain:
        (low, high), origin = byte_bounds(a), a.ctypes.data
        return np.ndarray(a.shape, a.dtype, self.add(high - low, origin - low), origin - low, a.strides)

    def constant(self, a: Plain) -> Plain:
        """A stand-in for the numbers of `a`, which must not change."""
        self.tables.append(a)
        self.constants[self.buffer_of(stand_in := self.stand_in(a))] = Place(0, a.ctypes.data)
        return stand_in

    def buffer_of(self, a: Plain) -> int:
        """The buffer that `a` lies in, or 0 if it is no stand-in."""
        address = a.ctypes.data
        start, buffer = self.starts[bisect.bisect(self.starts, (address + 1,)) - 1] if self.starts else (0, 0)
        return buffer if start <= address <= start + len(self.blocks[buffer]) else 0

    def span(self, a: Plain) -> Plain:
        """The memory from the first element of `a` to its last, as a vector. No stride may be negative."""
        (low, high), block = byte_bounds(a), self.blocks[self.buffer_of(a)]
        return np.ndarray((high - low) // a.itemsize, a.dtype, block, low - block.ctypes.data)

    def place(self, a: Plain) -> Place:
        if not a.size:
            return Place(0, 0)
        if not (buffer := self.buffer_of(a)):
            raise AssertionError("a kernel is given numbers that NumPy has computed, which a plan would never update")
        return Place(buffer, a.ctypes.data - self.origins[buffer])

    def table(self, a: Plain) -> Block:
        self.tables.append(a := np.asarray(a, order="C"))
        return Block(Place(0, a.ctypes.data), a.shape, a.dtype)

    def launch(self, kernel: Any, edges: list[int], args: tuple[Any, ...]) -> None:
        words: list[Any] = []
        signature = tuple(calling.spell(x, words) for x in args)
        self.launches.append(Launch((kernel, signature), edges, words, []))

    def fills_its_buffer(self, a: Plain) -> bool:
        buffer = self.buffer_of(a)
        return bool(buffer) and buffers.is_dense(a) and a.nbytes == len(self.blocks[buffer])

    def offer(self, y: Plain, operands: Sequence[Plain]) -> None:
        """The last launch reads each element of `operands` only before it writes the same element of `y`."""
        if y.size and self.fills_its_buffer(y):
            form, found = (y.shape, y.strides, y.itemsize), [self.buffer_of(x) for x in operands]
            fit = [(x.shape, x.strides, x.itemsize) == form and self.fills_its_buffer(x) for x in operands]
            unfit = {buffer for buffer, fits in zip(found, fit) if not fits}
            self.launches[-1].heirs.extend((self.buffer_of(y), buffer) for buffer in found if buffer not in unfit)

    def lay_out(self, outside: Sequence[int]) -> tuple[dict[int, Place], int]:
        """Where each buffer is, if `team.run` gets an arena and then those `outside`; and the size of that arena."""
        places = self.constants | {buffer: Place(2 + i, 0) for i, buffer in enumerate(outside)}
        steps = [[buffer for buffer in launch.buffers if buffer not in places] for launch in self.launches]
        last = {buffer: time for time, step in enumerate(steps) for buffer in step}
        homes: dict[int, int] = {}  # the first buffer to lie in each one's memory
        for time, (launch, step) in enumerate(zip(self.launches, steps)):
            for heir, buffer in launch.heirs:
                if heir in last and heir not in homes and last.get(buffer) == time and buffer in homes:
                    homes[heir] = homes[buffer]
            homes |= {buffer: buffer for buffer in step if buffer not in homes}
        sizes = dict(enumerate(map(len, self.blocks)))
        offsets, size = plan(sizes, [map(homes.__getitem__, step) for step in steps], buffers.ALIGNMENT)
        return places | {buffer: Place(1, offsets[home]) for buffer, home in homes.items()}, size


def assemble(launches: Sequence[Launch], places: dict[int, Place]) -> Plain:
    """The code that `team.run` takes."""
    code: list[int] = []
    for kernel, edges, words, _ in launches:
        addresses = calling.adapter_address(tuple(map(type, words))), calling.kernel_address(*kernel)
        row = [*addresses, len(edges) - 1, *edges]
        for word in words:
            if type(word) is Place:
                row += places[word.buffer].buffer, places[word.buffer].offset + word.offset, word.step
            else:
                row += struct.unpack("q", struct.pack("d", word)) if type(word) is float else [word]
        code += len(row) + 1, *row
    return np.array([*code, 0], np.int64)


def maker(a: Plain) -> Callable[[], Plain]:
    """What makes new arrays that are laid out as the dense array `a` is."""
    if a.nbytes < buffers.SMALLEST_BLOCK:
        return functools.partial(np.ndarray, a.shape, a.dtype, None, 0, a.strides)  # type: ignore[arg-type]
    return functools.partial(buffers.large, a.shape, a.dtype, a.strides, buffers.block_size(a.nbytes))


class Plan:
    """Its results are new arrays, or inputs that it has written over."""

    def __init__(self, listing: Listing, inputs: Sequence[Plain], result: Any) -> None:
        outside, self.makers = [*map(listing.buffer_of, inputs)], []
        self.has_several = type(result) is tuple
        self.positions = []
        for y in result if self.has_several else [] if result is None else [result]:
            if (buffer := listing.buffer_of(y)) not in outside:
                assert listing.fills_its_buffer(y)
                outside.append(buffer)
                self.makers.append(maker(y))
            self.positions.append(1 + outside.index(buffer))
        places, self.size = listing.lay_out(outside)
        self.code, self.tables = assemble(listing.launches, places), listing.tables
        self.address = self.code.ctypes.data

    def __call__(self, arrays: Sequence[Plain]) -> Any:
        """Returns NotImplemented if a kernel declines."""
        memory = buffers.arena(self.size) if self.size else self.code, *arrays, *[make() for make in self.makers]
        if not team.run(self.address, memory):
            return NotImplemented
        if self.has_several:
            return tuple([memory[position] for position in self.positions])
        return memory[self.positions[0]] if self.positions else None
