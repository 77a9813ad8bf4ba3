"""A run of steps as two lists of launches, forward and backward, over one planned arena.

The steps are recorded on the real tape with `Pending` arrays, and that tape is walked. So each op's one definition
gives its launches.
"""

from __future__ import annotations

import contextvars
from collections.abc import Container, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ..core.access import maker, unwrap
from ..core.array import NdArray, plain, wrap
from ..core.function import OPERANDS, RECORDER, Op
from ..core.interpreter import mode
from ..core.kinds import Routing
from ..core.recording import for_rules, recording
from ..core.sums import Part
from ..core.tape import Call, run_rule, walk
from ..program.steps import Diverged, Step, Value, branch, expanded, unexpected
from ..runtime import buffers, team
from ..runtime.elementwise import assign
from ..runtime.listing import assemble
from ..runtime.listing import maker as maker_like
from ..runtime.planning import Declined, listing, planned
from ..runtime.threads import setting
from ..support import trees
from ..support.interrupts import errstate
from ..support.types import Plain
from .entries import Entry, Run
from .instructions import Refused
from .merging import merged
from .pending import Pending, PendingListing
from .steady import Steady

MOST_LAYOUTS = 8
MOST_STOPS = 4  # in a row, after which the launches are tried only at every so many calls

_layout = attrgetter("strides", "dtype")
_assign = planned(assign)


class _Lowering:
    """Writes down the launches for inputs that are laid out as the `examples` are.

    The outputs that are `spent` get a gradient, like an input, and are given none.
    """

    def __init__(
        self, steps: Sequence[Step], examples: dict[Value, Plain], outputs: Sequence[Value], spent: Sequence[Value] = ()
    ) -> None:
        self.listing, self.spent = PendingListing(), spent
        self.arrays: dict[Value, NdArray] = {}
        try:
            contextvars.copy_context().run(self.write, steps, examples, outputs)
        except Declined:
            raise Refused from None

    def write(self, steps: Sequence[Step], examples: dict[Value, Plain], outputs: Sequence[Value]) -> None:
        listing.set(written := self.listing)
        mode.set(RECORDER)
        errstate(all="ignore").__enter__()
        if not all(a.size and a.dtype.isnative and a.flags.aligned for a in examples.values()):
            raise Refused
        self.inputs = [Pending(written.stand_in(a)) for a in examples.values()]
        for x, pending in zip(examples, self.inputs):
            self.arrays[x] = wrap(pending)
            self.arrays[x].requires_grad = x.tracked
        for step in steps:
            with recording(step.records):
                self.forward(step)
        ahead, written.launches = written.launches, []
        tracked = [self.arrays[y] for y in outputs if y.tracked and y not in self.spent]
        self.seeds = [self.fresh(unwrap(y)) for y in tracked]
        ends = {maker(self.arrays[x]): x for x in (*examples, *self.spent)}
        grads = for_rules(lambda: self.backward([*zip(map(maker, tracked), self.seeds)], ends), record=False)
        taken = {*self.buffers(self.inputs + self.seeds), *(b for launch in ahead for b in launch.buffers)}
        self.gradients = {ends[call]: self.separate(grad, taken) for call, grad in grads.items()}
        if not self.gradients.keys() >= set(self.spent):
            raise Refused
        for grad in () if all(isinstance(step.op, Routing) for step in steps) else self.gradients.values():
            grad.check()  # the tape knows better what to do about a NaN
        self.behind, written.launches = written.launches, ahead
        taken = {*self.buffers(self.inputs), *(b for launch in self.behind for b in launch.buffers)}
        self.results = [self.separate(self.pending(unwrap(self.arrays[y])), taken) for y in outputs]

    def pending(self, x: Any) -> Pending:
        return x if type(x) is Pending else Pending(self.listing.constant(np.array(x)))

    def fresh(self, like: Pending) -> Pending:
        order = buffers.memory_order(like.stand_in) if buffers.is_dense(like.stand_in) else list(range(like.ndim))
        return Pending(buffers.undo_order(self.listing.empty([like.shape[i] for i in order], like.dtype), order))

    def buffers(self, arrays: Sequence[Pending]) -> list[int]:
        return [self.listing.buffer_of(x.stand_in) for x in arrays]

    def separate(self, y: Pending, taken: set[int]) -> Pending:
        """`y` or a copy of it, which is the whole of a buffer that is not among those `taken`."""
        (buffer,) = self.buffers([y])
        if buffer in taken or buffer in self.listing.constants or not self.listing.fills_its_buffer(y.stand_in):
            y = y.copy("K")
        taken.update(self.buffers([y]))
        return y

    def operand(self, x: Any) -> Any:
        if not isinstance(x, Value):
            return x
        if x not in self.arrays:
            self.arrays[x] = wrap(self.pending(unwrap(x.held)))  # type: ignore[arg-type]
        return self.arrays[x]

    def forward(self, step: Step) -> None:
        args, kwargs = trees.map_leaves(self.operand, (step.args, step.kwargs))
        if step.op is unexpected or step.op is branch:
            condition = unwrap(args[0])
            condition.all() if step.op is branch and args[1] else condition.any()
            return
        if isinstance(step.op, Op):
            result = RECORDER.apply(step.op, [x if isinstance(x, OPERANDS) else wrap(x) for x in args])
        else:
            args, kwargs = trees.map_leaves(plain, (args, kwargs))
            result = trees.map_leaves(wrap, step.op(*args, **kwargs))
        for value, y in zip(step.outputs, trees.leaves(result), strict=True):
            is_alike = (y.shape, y.dtype) == (value.shape, value.dtype) and y.requires_grad >= value.tracked
            if not (is_alike and y.size and type(unwrap(y)) is Pending):
                raise Refused
            self.arrays[value] = y

    def backward(self, seeds: Any, ends: Container[Call | None]) -> dict[Call, Pending]:
        def run_on_pending(call: Call, copy: Call, grad: Any) -> list[Any]:
            parts = run_rule(call, copy, grad)
            return [part if part is None or isinstance(part, Part) else self.pending(plain(part)) for part in parts]

        reached = walk(seeds, run_on_pending)  # a rule may write over the gradient that it is given
        return {call: grad.copy("K") if call.parents else grad for call, grad, _ in reached if call in ends}


