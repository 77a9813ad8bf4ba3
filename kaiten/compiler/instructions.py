"""The instruction set of the loop, and a listing of instructions under construction.

Every array lies in one vector of floats, the *frame*; a boolean is a 0 or a 1. Until the frame is planned, an element
is known by its *position*: the number of its buffer times `SPAN`, plus its place in that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.memory import plan
from ..support.interrupts import errstate
from ..support.types import Plain

# Those up to TANH work on whole vectors, and the rest of the elementwise ones on one number at a time.
ADD, SUBTRACT, MULTIPLY, DIVIDE, WHERE, LESS, LESS_EQUAL, EQUAL, MAXIMUM, MINIMUM, ABSOLUTE, SQRT, COPY = range(13)
EXP, TANH, LOG, LOG1P, EXPM1, SIN, COS, TAN, ARCTAN, SINH, COSH, FLOOR, POWER = range(13, 26)
GATHER, SUM_ROWS, SUM_COLUMNS, MAX_ROWS, PRODUCT = range(26, 31)
CHECK, SOLVE, DETERMINANT, CHOLESKY = range(31, 35)  # these can stop the loop, so they run even if nothing reads them

SPAN = 1 << 24
ALIGNMENT = 16  # elements: the most that a vector holds
MOST_ELEMENTS = 1 << 15  # in one array; larger ones are cut into blocks, or left to their ordinary code


class Refused(Exception):
    """The loop cannot do this, or would do it more slowly than NumPy."""


class Instruction(NamedTuple):
    """`target` gets `code` of `sources`, for `count` elements. A source whose bit is set in `extra` is one number."""

    code: int
    count: int  # type: ignore[assignment]
    target: int
    sources: Sequence[int]
    extra: int = 0
    positions: Plain | None = None  # for a table: these come first,
    numbers: Sequence[int] = ()  # and then these


class Listing:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.instructions: list[Instruction] = []
        self.sizes: list[int] = []
        self.constants: dict[bytes, tuple[int, Plain]] = {}

    def buffer(self, size: int) -> int:
        if not 0 < size <= MOST_ELEMENTS * 4:
            raise Refused
        self.sizes.append(size)
        return (len(self.sizes) - 1) * SPAN

    def constant(self, values: Any) -> int:
        with errstate(over="ignore"):
            flat = np.asarray(values, self.dtype).ravel()
        if (key := flat.tobytes()) not in self.constants:
            self.constants[key] = self.buffer(flat.size), flat
        return self.constants[key][0]

    def emit(self, code: int, count: int, sources: Sequence[int], extra: int = 0, **table: Any) -> int:
        """Returns the position of the result."""
        self.instructions.append(Instruction(code, count, target := self.buffer(count), sources, extra, **table))
        return target

    def assemble(self, middle: int, inputs: Sequence[int], outputs: Sequence[int]) -> Assembly:
        """Plan the frame for a forward part, which is the first `middle` instructions, and a backward part.

        The backward part can run many times, so whatever it reads of the forward part stays to the end.
        """
        live, kept = {position // SPAN for position in outputs}, []
        for index in reversed(range(len(self.instructions))):
            instruction = self.instructions[index]
            if instruction.code >= CHECK or instruction.target // SPAN in live:
                read = {position // SPAN for position in instruction.sources}
                if instruction.positions is not None:
                    read.update((instruction.positions // SPAN).tolist())
                live |= read
                kept.append((index >= middle, instruction, [*read, instruction.target // SPAN]))
        kept.reverse()
        steps = [touched for _, _, touched in kept]
        forward = [touched for is_backward, _, touched in kept if not is_backward]
        constants = [(position, flat) for position, flat in self.constants.values() if position // SPAN in live]
        lasting = [position // SPAN for position in (*inputs, *(position for position, _ in constants))]
        saved = {touched[-1] for touched in forward} & set().union(*steps[len(forward) :])
        ending = [*lasting, *saved, *(position // SPAN for position in outputs)]
        planned, size = plan(dict(enumerate(self.sizes)), [lasting, *steps, ending], ALIGNMENT)

        addresses = np.zeros(len(self.sizes), np.int64)
        addresses[list(planned)] = list(planned.values())
        rows, tables, length = [], [np.zeros(1, np.int64)], 1
        for _, (code, count, target, sources, extra, positions, numbers), _ in kept:
            places = [planned[position // SPAN] + position % SPAN for position in (target, *sources)]
            rows.append([code, count, *places, *places[-1:] * (4 - len(places)), extra, length])
            if positions is not None or numbers:
                first = [] if positions is None else addresses[positions // SPAN] + positions % SPAN
                tables.append(np.concatenate([first, numbers]).astype(np.int64))
                length += len(tables[-1])
        start = np.zeros(size + ALIGNMENT, self.dtype)
        for position, flat in constants:
            start[planned[position // SPAN] :][: flat.size] = flat
        code_rows = np.array(rows, np.int32).reshape(-1, 8)
        longest = max((max(i.numbers[:3]) for _, i, _ in kept if i.code == PRODUCT), default=0)
        return Assembly(code_rows, len(forward), np.concatenate(tables).astype(np.int32), start, addresses, longest)


class Assembly(NamedTuple):
    rows: Plain  # for each instruction: code, count, target, three sources, extra, and where its table starts
    middle: int
    tables: Plain
    start: Plain  # a fresh frame
    addresses: Plain  # by buffer
    longest: int  # side of a matrix in a product

    def address(self, position: int) -> int:
        return int(self.addresses[position // SPAN]) + position % SPAN
