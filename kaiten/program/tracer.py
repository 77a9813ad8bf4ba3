"""`trace`, and the Tracer that listens at the hooks of `core.tracing`."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import trees
from ..core.arithmetic import Ufunc
from ..core.array import NdArray, asarray, wrap
from ..core.dispatch import CONSTANT, FUNCTIONS
from ..core.function import Function
from ..core.indexing import GetItem, Index
from ..core.mode import is_grad_enabled, no_grad
from ..core.scope import Scope, current_scope
from ..core.shapes import Copy, Reshape, Transpose
from ..core.tracing import listening, users_line
from ..core.types import Plain
from ..core.views import Viewing
from ..nn import Module
from .steps import Obstacle, Program, Step, Value, assigned, branch, is_array, needed, values_in

# These ask only about shapes and dtypes, which a program fixes.
_ABOUT_FORM = {np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj, np.common_type}
_ABOUT_FORM |= {np.may_share_memory, np.shares_memory, np.array_repr, np.array_str, np.array2string}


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
    with listening(active):
        result = f(*args, **kwargs)
        returned = active.values(result)
    return Program(
        inputs, active.frames[0].steps, returned, active.obstacles, arguments, active.overwrites, active.modules
    ), result


def _shape_may_vary(step: Step) -> bool:
    """Whether the shape of an opaque step's result may depend on the numbers in its inputs."""
    if step.op is operator.getitem:
        return any(part.dtype.kind == "b" for part in values_in(step.args[1]))
    if step.op in (np.where, np.repeat, np.delete, np.insert, np.split, np.array_split):
        return bool(values_in(step.args[1:])) != (step.op is np.where)
    is_numpys = str(getattr(step.op, "__module__", "")).startswith("numpy") and not isinstance(step.op, np.ufunc)
    has_no_rule = is_numpys and step.op not in FUNCTIONS and step.op not in CONSTANT
    return has_no_rule or step.op in (np.nonzero, np.flatnonzero, np.argwhere, np.compress)


@dataclasses.dataclass(eq=False, slots=True)
class _Entry:
    """An NdArray that the tracer has met. A write gives it, and all that share its memory, a new Value."""

    array: NdArray  # kept alive, so that its id stays its own
    value: Value
    origin: str  # "input", "held" or "step"
    source: _Entry | None = None  # what it is a view of,
    view: Step | None = None  # by which step,
    seen: Value | None = None  # and the source's value at that time
    first: Value | None = None
    born: int = 0
    shared_blindly: bool = False  # true if an opaque step returned a view of it

    @property
    def base(self) -> _Entry:
        return self.source.base if self.source else self


@dataclasses.dataclass(slots=True)
class _Frame:
    """The traced function itself, or a library function that it is inside."""

    start: int
    steps: list[Step] = dataclasses.field(default_factory=list)
    effects: list[Any] = dataclasses.field(default_factory=list)
    opaque: bool = False  # true once its steps depend on the data
    writes: bool = False  # true if it assigns to an array of its caller's