def _inputs(steps: Sequence[Step]) -> list[Value]:
    made = {y for step in steps for y in step.outputs}
    return list(dict.fromkeys(x for step in steps for x in step.inputs if x not in made and not x.fixed))


def cost_of(steps: Sequence[Step], outputs: Sequence[Value]) -> float | None:
    """The cost of the largest kernel that the steps ask for, or None if they cannot be done in launches."""
    try:
        return _Lowering(steps, {x: np.empty(x.shape, x.dtype) for x in _inputs(steps)}, outputs).listing.cost
    except Refused:
        return None


class _Code:
    """Both lists, assembled. Each is run on the arena, the inputs, and then its own arrays."""

    def __init__(self, lowered: _Lowering) -> None:
        written, results = lowered.listing, lowered.results
        gradients = [*lowered.gradients.values()]
        ahead, written.launches = written.launches, written.launches + lowered.behind
        outside = lowered.buffers([*lowered.inputs, *results, *lowered.seeds, *gradients])
        places, self.size = written.lay_out(outside)
        forward, backward = (assemble(launches, places) for launches in (ahead, lowered.behind))
        self.lists, self.tables = (forward, backward, np.concatenate([forward[:-1], backward])), written.tables
        self.forward, self.backward, self.both = (code.ctypes.data for code in self.lists)
        self.results, self.seeds, self.gradients = (
            [maker_like(x.stand_in) for x in arrays] for arrays in (results, lowered.seeds, gradients)
        )
        self.input_layouts, self.seed_layouts = ([*map(_layout, arrays)] for arrays in (lowered.inputs, lowered.seeds))
        self.reached = [*lowered.gradients]


