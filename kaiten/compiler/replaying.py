"""Cuts a program into stretches for the instruction loop and steps that run their ordinary code, and replays it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core.array import NdArray
from ..core.recording import is_grad_enabled
from ..core.tape import clock
from ..core.views import protect
from ..program.steps import Diverged, Program, Step, Value, expanded, fill, needed
from ..support import trees
from .entries import as_one_entry
from .fusing import Blocks, Stretch
from .instructions import MOST_ELEMENTS, Refused
from .lowering import ELEMENTWISE, RAISING, Lowering, may_lower

FEWEST_STEPS = 3  # a shorter stretch saves less than it costs
MOST_FRAME_ELEMENTS = 1 << 22  # in the results of one stretch's steps


def _kind(step: Step) -> tuple[Any, ...] | None:
    """Steps of one kind can share a stretch: their float dtype, and the shape of their arrays if those are large."""
    if not may_lower(step):
        return None
    arrays = [*step.inputs, *step.outputs]
    dtype = step.result.dtype if step.result.dtype.kind != "b" else np.result_type(*[x.dtype for x in arrays])
    if dtype not in (np.float32, np.float64, bool):
        return None
    if max(math.prod(x.shape) for x in arrays) <= MOST_ELEMENTS:
        return dtype, None
    alike = all(x.shape == step.result.shape or not x.tracked for x in arrays)
    plain_arrays = any(isinstance(x, np.ndarray) for x in step.args)
    return (dtype, step.result.shape) if alike and not plain_arrays and isinstance(step.op, ELEMENTWISE) else None


def _form(step: Step) -> Any:
    return step.name, [(x.shape, x.dtype, x.tracked, x.fixed) if isinstance(x, Value) else type(x) for x in step.args]


def _lowers_alone(step: Step, kind: Any) -> bool:
    try:
        Lowering(
            [step], step.outputs, np.dtype(np.float32) if kind[0].kind == "b" else kind[0], Blocks.block * bool(kind[1])
        )
    except Refused:
        return False
    return True


def _runs(steps: Sequence[Step], ends: set[Value]) -> Iterator[tuple[Any, list[Step]]]:
    """Runs of steps of one kind. An ordinary or a smaller step that does not need a stretch's results goes before it.

    A run stops at each of `ends`.
    """
    kind: Any = None
    run: list[Step] = []
    made: set[Value] = set()
    elements, tried = 0, dict[str, bool]()
    for step in steps:
        if (own := _kind(step)) is not None:
            if (key := repr(_form(step))) not in tried:
                tried[key] = _lowers_alone(step, own)
            own = own if tried[key] else None
        is_free = made.isdisjoint(step.inputs) and not any(isinstance(x, NdArray) for x in step.effects)
        is_lesser = own is None or (kind and math.prod(own[1] or ()) < math.prod(kind[1] or ()))
        if is_lesser and kind and is_free:
            yield None, [step]
            continue
        fits = own and kind and own[1] == kind[1] and own[0] in (kind[0], bool) and elements < MOST_FRAME_ELEMENTS
        if not fits or (run and not ends.isdisjoint(run[-1].outputs)):
            yield kind, run
            kind, run, made, elements = own if own and own[0].kind != "b" else None, [], set(), 0
        run.append(step)
        made.update(step.outputs)
        elements += math.prod(step.result.shape) if own and not own[1] else 0
    yield kind, run


def _parts(steps: Sequence[Step], results: Sequence[Value]) -> list[Any]:
    # Of several results, the caller may leave one unused, or differentiate one by another. They share no call.
    apart = tracked if len(tracked := {y for y in results if y.tracked}) > 1 else set()
    runs = [(kind, run) for kind, run in _runs(steps, apart) if run]
    last_read = {x: number for number, (_, run) in enumerate(runs) for step in run for x in step.inputs}
    last_read |= dict.fromkeys(results, len(runs))
    parts: list[Any] = []
    for number, (kind, run) in enumerate(runs):
        outputs = [y for step in run for y in step.outputs if last_read.get(y, 0) > number]
        worthwhile = len(run) >= FEWEST_STEPS + 2 * (len(outputs) - 1) or (len(runs) == len(outputs) == 1 < len(run))
        worthwhile &= not apart or sum(y.tracked for y in outputs) < 2
        if kind and outputs and worthwhile and (not kind[1] or [y.dtype for y in outputs] == [kind[0]]):
            with contextlib.suppress(Refused):
                run = [(Blocks if kind[1] else Stretch)(run, outputs, kind[0])]  # type: ignore[list-item]
        parts += run
    return parts


class Replay:
    def __init__(self, program: Program) -> None:
        self.inputs, self.result, self.outputs = program.inputs, program.result, program.outputs
        steps = list(expanded(program.steps))
        tests = [step.result for step in steps if isinstance(step.op, RAISING)]  # as of a matrix's being definite
        self.steps = needed(steps, [*self.outputs, *tests])
        used = [x for step in self.steps for x in step.inputs] + self.outputs
        self.held = [x for x in dict.fromkeys(used) if x.held is not None and not x.fixed]
        self.effects = list({id(target): target for step in self.steps for target in step.effects}.values())
        self.parts: list[Any] | None = None  # made at the first replay, so that the first result does not wait

    def is_current(self) -> bool:
        """Whether the arrays that the function holds still have the form that they were recorded with."""
        for value in self.held:
            x: Any = value.held
            if x.shape != value.shape or x.dtype != value.dtype or x.requires_grad is not value.tracked:
                return False
        return True

    def prepare(self) -> list[Any]:
        parts = _parts(self.steps, self.outputs)
        last_read = {x: number for number, part in enumerate(parts) for x in part.inputs}
        self.spent: list[list[Value]] = [[] for _ in parts]
        for x, number in last_read.items():
            self.spent[number] += [x] * (x.held is None and x not in self.outputs)
        self.is_one_entry = len(parts) == 1 and isinstance(parts[0], Stretch) and len(parts[0].tracked) < 2
        self.only_variable = None  # the one tracked input, if a single stretch makes a single number of it
        if self.is_one_entry and [self.result] == parts[0].tracked and not self.result.shape:
            tracked = [x for x in (*self.inputs, *self.held) if x.tracked]
            if tracked == list(parts[0].lowered.gradients) and len(tracked) == 1 and tracked[0].dtype == parts[0].dtype:
                self.only_variable = tracked[0]
        self.parts = parts
        return parts

    def __call__(self, xs: Sequence[NdArray]) -> Any:
        """Raises Diverged, with every effect undone, if the function would take other steps with these inputs."""
        parts, arrays, start = self.parts or self.prepare(), dict(zip(self.inputs, xs)), clock()
        before = [x.data.copy() if isinstance(x, NdArray) else x.bit_generator.state for x in self.effects]
        try:
            for part, spent in zip(parts, self.spent):
                part.run(arrays)
                for x in spent:
                    del arrays[x]
        except (Diverged, np.linalg.LinAlgError):
            for x, state in zip(self.effects, before):
                if isinstance(x, NdArray):
                    protect(x)[...] = state
                else:
                    x.bit_generator.state = state
            raise
        if self.is_one_entry and self.result is parts[0].outputs[0]:
            return arrays[self.result]
        return self.enclosed(fill(self.result, arrays), xs, start)

    def enclosed(self, result: Any, xs: Sequence[NdArray], start: int) -> Any:
        """`result` in memory that no later call sees and, if one array in it is tracked, as one entry on the tape."""
        leaves = trees.leaves(result)
        tracked = {id(y): y for y in leaves if isinstance(y, NdArray) and y.requires_grad and is_grad_enabled()}
        if len(tracked) == 1:
            read: Any = [*xs, *(x.held for x in self.held)]
            tracked = {key: as_one_entry(y, read, start) for key, y in tracked.items()}
        return trees.rebuild(result, [tracked[id(y)] if id(y) in tracked else _private(y) for y in leaves])


def _private(y: Any) -> Any:
    return y.detach().copy("K") if isinstance(y, NdArray) else y.copy("K") if isinstance(y, np.ndarray) else y
