"""`trace`, and the interpreter that writes down each op as a step."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from .. import functions as F
from ..core.access import is_borrowed, is_scalar, unwrap
from ..core.array import NdArray, asarray, wrap
from ..core.function import Op
from ..core.interpreter import BRANCH, Interpreter, mode, running
from ..core.peeking import constant, maybe, not_finite, rarely
from ..core.recording import is_grad_enabled, no_grad
from ..core.table import FUNCTIONS
from ..core.tape import Call, RunRule, Seeds, clock
from ..core.views import Detach, Viewing, identity
from ..functions.operators.dispatch import RAGGED
from ..guards.user_function import Checked
from ..nn import Module
from ..optimizers import LRScheduler, Optimizer, clip_grad_norm, clip_grad_value
from ..support import trees
from ..support.lines import users_line
from ..support.scope import Scope, current_scope
from ..support.types import Plain
from ..transforms.batching import ABOUT_FORM
from .steps import Obstacle, Program, Step, Value, branch, is_array, needed, unexpected, values_in

ops = F._ops
UPDATES = NdArray.backward, Module.zero_grad, clip_grad_norm, clip_grad_value


def trace(f: Callable[..., Any], *examples: Any) -> Program:
    """Run `f(*examples)` once, and return what it did to its arrays as a `Program`.

    The examples are arrays, or dicts, lists and tuples of them. Anything else is a setting, and is fixed.

    >>> kt.trace(lambda x: np.sin(x) * 2, np.zeros(3))
    %0 (3,) = input, float64
    %1 (3,) = sin(%0)
    %2 (3,) = multiply(%1, 2)
    return %2
    """
    program, _ = record(f, stand_ins(examples), {})
    program.steps = needed(program.steps, program.outputs)
    return program


def trace_for_export(model: Callable[..., Any], *examples: Any) -> Program:
    """`trace` in eval mode, for a file in which the weights are constants. It refuses what the file would get wrong."""
    with no_grad(), model._in_eval_mode() if isinstance(model, Module) else contextlib.nullcontext():
        program, _ = record(model, stand_ins(examples), {})
    varying = set(program.inputs)
    for step in program.steps:
        if not varying.isdisjoint(step.inputs):
            varying.update(step.outputs)
    for obstacle in program.obstacles:
        if obstacle.value is None or obstacle.value in varying:
            raise ValueError(f"the file would hold what happened for the example alone, because {obstacle}")
    return program


def stand_ins(examples: Any) -> Any:
    """Each array as an NdArray of its own, so that the tracer can tell it from the others and from parameters."""
    return trees.map_leaves(lambda x: asarray(x).copy("K") if is_array(x) else x, examples)


def record(f: Callable[..., Any], args: Any, kwargs: Any, active: Tracer | None = None) -> tuple[Program, Any]:
    """The program of `f(*args, **kwargs)`, whose inputs are the NdArrays among those, and its result."""
    active = active or Tracer()
    inputs = [active.admit(x) for x in trees.leaves((args, kwargs)) if isinstance(x, NdArray)]
    arguments = active.values(args)
    with running(active):
        result = f(*args, **kwargs)
        returned = active.values(result)
    if is_grad_enabled() != active.was_recording:
        active.obstacles.append(Obstacle("set_grad_enabled is called outside a with statement", users_line()))
    steps = active.frames[0].steps
    program = Program(inputs, steps, returned, active.obstacles, arguments, active.overwrites, active.modules)
    program._untaped = active.untaped
    return program, result


def _shape_may_vary(step: Step) -> bool:
    """Whether the shape of an opaque step's result may depend on the numbers in its inputs."""
    if step.op is operator.getitem:
        return any(part.dtype.kind == "b" for part in values_in(step.args[1]))
    if step.op in (np.where, np.repeat, np.delete, np.insert, np.split, np.array_split):
        return bool(values_in(step.args[1:])) != (step.op is np.where)
    is_numpys = str(getattr(step.op, "__module__", "")).startswith("numpy") and not isinstance(step.op, np.ufunc)
    has_no_rule = is_numpys and step.op not in FUNCTIONS and step.op not in ops.CONSTANT
    return has_no_rule or step.op in RAGGED