class Launches(Run):
    """If some outputs are `spent` by the gradient of the others, it can launch only both ways at once."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[Value], spent: Sequence[Value] = ()) -> None:
        self.steady = Steady(merged([*expanded(steps)], outputs), outputs)
        self.given = [x for x in _inputs(self.steady.others) if x not in self.steady.outputs]
        super().__init__(steps, list(dict.fromkeys(self.given + _inputs(steps))), outputs)
        self.spent, self.tracked = spent, [y for y in self.tracked if y not in spent]
        self.codes: dict[Any, _Code | None] = {}
        self.stops = 0

    def code_for(self, data: Sequence[Plain]) -> _Code | None:
        if (key := (setting.threads, *map(_layout, data))) not in self.codes:
            if len(self.codes) >= MOST_LAYOUTS:
                return None
            try:
                examples = dict(zip(self.given + self.steady.outputs, data))
                self.codes[key] = _Code(_Lowering(self.steady.others, examples, self.outputs, self.spent))
            except Refused:
                self.codes[key] = None
        return self.codes[key]

    def prepare(self, arrays: Any) -> tuple[_Code, list[Plain]] | None:
        """The code and the arrays that it reads, unless the steps must run as they are."""
        if self.stops > MOST_STOPS and self.stops % MOST_STOPS**2:
            return None
        try:
            data = [*[unwrap(arrays.get(x, x.held)) for x in self.given], *self.steady.results()]
        except (Declined, Diverged):
            return None
        return (code, data) if (code := self.code_for(data)) else None

    def run(self, arrays: dict[Value, Any]) -> None:
        if not self.spent and (ready := self.prepare(arrays)):
            code, data = ready
            arena = buffers.loan(code.size) if self.tracked else buffers.arena(code.size)
            if team.run(code.forward, (arena, *data, *(results := [make() for make in code.results]))):
                return self.record(arrays, results, (self, code, data[len(self.given) :], [arena]))
        self.stops += 1
        return self.run_steps(arrays)

    def record(self, arrays: dict[Value, Any], results: list[Plain], kept: Any) -> None:
        self.hand_out(arrays, results)
        if not self.tracked:
            self.stops = 0
            return
        ys = tuple([unwrap(arrays[y])[() if y.scalar else ...] for y in self.tracked])
        entered = _Launched(ys if len(ys) > 1 else ys[0], kept)(*[arrays.get(x, x.held) for x in self.inputs])
        arrays.update(zip(self.tracked, trees.leaves(entered)))

    def hand_out(self, arrays: dict[Value, Any], results: list[Plain]) -> None:
        for y, result in zip(self.outputs, results):
            arrays[y] = wrap(result[()] if y.scalar else result)

    def run_both_ways(self, arrays: dict[Value, Any]) -> dict[Value, Plain] | None:
        """The gradients of the one tracked result, a single number. It is left untracked. None if the launches stop."""
        if ready := self.prepare(arrays):
            code, data = ready
            results, grads = [make() for make in code.results], [make() for make in code.gradients]
            (seed := code.seeds[0]()).fill(1)
            if team.run(code.both, (buffers.arena(code.size), *data, *results, seed, *grads)):
                self.hand_out(arrays, results)
                self.stops = 0
                return dict(zip(code.reached, grads)) | {self.tracked[0]: seed}
        return None


class _Launched(Entry):
    keeps_inputs = True

    def inner_tape(self, call: Call) -> Any:
        return call.stack[0][0].on_the_tape([plain(x) for x in call.inputs], call.stack[1])

    def backward(self, call: Call, grad: Any) -> Any:
        launches, code, prepared, arenas = call.stack[0]
        data = *call.inputs[: len(launches.given)], *prepared
        if call.is_recorded or [*map(_layout, data)] != code.input_layouts:
            return super().backward(call, grad)
        try:
            arena = arenas.pop()  # the launches write over what they have used, so they serve one pass
        except IndexError:
            return super().backward(call, grad)
        seeds = list(grad) if type(grad) is tuple else [grad]
        for i, layout in enumerate(code.seed_layouts):
            if _layout(seeds[i]) != layout:
                seeds[i] = _assign(code.seeds[i](), seeds[i])
        grads = [make() for make in code.gradients]
        unread = [arena] * len(code.results)
        if not team.run(code.backward, (arena, *data, *unread, *seeds, *grads)):
            launches.stops += 1
            return super().backward(call, grad)
        launches.stops = 0
        return tuple(map(dict(zip(code.reached, grads)).get, launches.given))
