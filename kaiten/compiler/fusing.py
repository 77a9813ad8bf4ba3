"""A stretch of steps that the instruction loop runs, and its entry on the tape."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.array import plain, wrap
from ..core.tape import Call
from ..program.steps import Step, Value
from ..runtime import buffers
from ..runtime.planning import Declined, PerPart, launch, planned
from ..support.types import Plain
from .entries import Entry, Run
from .instructions import ALIGNMENT
from .lowering import Lowering

BLOCK = 1024  # elements: a few dozen such fit the first-level cache
MOST_IDLE_FRAMES = 4


class Stretch(Run):
    block = 0

    def __init__(self, steps: Sequence[Step], outputs: Sequence[Value], dtype: np.dtype[Any]) -> None:
        self.lowered = lowered = Lowering(steps, outputs, dtype, self.block)
        super().__init__(steps, lowered.inputs, outputs)
        self.dtype = dtype
        self.starts: dict[Value, Any] = {x: unwrap(lowered.arrays[x]).start for x in self.inputs}
        given = [*self.starts.values(), *(seed.start for seed in lowered.seeds.values())]
        self.code = lowered.listing.assemble(lowered.middle, given, [*lowered.results, *lowered.gradients.values()])  # type: ignore[arg-type]
        self.idle: list[Frame] = []
        lowered.arrays, lowered.listing.instructions = {}, []
        from . import loop

        self.loop = loop

    def run(self, arrays: dict[Value, Any]) -> None:
        xs = [arrays[x] if x.held is None else x.held for x in self.inputs]
        frame = (lease := _Lease(self)).frame
        for place, x in zip(frame.inputs, xs):
            place[...] = unwrap(x)
        if not self.loop.run(frame.memory, self.code.rows, 0, self.code.middle, self.code.tables, frame.scratch):
            return self.run_steps(arrays)
        for y, place in frame.constant_results:
            arrays[y] = wrap(place.astype(y.dtype)[()] if y.scalar else place.astype(y.dtype))
        results = tuple([place[()] if y.scalar else place.copy() for y, place in zip(self.tracked, frame.results)])
        if len(results) == 1:
            arrays[self.tracked[0]] = _Fused(results[0], (self, lease))(*xs)
        elif results:
            arrays.update(zip(self.tracked, _Fused(results, (self, lease))(*xs)))
        return None

    def value_and_gradient(self, arrays: dict[Value, Any], of: Value) -> tuple[Any, Plain] | None:
        """Forward and backward in one go and with no tape, for a result that is one number. None if a check fails."""
        frame, code = (lease := _Lease(self)).frame, self.code
        for place, x in zip(frame.inputs, self.inputs):
            place[...] = unwrap(arrays[x] if x.held is None else x.held)
        frame.seeds[0][...] = 1
        if not self.loop.run(lease.frame.memory, code.rows, 0, len(code.rows), code.tables, frame.scratch):
            return None
        value, gradient = frame.results[0].copy(), frame.gradients[self.inputs.index(of)]
        return value[()] if self.outputs[0].scalar else value, gradient.copy()  # type: ignore[union-attr]


class Frame:
    """The memory of one run, with a view of each array that goes in or comes out."""

    def __init__(self, stretch: Stretch) -> None:
        code, lowered = stretch.code, stretch.lowered
        raw = np.empty(code.start.size + ALIGNMENT, stretch.dtype)
        self.memory = raw[-raw.ctypes.data % 64 // raw.itemsize :][: code.start.size]  # on a cache line
        self.memory[...] = code.start
        self.scratch, self.lock = np.empty((3, code.longest), np.int64), threading.Lock()

        def view(position: Any, x: Value) -> Plain:
            shape = lowered.shape_of(x)
            return self.memory[code.address(position) :][: math.prod(shape)].reshape(shape)

        self.inputs = [view(stretch.starts[x], x) for x in stretch.inputs]
        results = [(y, view(position, y)) for y, position in zip(stretch.outputs, lowered.results)]
        self.results = [place for y, place in results if y.tracked]
        self.constant_results = [(y, place) for y, place in results if not y.tracked]
        self.seeds = [view(seed.start, y) for y, seed in lowered.seeds.items()]
        self.gradients = [view(lowered.gradients[x], x) if x in lowered.gradients else None for x in stretch.inputs]


class _Lease:
    """Gives a frame back once no call needs what is in it."""

    __slots__ = ("frame", "idle")

    def __init__(self, stretch: Stretch) -> None:
        self.idle = stretch.idle
        try:
            self.frame = self.idle.pop()
        except IndexError:
            self.frame = Frame(stretch)

    def __del__(self) -> None:
        if len(self.idle) < MOST_IDLE_FRAMES and hasattr(self, "frame"):
            self.idle.append(self.frame)


class _Fused(Entry):
    def inner_tape(self, call: Call) -> Any:
        stretch, lease = call.stack[0]
        return stretch.on_the_tape([x.copy() for x in lease.frame.inputs], call.stack[1])

    def backward(self, call: Call, grad: Any) -> Any:
        if not call.is_recorded:
            stretch, lease = call.stack[0]
            frame, code = lease.frame, stretch.code
            with frame.lock:
                for seed, part in zip(frame.seeds, grad if type(grad) is tuple else [grad]):
                    seed[...] = part
                if stretch.loop.run(frame.memory, code.rows, code.middle, len(code.rows), code.tables, frame.scratch):
                    return tuple([g if g is None else g.copy() for g in frame.gradients])
        return super().backward(call, grad)


def _repetition(x: Plain, dtype: np.dtype[Any]) -> tuple[Plain, tuple[int, int, int]]:
    """A broadcast array's distinct numbers, and how many rows they make, how often each repeats, and how wide."""
    axes = [(bool(stride), length) for stride, length in zip(x.strides, x.shape) if length > 1]
    runs = [(is_real, math.prod(n for _, n in run)) for is_real, run in itertools.groupby(axes, lambda axis: axis[0])]
    lengths = [1, 1, 1, *(length for _, length in runs), *[1] * (not runs[-1][0])]
    if sum(is_real for is_real, _ in runs) > 1 + runs[-1][0]:  # too intricate, so it is written out in full
        return np.ascontiguousarray(x, dtype), (1, 1, x.size)
    distinct = x[tuple(slice(None) if stride else slice(1) for stride in x.strides)]
    return np.ascontiguousarray(distinct, dtype), (lengths[-3], lengths[-2], lengths[-1])


