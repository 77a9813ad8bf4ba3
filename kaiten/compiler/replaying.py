"""`Replay`: a recorded program, cut into parts and run on new arrays."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.array import NdArray
from ..core.recording import is_grad_enabled
from ..core.tape import clock
from ..core.views import protect
from ..program.steps import Diverged, Program, Unexpected, Value, expanded, fill, needed
from ..support import trees
from ..support.lines import users_line
from .cutting import cut
from .entries import Run, as_one_entry
from .fusing import Stretch
from .lowering import RAISING
from .updates import Update, commitment, takes_care

_form, _is_tracked = attrgetter("shape", "dtype"), attrgetter("requires_grad")


class Replay:
    def __init__(self, program: Program) -> None:
        self.inputs, self.result, self.outputs = program.inputs, program.result, program.outputs
        steps = list(expanded(program.steps, takes_care))
        tests = [step.result for step in steps if isinstance(step.op, RAISING)]  # as of a matrix's being definite
        self.steps = needed(steps, [*self.outputs, *tests])
        used = [x for step in self.steps for x in step.inputs] + self.outputs
        self.held = [x for x in dict.fromkeys(used) if x.held is not None and not x.fixed]
        self.arrays: list[Any] = [x.held for x in self.held]
        self.forms, self.tracked = [*map(_form, self.held)], [x.tracked for x in self.held]
        self.effects = list({id(target): target for step in self.steps for target in step.effects}.values())
        self.has_updates = any(isinstance(step, Update) for step in steps)
        self.parts: list[Any] | None = None  # made at the first replay, so that the first result does not wait

    def is_current(self) -> bool:
        """Whether the arrays that the function holds still have the form that they were recorded with."""
        forms, tracked = [*map(_form, map(unwrap, self.arrays))], [*map(_is_tracked, self.arrays)]
        return forms == self.forms and tracked == self.tracked

    def prepare(self) -> list[Any]:
        parts = cut(self.steps, self.outputs)
        self.undoable = commitment(parts)
        last_read = {x: number for number, part in enumerate(parts) for x in part.inputs}
        self.spent: list[list[Value]] = [[] for _ in parts]
        for x, number in last_read.items():
            self.spent[number] += [x] * (x.held is None and x not in self.outputs)
        is_one_entry = len(parts) == 1 and isinstance(parts[0], Run) and len(parts[0].tracked) < 2
        fresh = parts[-1].outputs if parts and isinstance(parts[-1], Run) else []
        self.needs_no_care = len(set(self.outputs)) == len(trees.leaves(self.result)) and all(
            self.has_updates or (is_one_entry and y in fresh) if y.tracked else y in fresh for y in self.outputs
        )
        self.only_variable = None  # the one tracked input, if a single stretch makes a single number of it
        is_one_stretch = is_one_entry and isinstance(parts[0], Stretch)
        if is_one_stretch and type(y := self.result) is Value and [y] == parts[0].tracked and not y.shape:
            tracked = [x for x in (*self.inputs, *self.held) if x.tracked]
            if tracked == list(parts[0].lowered.gradients) and len(tracked) == 1 and tracked[0].dtype == parts[0].dtype:
                self.only_variable = tracked[0]
        self.parts = parts
        return parts

    def __call__(self, xs: Sequence[NdArray]) -> Any:
        """Raises Diverged, with every effect undone, if the function would take other steps with these inputs."""
        parts, arrays, start = self.parts or self.prepare(), dict(zip(self.inputs, xs)), clock()
        before = [x.data.copy() if isinstance(x, NdArray) else x.bit_generator.state for x in self.effects]
        remaining = zip(parts, self.spent)
        try:
            _run(itertools.islice(remaining, self.undoable), arrays)
        except (Diverged, IndexError, np.linalg.LinAlgError) as error:
            for x, state in zip(self.effects, before):
                if isinstance(x, NdArray):
                    protect(x)[...] = state
                else:
                    x.bit_generator.state = state
            if isinstance(error, Diverged):
                raise
            raise Unexpected(str(error), users_line()) from None  # the function may know what to do about that
        try:
            _run(remaining, arrays)
        except Diverged as reason:
            raise RuntimeError(f"compile: after backward, {reason}; do not compile this step as a whole") from None
        if self.needs_no_care:
            return arrays.get(y, y.held) if type(y := self.result) is Value else fill(self.result, arrays)
        return self.enclosed(fill(self.result, arrays), xs, start)

    def enclosed(self, result: Any, xs: Sequence[NdArray], start: int) -> Any:
        """`result` in memory that no later call sees and, if one array in it is tracked, as one entry on the tape."""
        leaves = trees.leaves(result)
        tracked = {id(y): y for y in leaves if isinstance(y, NdArray) and y.requires_grad and is_grad_enabled()}
        if len(tracked) == 1 and not self.has_updates:
            read = [*xs, *self.arrays]
            tracked = {key: as_one_entry(y, read, start) for key, y in tracked.items()}
        return trees.rebuild(result, [tracked[id(y)] if id(y) in tracked else _private(y) for y in leaves])


def _run(parts: Iterable[tuple[Any, list[Value]]], arrays: dict[Value, Any]) -> None:
    for part, spent in parts:
        part.run(arrays)
        for x in spent:
            del arrays[x]


def _private(y: Any) -> Any:
    return y.detach().copy("K") if isinstance(y, NdArray) else y.copy("K") if isinstance(y, np.ndarray) else y