class Tracer:
    def __init__(self) -> None:
        self.entries: dict[int, _Entry] = {}
        self.copies: dict[int, Plain] = {}
        self.frames = [_Frame(0)]
        self.count = itertools.count().__next__
        self.made = 0
        self.obstacles: list[Obstacle] = []
        self.overwrites: list[Obstacle] = []
        self.modules: list[tuple[Scope, Any]] = []

    def enter(self, x: NdArray, origin: str) -> _Entry:
        with listening(None):
            value = Value(self.count(), x.shape, x.dtype, x.requires_grad, x._scalar)
        if origin == "held":
            value.fixed = x._borrowed and not value.tracked
            value.held = wrap(self.frozen(x._array)) if value.fixed else x
        self.made = value.number + 1
        entry = self.entries[id(x)] = _Entry(x, value, origin, first=value, born=value.number)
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
        return self.entries.get(id(x)) or self.enter(x, "held")

    def current(self, entry: _Entry) -> Value:
        """The entry's value, after taking its view again if its memory has been written to."""
        if entry.source and entry.view and (source := self.current(entry.source)) is not entry.seen:
            entry.value, entry.seen = self.like(entry.value, source), source
            self.frames[-1].steps.append(dataclasses.replace(entry.view, args=(source,), result=entry.value))
        return entry.value

    def like(self, value: Value, *sources: Any) -> Value:
        tracked = any(source.tracked for source in values_in(sources))
        return Value(self.count(), value.shape, value.dtype, tracked, value.scalar)

    def values(self, tree: Any) -> Any:
        def convert(x: Any) -> Any:
            return (
                self.current(self.entry(x))
                if isinstance(x, NdArray)
                else self.frozen(x)
                if type(x) is np.ndarray
                else x
            )

        return trees.map_leaves(convert, tree)

    def add(self, op: Any, args: Any, kwargs: Any, result: Any) -> Step:
        step = Step(op, args, kwargs, result, is_grad_enabled(), current_scope.get(), users_line())
        self.frames[-1].steps.append(step)
        return step

    def note_sharing(self, y: NdArray, inputs: Any, step: Step | None) -> None:
        for x in trees.leaves(inputs):
            if isinstance(x, NdArray) and x is not y and np.may_share_memory(x._array, y._array):
                entry, source = self.entry(y), self.entry(x)
                entry.source, entry.view, entry.seen = source, step, source.value
                source.base.shared_blindly |= step is None

    def noting_errors(self) -> Any:
        """If the function catches an error, that is a branch on a value."""
        is_outermost, stack = len(self.frames) == 1, contextlib.ExitStack()
        stack.push(lambda kind, *_: self.obstruct(f"{kind.__name__} is caught") if kind and is_outermost else None)
        return stack

    # The hooks.

    def apply(self, function: Function, inputs: tuple[Any, ...]) -> NdArray:
        """`Function.__call__`."""
        given, inputs = inputs, tuple(map(function._operand, inputs))
        args = self.values(inputs)
        for before, x, value in zip(given, inputs, args):
            if x is not before and value.held is not None:  # it was a list or a NumPy scalar
                value.fixed = True
        with listening(None), self.noting_errors():
            y = function(*inputs) if isinstance(function, Ufunc) else Function.__call__(function, *inputs)
        step = self.add(function, args, {}, self.enter(y, "step").value)
        step.checks = not function._trusted
        if isinstance(function, Viewing) and not inputs[0]._scalar:
            self.note_sharing(y, inputs, step)
        return y

    def call(self, op: Any, args: Any, kwargs: Any, run: Callable[[], Any]) -> Any:
        """A library function, which `run` carries out."""
        if op in _ABOUT_FORM:
            with listening(None):
                return run()
        arguments = self.values((args, kwargs))
        errors = self.noting_errors()
        self.frames.append(frame := _Frame(self.made))
        try:
            with errors:
                result = run()
            frame.opaque |= any(is_array(y) and id(y) not in self.entries for y in trees.leaves(result))
            returned = None if frame.opaque else self.values(result)
        finally:
            self.frames.pop()
        if frame.writes:
            if frame.opaque:
                self.obstruct(f"{op.__name__} writes to an array")
            self.frames[-1].steps += frame.steps
            return result
        if frame.opaque:
            pairs = zip(trees.leaves((args, kwargs)), trees.leaves(arguments))
            if len(self.frames) == 1 and any(type(a) is np.ndarray and a.tobytes() != b.tobytes() for a, b in pairs):
                self.obstruct("a plain array is changed in place")
            result = trees.map_leaves(lambda y: self.adopt(y, op, frame, (args, kwargs)), result)
            returned = self.values(result)
        if frame.steps or frame.opaque:
            step = self.add(op, arguments[0], arguments[1], returned)
            step.parts = None if frame.opaque else needed(frame.steps, step.outputs)
            step.effects = frame.effects
            step.checks = _shape_may_vary(step) if frame.opaque else any(part.checks for part in frame.steps)
            self.frames[-1].effects += frame.effects
        return result

    def adopt(self, y: Any, op: Any, frame: _Frame, inputs: Any) -> Any:
        """Give a result of an opaque step a value of its own."""
        if not (is_array(y) or isinstance(y, bool | int | float)):
            self.read(None, op.__name__)
            return y
        if id(y) in self.entries and self.entries[id(y)].born < frame.start:
            with listening(None):
                y = y[...]  # an input that came back unchanged, which other numbers might not
        x = y if isinstance(y, NdArray) else wrap(y)
        self.enter(x, "step")
        self.note_sharing(x, inputs, None)
        return x

    def index(self, x: NdArray, key: Any) -> NdArray:
        """`x[key]`."""
        if any(isinstance(part, NdArray) for part in trees.leaves(key)):
            y: NdArray = self.call(operator.getitem, (x, key), {}, lambda: GetItem(Index(key))(x))
            return y
        return GetItem(Index(key))(x)

    def assign(self, x: NdArray, key: Any, value: Any) -> None:
        """`x[key] = value`."""
        entry, arguments = self.entry(x), self.values((x, key, value))
        with listening(None):
            unrecorded = x.requires_grad and not is_grad_enabled()
            x[key] = value
        base = entry.base
        if len(self.frames) > 1 and self.is_made_here(base):
            self.frames[-1].opaque = True
            return
        if base.origin == "input":
            self.overwrites.append(Obstacle("an argument is written to", users_line(), base.first))
        if unrecorded or base.origin == "held":
            self.obstruct("an array from outside the function, or a tracked one under no_grad, is written to")
        for frame in self.frames[1:]:
            frame.writes |= base.born < frame.start
        if base.shared_blindly:
            self.obstruct("an array is written to that shares its memory in a way that a trace cannot follow")
        old, _, new = arguments
        if not (key is Ellipsis and isinstance(new, Value) and (new.shape, new.dtype) == (old.shape, old.dtype)):
            new = self.add(assigned, arguments, {}, self.like(old, arguments)).result
        elif not is_grad_enabled() or entry.source is None:
            new = self.add(Copy(), (new,), {}, self.like(old, new if is_grad_enabled() else ())).result
        self.put_back(entry, new)

    def put_back(self, entry: _Entry, new: Value) -> None:
        """Give `entry` a new value, and with it the array that it is a view of."""
        if entry.source and entry.view:
            source, view = self.current(entry.source), entry.view.op
            op: Any = assigned
            if isinstance(view, Reshape):
                op = Reshape(source.shape)
            elif isinstance(view, Transpose):
                op = Transpose(np.argsort(view.axes).tolist())
            elif not isinstance(view, GetItem):
                self.obstruct(f"an array is written to through {view.name}")
                return
            args = (source, view.where.key, new) if op is assigned else (new,)
            entry.seen = self.add(op, args, {}, self.like(source, args)).result
            self.put_back(entry.source, entry.seen)
        entry.value = new

    def take_over(self, x: NdArray, source: NdArray) -> None:
        """`x` is a new name for `source`, which is dropped."""
        self.entries[id(x)] = dataclasses.replace(self.entry(source), array=x)

    def read(self, x: NdArray | None, how: str) -> None:
        if len(self.frames) == 1:
            self.obstruct(f"{how} takes numbers out of an array", self.values(x))
        elif x is None or (id(x) in self.entries and not self.is_made_here(self.entries[id(x)])):
            self.frames[-1].opaque = True

    def is_made_here(self, entry: _Entry) -> bool:
        """Whether this is a constant that the innermost library function made for itself."""
        return entry.origin == "held" and entry.born >= self.frames[-1].start

    def branch(self, condition: NdArray) -> None:
        if len(self.frames) > 1:
            self.read(condition, "a branch")
        else:
            self.add(branch, (self.values(condition), bool(condition._array), users_line()), {}, None).checks = True

    def draw(self, generator: Any) -> None:
        self.affect(generator, "random numbers are drawn outside a layer")

    def update(self, x: NdArray) -> None:
        """`x` is about to be changed behind the tracer's back."""
        entry = self.entries.get(id(x))
        if len(self.frames) > 1 and (entry is None or entry.base.born >= self.frames[-1].start):
            self.frames[-1].opaque = True
        elif entry is not None and entry.base.origin != "held":
            if entry.base.origin == "input":
                self.overwrites.append(Obstacle("an argument is changed in place", users_line(), entry.base.first))
            self.obstruct("an array is changed in place")
        else:
            self.affect(x, "an array is changed in place")

    def affect(self, target: Any, what: str) -> None:
        if len(self.frames) == 1:
            self.obstruct(what)
        else:
            self.frames[-1].opaque = True
            self.frames[-1].effects.append(target)

    def obstruct(self, what: str, value: Value | None = None) -> None:
        self.obstacles.append(Obstacle(what, users_line(), value))

    def leave(self, scope: Scope, result: Any) -> None:
        """A module has returned."""
        self.modules.append((scope, self.values(result)))