@planned
def _in_blocks(kernel: Any, size: int, end: int, frame: Plain, rows: Plain, tables: Plain, *ports: Plain) -> None:
    program = frame, rows, end, tables, PerPart((3, 0), np.int64)
    launch(kernel, -(-size // BLOCK), size * end / 4, PerPart(frame.shape, frame.dtype), program, *ports, BLOCK, size)


class Blocks(Stretch):
    """Elementwise steps on large arrays of one shape, with one result. Untracked inputs may be broadcast to that.

    Backward computes the forward part afresh.
    """

    block = BLOCK

    def sweep(self, end: int, xs: Sequence[Plain], grad: Plain | None, outputs: Sequence[int]) -> Any:
        """Run the instructions up to `end`, and return the arrays at the positions `outputs`, unless a check fails."""
        code, shape = self.code, self.outputs[0].shape
        model = next((x for x in xs if x.shape == shape and all(x.strides)), None)
        order, size = list(range(len(shape))) if model is None else buffers.memory_order(model), math.prod(shape)
        given: list[Any] = [
            *zip(xs, self.starts.values()),
            *[(grad, seed.start) for seed in self.lowered.seeds.values() if grad is not None],
        ]
        large = [
            (*_repetition(np.broadcast_to(x, shape).transpose(order), self.dtype), at) for x, at in given if x.size > 1
        ]
        ys = [buffers.empty([shape[axis] for axis in order], self.dtype) for _ in outputs]
        reads = np.array([(x.ctypes.data, code.address(at), *pattern) for x, pattern, at in large], np.int64).reshape(
            -1, 5
        )
        writes = np.array([(y.ctypes.data, code.address(at)) for y, at in zip(ys, outputs)], np.int64).reshape(-1, 2)
        frame = (lease := _Lease(self)).frame
        for place, x in zip(frame.inputs, xs):
            if x.size == 1:
                place[...] = x.reshape(())
        try:
            _in_blocks(self.loop.run_in_blocks, size, end, lease.frame.memory, code.rows, code.tables, reads, writes)
        except Declined:
            return None
        return [buffers.undo_order(y, order) for y in ys]

    def run(self, arrays: dict[Value, Any]) -> None:
        xs = [arrays[x] if x.held is None else x.held for x in self.inputs]
        (y,) = self.sweep(self.code.middle, [unwrap(x) for x in xs], None, self.lowered.results)
        arrays[self.outputs[0]] = _Blocked(y, self)(*xs) if self.tracked else wrap(y)


class _Blocked(Entry):
    keeps_inputs = True

    def inner_tape(self, call: Call) -> Any:
        return call.stack[0].on_the_tape([plain(x) for x in call.inputs], call.stack[1])

    def backward(self, call: Call, grad: Any) -> Any:
        blocks = call.stack[0]
        if not call.is_recorded:
            places = blocks.lowered.gradients
            if (grads := blocks.sweep(len(blocks.code.rows), call.inputs, grad, [*places.values()])) is not None:
                return tuple(map(dict(zip(places, grads)).get, blocks.inputs))
        return super().backward(call, grad)
