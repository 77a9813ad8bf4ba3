"""Cuts a program into parts: lists of launches, stretches for the instruction loop, and steps that run as they are."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.array import NdArray
from ..core.function import Op
from ..core.kinds import Elementwise
from ..core.views import Viewing
from ..guards.user_function import Checked
from ..program.steps import Step, Value, branch, expanded, unexpected
from ..runtime.backend import SMALLEST_KERNEL_COST, has_kernels
from .entries import Entry
from .fusing import Blocks, Stretch
from .instructions import MOST_ELEMENTS, Refused
from .lowering import ELEMENTWISE, Lowering, may_lower
from .steady import is_steady
from .updates import Update

FEWEST_HEAVY_ELEMENTS = 1024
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
        is_free = made.isdisjoint(step.inputs) and not _changes_arrays(step)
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


def _wanted(groups: Sequence[Sequence[Step]], results: Iterable[Value]) -> list[list[Value]]:
    """For each group of steps, those of its values that a later one reads, or that are among the `results`."""
    last_read = {x: number for number, steps in enumerate(groups) for step in steps for x in step.inputs}
    last_read |= dict.fromkeys(results, len(groups))
    return [[y for step in steps for y in step.outputs if last_read.get(y, 0) > i] for i, steps in enumerate(groups)]


def _stretches(steps: Sequence[Step], results: Sequence[Value], apart: set[Value]) -> Iterator[Any]:
    runs = [(kind, run) for kind, run in _runs(steps, apart) if run]
    for (kind, run), outputs in zip(runs, _wanted([run for _, run in runs], results)):
        worthwhile = len(run) >= FEWEST_STEPS + 2 * (len(outputs) - 1) or (len(runs) == len(outputs) == 1 < len(run))
        worthwhile &= not apart or sum(y.tracked for y in outputs) < 2
        if kind and outputs and worthwhile and (not kind[1] or [y.dtype for y in outputs] == [kind[0]]):
            with contextlib.suppress(Refused):
                run = [(Blocks if kind[1] else Stretch)(run, outputs, kind[0])]  # type: ignore[list-item]
        yield from run


def _may_be_heavy(step: Step) -> bool:
    """Whether a step may have a kernel of its own that the instruction loop cannot stand in for."""
    if step.parts:
        return any(map(_may_be_heavy, step.parts))
    is_light = isinstance(step.op, (*ELEMENTWISE, Elementwise, Viewing, Checked)) or not isinstance(step.op, Op)
    size = max((math.prod(x.shape) for x in (*step.inputs, *step.outputs)), default=0)
    return not is_light and size >= FEWEST_HEAVY_ELEMENTS


def _is_pure(step: Step) -> bool:
    is_op = isinstance(step.op, Op | np.ufunc) and not isinstance(step.op, Checked | Entry)
    is_known = is_op or step.op in (np.where, np.any, np.all, np.zeros_like)
    return step.op in (unexpected, branch) or (is_known and not step.checks and not step.effects)


class _Costs:
    """`launching.cost_of`, asked once for each op and form."""

    def __init__(self) -> None:
        self.known: dict[Any, float | None] = {}

    def __call__(self, step: Step) -> float | None:
        from .launching import cost_of  # which imports Numba

        if not all(map(_is_pure, parts := [*expanded([step])])):
            return None
        key: Any = (
            id(step.op),
            repr((_form(step), step.kwargs, step.records, [(y.shape, y.tracked) for y in step.outputs])),
        )
        if (key := step if step.parts else key) not in self.known:
            self.known[key] = cost_of(parts, step.outputs)
        return self.known[key]


def _launchable_runs(steps: Sequence[Step], apart: set[Value], cost_of: _Costs) -> Iterator[tuple[bool, list[Step]]]:
    """Runs of steps, each with whether it should be launched. A run stops at each value that is to stay `apart`.

    An ordinary step that does not need a run's results, such as a random draw, goes before it. One that only moves
    running statistics, or clears gradients, goes after.
    """
    later = _statistic_updates(steps)
    run, after, made, steady = list[Step](), list[Step](), set[Value](), set[Value]()

    def is_heavy(step: Step) -> bool:
        return _may_be_heavy(step) and (cost_of(step) or 0) >= SMALLEST_KERNEL_COST

    for step in steps:
        if step in later or (run and isinstance(step, Update) and not step.commits):
            after.append(step)
            continue
        fits = (is_steady(step, steady) and not isinstance(step.op, Viewing)) or cost_of(step) is not None
        if not fits and made.isdisjoint(step.inputs) and not _changes_arrays(step):
            yield False, [step]
            continue
        if fits:
            run.append(step)
            made.update(step.outputs)
            steady.update(step.outputs if is_steady(step, steady) else ())
        if not (fits and apart.isdisjoint(step.outputs)):
            yield any(map(is_heavy, run)), run
            yield False, after if fits else [*after, step]
            run, after, made, steady = [], [], set(), set()
    yield any(map(is_heavy, run)), run
    yield False, after


def _changes_arrays(step: Step) -> bool:
    return isinstance(step, Update) or any(isinstance(x, NdArray) for x in step.effects)


def _statistic_updates(steps: Sequence[Step]) -> set[Any]:
    """The steps that do nothing but change arrays which no other kind of step reads."""
    found = {step for step in steps if not step.outputs and step.effects and not isinstance(step, Update)}
    read = [unwrap(x.held) for step in steps if step not in found for x in step.inputs if x.held is not None]
    targets = [x for step in found for x in step.effects]
    is_safe = all(isinstance(x, NdArray) and not any(np.may_share_memory(unwrap(x), a) for a in read) for x in targets)
    return found if is_safe else set()


def _reach(steps: Sequence[Step], ends: Sequence[Value]) -> dict[Value, int]:
    """For each value, a bit for each of the `ends` from which a gradient could come to it."""
    reach = {y: 1 << i for i, y in enumerate(ends)}
    for step in reversed(steps):
        bits = functools.reduce(operator.or_, [reach.get(y, 0) for y in step.outputs], 0)
        for y in step.outputs:
            y.tracked &= y in reach  # or else a run would send it zeros, and give a gradient where the tape gives None
        reach.update({x: reach.get(x, 0) | bits for x in step.inputs if bits and x.tracked})
    return reach


def _groups(runs: Iterable[tuple[bool, list[Step]]], results: Sequence[Value]) -> list[tuple[bool, list[Step], Any]]:
    """The runs, each with its outputs, and with the neighbours that are not launched joined."""
    groups: list[tuple[bool, list[Step]]] = []
    for is_launched, run in runs:
        if groups and not is_launched and not groups[-1][0]:
            groups[-1][1].extend(run)
        elif run:
            groups.append((is_launched, [*run]))
    return [(*group, outputs) for group, outputs in zip(groups, _wanted([run for _, run in groups], results))]


class _Cutter:
    def __init__(self, steps: Sequence[Step], results: Sequence[Value]) -> None:
        roots = [x for step in steps if isinstance(step, Update) and step.name == "backward" for x in step.inputs[:1]]
        self.ends = [y for y in dict.fromkeys([*results, *roots]) if y.tracked]
        # Of several results, the caller may leave one unused, or differentiate one by another. They share no call.
        self.apart = set(self.ends) if len(self.ends) > 1 else set()
        self.reach, self.cost_of = _reach(steps, self.ends), _Costs()

    def backward_for(self, outputs: Sequence[Value], following: Sequence[Any]) -> Any:
        """The plain `backward` that is the next to use the tape, if it passes through all of the tracked `outputs`."""
        for step in following[0][1] if following and not following[0][0] else ():
            if isinstance(step, Update) and step.name == "backward" and len(step.args) == 1 and not step.kwargs:
                bit = 1 << self.ends.index(loss) if (loss := step.args[0]) in outputs and loss.tracked else 0
                return step if bit and all(self.reach[y] & bit for y in outputs if y.tracked) else None
            if (isinstance(step, Update) and step.commits) or any(y.tracked for y in step.outputs):
                break
        return None

    def parts(self, steps: Sequence[Step], results: Sequence[Value]) -> Iterator[Any]:
        groups, runs = _groups(_launchable_runs(steps, set(), self.cost_of), results), list[Any]()
        for i, (is_launched, run, outputs) in enumerate(groups):
            is_kept = not is_launched or not self.apart or self.backward_for(outputs, groups[i + 1 :])
            runs += [(is_launched, run)] if is_kept else _launchable_runs(run, self.apart, self.cost_of)
        for i, (is_launched, run, outputs) in enumerate(groups := _groups(runs, results)):
            part = is_launched and self.launched(run, outputs, groups[i + 1 :])
            yield from [part] if part else _stretches(run, outputs, self.apart)

    def launched(self, run: list[Step], outputs: list[Value], following: Sequence[Any]) -> Any:
        from .launching import Launches  # which imports Numba
        from .round_trip import Delivery, RoundTrip

        if step := self.backward_for(outputs, following):
            trip, later = RoundTrip(run, outputs, step.args[0]), following[0][1]
            later[later.index(step)] = Delivery(step.op, step.args, {}, None, True, step.scope, step.line, trip=trip)
            return trip
        tracked = [y for y in outputs if y.tracked]
        go_together = len(tracked) < 2 or (len({*map(self.reach.get, tracked)}) == 1 and self.apart.isdisjoint(tracked))
        return go_together and Launches(run, outputs)


def cut(steps: Sequence[Step], results: Sequence[Value]) -> list[Any]:
    """The parts, each of which has `inputs` and a `run`."""
    if not has_kernels():
        return [*steps]
    cutter = _Cutter(steps, results)
    is_heavy = any(map(_may_be_heavy, steps))
    return [*(cutter.parts(steps, results) if is_heavy else _stretches(steps, results, cutter.apart))]