@dataclasses.dataclass(slots=True)
class _Owner:
    """The array in whose memory a value lies, as it was first met."""

    value: Value
    origin: str  # "input", "held" or "step"
    shared_blindly: bool = False  # true if an opaque step returned a view of it
    detached: bool = False  # true if it has a view that is off the tape


class _Entry(NamedTuple):
    """It does not keep the array alive, so a recording takes no more memory than a run."""

    value: Value
    owner: _Owner


@dataclasses.dataclass(slots=True)
class _Frame:
    """The traced function itself, or a library function that it is inside."""

    start: int
    steps: list[Step] = dataclasses.field(default_factory=list)
    effects: list[Any] = dataclasses.field(default_factory=list)
    opaque: bool = False  # true once its steps depend on the data
    writes: bool = False  # true if it assigns to an array of its caller's


class Tracer(Interpreter):
    follows_values = True

    def __init__(self) -> None:
        super().__init__()
        self.entries: dict[object, _Entry] = {}  # by identity
        self.copies: dict[int, Plain] = {}
        self.frames = [_Frame(0)]
        self.made = 0
        self.unseen = [range(clock())]  # the numbers of the calls whose settings or stacks a replay might not have
        self.obstacles: list[Obstacle] = []
        self.overwrites: list[Obstacle] = []
        self.untaped: list[Obstacle] = []
        self.modules: list[tuple[Scope, Any]] = []
        self.was_recording = is_grad_enabled()

    def enter(self, x: NdArray, origin: str, inputs: Any = ()) -> _Entry:
        """Give `x` a new Value. It may lie in the memory of one of `inputs`."""
        value, self.made = Value(self.made, x.shape, x.dtype, x.requires_grad, is_scalar(x)), self.made + 1
        arrays = [a for a in trees.leaves(inputs) if isinstance(a, NdArray)]
        if origin == "step":  # what is tracked only for a transform inside the function is not so in a replay
            value.tracked &= any(self.entry(a).value.tracked for a in arrays)
            if x.requires_grad and not (value.tracked or self.untaped):
                self.untaped.append(Obstacle("a derivative is taken", users_line()))
        if origin == "held":
            value.fixed = is_borrowed(x) and not value.tracked
            value.held = wrap(self.frozen(unwrap(x))) if value.fixed else x
        shared = (
            self.entry(a).owner for a in arrays if unwrap(a) is unwrap(x) or np.may_share_memory(unwrap(a), unwrap(x))
        )
        entry = self.entries[identity(x)] = _Entry(value, next(shared, None) or _Owner(value, origin))
        return entry

    def frozen(self, a: Plain) -> Plain:
        """A copy of a plain array, which the function may change later without the tracer's knowing."""
        copy = self.copies.get(id(a))
        if copy is None or copy.dtype != a.dtype or copy.shape != a.shape or copy.tobytes() != a.tobytes():
            copy = self.copies[id(a)] = a.copy("K")
        return copy

    def admit(self, x: NdArray) -> Value:
        return self.enter(x, "input").value

    def entry(self, x: NdArray) -> _Entry:
        return self.entries.get(identity(x)) or self.enter(x, "held")

    def known(self, x: Any) -> _Entry | None:
        return self.entries.get(identity(x)) if isinstance(x, NdArray) else None

    def values(self, tree: Any) -> Any:
        def convert(x: Any) -> Any:
            return self.entry(x).value if isinstance(x, NdArray) else self.frozen(x) if type(x) is np.ndarray else x

        return trees.map_leaves(convert, tree)

    def add(self, op: Any, args: Any, kwargs: Any, result: Any) -> Step:
        records = is_grad_enabled() or not (self.was_recording or any(x.tracked for x in values_in((args, kwargs))))
        step = Step(op, args, kwargs, result, records, current_scope.get(), users_line())
        self.frames[-1].steps.append(step)
        return step

    def noting_errors(self) -> Any:
        """If the function catches an error, that is a branch on a value."""
        is_outermost, stack = len(self.frames) == 1, contextlib.ExitStack()
        stack.push(lambda kind, *_: self.obstruct(f"{kind.__name__} is caught") if kind and is_outermost else None)
        return stack

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        args = tuple(self.values(inputs))
        with self.noting_errors():
            result = self.pass_down(op, *inputs)
        values = trees.map_leaves(lambda y: self.enter(y, "step", inputs).value, result)
        if isinstance(op, ops.Write):
            self.note_write(op, self.entry(inputs[0]).owner, args[0], args[1], values)
        else:
            self.add(op, args, {}, values).checks = isinstance(op, Checked)
        if isinstance(op, Detach) or (isinstance(op, Viewing) and self.was_recording and not is_grad_enabled()):
            self.entry(inputs[0]).owner.detached = True
        return result

    def note_write(self, op: ops.Write, owner: _Owner, old: Value, value: Any, new: Value) -> None:
        """A program has no writes. Its step makes a changed copy."""
        if len(self.frames) > 1 and self.is_made_here(owner):
            self.frames[-1].opaque = True
            return
        if owner.origin == "input":
            self.overwrites.append(Obstacle("an argument is written to", users_line(), owner.value))
        if owner.origin == "held" or (old.tracked and not is_grad_enabled()):
            self.obstruct("an array from outside the function, or a tracked one under no_grad, is written to")
        if owner.detached or (self.was_recording and not is_grad_enabled()):
            self.untaped.append(Obstacle("an array is written to under no_grad, or once it is detached", users_line()))
        if owner.shared_blindly:
            self.obstruct("an array is written to that shares its memory in a way that a trace cannot follow")
        for frame in self.frames[1:]:
            frame.writes |= owner.value.number < frame.start
        is_whole = op.where.key is Ellipsis and isinstance(value, Value) and value.shape == old.shape
        if isinstance(op, ops.SetItem) and is_whole and value.dtype == old.dtype:
            self.add(ops.Copy(), (value,), {}, new)
        else:
            self.add(ops.assigned if isinstance(op, ops.SetItem) else ops.added, (old, op.where.key, value), {}, new)

    def call(self, function: Any, run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, Module):
            result = self.below.call(function, run, args, kwargs)
            self.modules.append((cast(Scope, current_scope.get()), self.values(result)))
            return result
        if function in UPDATES or (args and isinstance(args[0], Optimizer | LRScheduler)):
            return self.update(function, run, args, kwargs)
        if function is not_finite:
            return run(*args)
        if function in ABOUT_FORM:
            return self.pass_down(self.below.call, function, run, args, kwargs)
        is_covered = mode.get() is not self  # a transform above needs each op, and may add some of its own
        if function in (constant, maybe, rarely):
            is_open = is_covered or len(self.frames) == 1
            return self.peek(function, args[0]) if is_open else self.below.call(function, run, args, kwargs)
        arguments, start = self.values((args, kwargs)), clock()
        errors = self.noting_errors()
        self.frames.append(frame := _Frame(self.made))
        try:
            with errors:
                result = self.below.call(function, run, args, kwargs)
            frame.opaque |= any(is_array(y) and not self.known(y) for y in trees.leaves(result))
            returned = None if frame.opaque else self.values(result)
        finally:
            self.frames.pop()
        if frame.opaque and frame.steps:
            self.unseen.append(range(start, clock()))
        if frame.writes or (is_covered and (frame.steps or not frame.opaque)):
            if frame.opaque:
                self.obstruct(f"{function.__name__} {'writes to' if frame.writes else 'takes numbers out of'} an array")
            self.frames[-1].steps += frame.steps
            self.frames[-1].effects += frame.effects
            return result
        if frame.opaque:
            pairs = zip(trees.leaves((args, kwargs)), trees.leaves(arguments))
            if len(self.frames) == 1 and any(type(a) is np.ndarray and a.tobytes() != b.tobytes() for a, b in pairs):
                self.obstruct("a plain array is changed in place")
            result = trees.map_leaves(lambda y: self.adopt(y, function, frame, (args, kwargs)), result)
            returned = self.values(result)
        if frame.steps or frame.opaque:
            step = self.add(function, arguments[0], arguments[1], returned)
            step.parts = None if frame.opaque else needed(frame.steps, step.outputs)
            step.effects = frame.effects
            step.checks = _shape_may_vary(step) if frame.opaque else any(part.checks for part in frame.steps)
            self.frames[-1].effects += frame.effects
        return result

    def update(self, function: Any, run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """It changes gradients, parameters or settings, which no step can stand for."""
        self.obstruct("a backward pass runs" if function is NdArray.backward else f"{function.__name__} is called")
        return self.below.call(function, run, args, kwargs)

    def peek(self, question: Any, x: NdArray) -> Any:
        if question is constant:
            return x.detach()
        if question is maybe or unwrap(x).any():
            return True
        self.add(unexpected, (self.values(x),), {}, None).checks = True
        return False

    def adopt(self, y: Any, function: Any, frame: _Frame, inputs: Any) -> Any:
        """Give a result of an opaque step a value of its own."""
        if not (is_array(y) or isinstance(y, bool | int | float)):
            self.note_reading(None, function.__name__)
            return y
        if (entry := self.known(y)) and entry.value.number < frame.start:
            y = self.pass_down(operator.getitem, y, ...)  # an input that came back unchanged, which others might not
        x = y if isinstance(y, NdArray) else wrap(y)
        entry = self.enter(x, "step", inputs)
        entry.owner.shared_blindly |= entry.owner.value is not entry.value
        return x

    def read(self, x: NdArray, how: str) -> None:
        self.below.read(x, how)
        if how == BRANCH and len(self.frames) == 1:
            self.add(branch, (self.values(x), bool(unwrap(x)), users_line()), {}, None).checks = True
        else:
            self.note_reading(x, how)

    def note_reading(self, x: NdArray | None, how: str) -> None:
        if len(self.frames) == 1:
            self.obstruct(f"{how} takes numbers out of an array", self.values(x))
        elif x is None or ((entry := self.known(x)) and not self.is_made_here(entry.owner)):
            self.frames[-1].opaque = True

    def is_made_here(self, owner: _Owner) -> bool:
        """Whether this is a constant that the innermost library function made for itself."""
        return owner.origin == "held" and owner.value.number >= self.frames[-1].start

    def rules(self, run_rule: RunRule, used: Seeds) -> RunRule:
        def if_seen(call: Call, copy: Call, grad: Any) -> Sequence[Any]:
            is_users = isinstance(call.function, Checked)
            if copy.parents and (is_users or any(call.order in numbers for numbers in self.unseen if numbers)):
                self.obstruct(
                    f"a gradient is taken through {call.function.name}, whose rule reads numbers out of an array"
                )
            return run_rule(call, copy, grad)

        return self.below.rules(if_seen, used)

    def effect(self, what: str, target: Any = None) -> None:
        self.below.effect(what, target)
        owner = entry.owner if (entry := self.known(target)) else None
        is_own = isinstance(target, NdArray) and (owner is None or owner.value.number >= self.frames[-1].start)
        for frame in self.frames[1:] if owner and owner.value.fixed else ():  # a step would change only its own copy
            frame.opaque = True
        if len(self.frames) > 1 and is_own:
            self.frames[-1].opaque = True
        elif target is not None and len(self.frames) > 1 and (owner is None or owner.origin == "held"):
            self.frames[-1].opaque = True  # a replay calls the library function again, and so repeats the effect
            self.frames[-1].effects.append(target)
        else:
            if owner is not None and owner.origin == "input":
                self.overwrites.append(Obstacle("an argument is changed in place", users_line(), owner.value))
            self.obstruct(what)

    def obstruct(self, what: str, value: Value | None = None) -> None:
        self.obstacles.append(Obstacle(what, users_line(), value))
