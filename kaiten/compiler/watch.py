"""`Watch`: proof that nothing which a recording depends on has changed."""

from __future__ import annotations

import contextvars
import operator
import pickle
import random
import sys
from collections.abc import Callable, Iterable
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from ..core.array import NdArray
from ..nn import Module
from ..optimizers import Optimizer
from . import trust
from .reach import Reach

WAY_OUT = "pass what it needs as arguments, or promise with frozen=True that nothing else changes"


class Unwatchable(BaseException):
    """Ends a recording just before it touches what cannot be watched. `except Exception` lets it through."""


class Watch:
    """It is made just before a recording, which it must `run`.

    At first it supposes that all the code in reach will run, which costs the recording nothing. If that leaves a doubt,
    or if it is told to be `exact`, it listens for the functions that do run, and takes in each as it starts.
    """

    def __init__(self, f: Callable[..., Any], settings: list[Any], frozen: bool, exact: bool) -> None:
        self.roots = [(f, _name(f)), *((x, "argument") for x in settings)]
        self.frozen = frozen
        self.reach = reach = Reach(lenient=frozen)
        if frozen or not exact:
            reach.walk(self.roots)
        if not frozen and (exact or reach.doubt):
            self.reach = reach = Reach(ran=set())
            reach.walk(self.roots)
        self.states: list[tuple[Any, bytes]] = []
        self.note_generators()
        watched = _what_may_change(reach, self.roots[1:]) if frozen else reach
        self.snapshot, self.alive = watched.snapshot, watched.seen  # what is known by its address must keep it
        for read in trust.SETTINGS:
            self.snapshot.objects.add(operator.call, read, f"the setting {read.__name__}")
        self.holds = self.snapshot.holds

    @property
    def doubt(self) -> str | None:
        return f"{self.reach.doubt}; {WAY_OUT}" if self.reach.doubt and not self.frozen else None

    def note_generators(self) -> None:
        self.states += [(x, pickle.dumps(_state(x))) for x in self.reach.generators[len(self.states) :]]

    def run(self, record: Callable[[], Any], has_effects: Callable[[], bool]) -> Any:
        reach, ran, outer, context = self.reach, self.reach.ran, sys.gettrace(), contextvars.copy_context()
        if self.doubt:
            raise Unwatchable
        if ran is None:
            return record()

        is_abandoned = False

        def listen(frame: FrameType, event: Any, arg: Any) -> Any:
            nonlocal is_abandoned
            ran.add(key := id(frame.f_code))
            is_new = key in reach.idle or frame.f_code.co_name == "<module>"
            if is_new and not reach.doubt and not _imports(frame):
                context.run(self.take_in, frame)  # out of the tracer's hearing
                if is_abandoned := bool(reach.doubt) and not has_effects() and self.can_undo():
                    raise Unwatchable
            if outer is None:
                return None
            local = outer(frame, event, arg)  # a debugger, or a tool for coverage, which may put itself back
            sys.settrace(listen)
            return local

        try:
            sys.settrace(listen)
            result = record()
            if sys.gettrace() is not listen:
                reach.refuse("the trace function that follows its code was replaced")
            return result
        finally:
            sys.settrace(outer)
            if is_abandoned and not isinstance(sys.exception(), KeyboardInterrupt):  # a bare `except` may have met it
                self.undo()
                raise Unwatchable

    def take_in(self, frame: FrameType) -> None:
        for f, place in self.reach.idle.pop(id(frame.f_code), ()):
            self.reach.enter(f, place)
        caller = frame.f_back
        if frame.f_code.co_name == "<module>" and caller and not caller.f_code.co_filename.startswith("<frozen"):
            variables = frame.f_globals if frame.f_globals is caller.f_globals else {}  # else `eval` was given a dict
            self.reach.read_code(frame.f_code, variables, frame.f_builtins, caller.f_code.co_name)
        self.reach.walk()
        self.note_generators()

    def change(self) -> str | None:
        """The name of something that is no longer as it was."""
        return next((change.place for change in self.snapshot.changes()), None)

    def drawn(self, repeated: Iterable[Any] = ()) -> bool:
        """Whether the function has drawn numbers itself, and not through the layers that a replay draws for."""
        layers = () if self.reach.is_named(vars(np.random.Generator).keys() - dir(object)) else set(map(id, repeated))
        return any(id(x) not in layers and pickle.dumps(_state(x)) != state for x, state in self.states)

    def reads_settings(self) -> bool:
        """Whether the function can get at an optimizer's settings."""
        return any(map(_is_group, self.reach.seen.values()))

    def holder_of_arrays(self, callables: Iterable[Any]) -> str | None:
        """A replay calls these again. This names them if one that the function made holds an array of that call."""
        known, reach = self.reach.seen, Reach(lenient=True)
        new = [f for f in callables if callable(f) and id(f) not in known]
        new = [f for f in new if not trust.is_library(f if isinstance(f, FunctionType | type) else type(f))]
        reach.seen, reach.kinds, reach.pries = known.copy(), self.reach.kinds.copy(), True
        reach.walk([(f, "") for f in new])
        holds = any(isinstance(reach.seen[key], NdArray) for key in reach.seen.keys() - known.keys())
        return " or ".join(sorted(set(map(_name, new)))) if holds else None

    def can_undo(self) -> bool:
        return all(change.undo for change in self.reach.snapshot.changes())

    def undo(self) -> None:
        """Take back the function's changes to variables, containers and generators."""
        for undo in [change.undo for change in self.reach.snapshot.changes() if change.undo][::-1]:
            undo()
        for x, state in self.states:
            _set_state(x, pickle.loads(state))

    def finish(self, held: Iterable[Any]) -> Watch:
        """Let go of all that only the recording needed, and of the forms of the NdArrays that the replay checks."""
        checked = set(map(id, held))
        self.snapshot.values.drop(lambda x: id(x) in checked)
        del self.reach, self.states
        return self


def _imports(frame: FrameType | None) -> bool:
    """Whether the function is in the middle of an import, which must be neither cut short nor undone."""
    while frame is not None and frame.f_code is not Watch.run.__code__:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            return True
        frame = frame.f_back
    return False


def _what_may_change(whole: Reach, settings: list[tuple[Any, str]]) -> Reach:
    """What `frozen=True` does not promise: arguments, NdArrays and optimizers' settings. The mode comes cheaply too."""
    reach = Reach(lenient=True, follows_code=False)
    reach.names, reach.pries = whole.names, whole.pries
    for x in whole.seen.values():
        if isinstance(x, NdArray):
            reach.waiting.append((x, "an NdArray"))
        elif _is_group(x):
            reach.waiting.append((x, "an optimizer's settings"))
        elif isinstance(x, Optimizer) and whole.is_named({"param_groups"}):
            reach.follow(operator.attrgetter("param_groups"), x, "an optimizer's settings")
        elif isinstance(x, Module):
            reach.snapshot.objects.add(operator.attrgetter("training"), x, "a module's mode")
    reach.walk(settings)
    return reach


def _is_group(x: Any) -> bool:
    """Whether this is one of an optimizer's `param_groups`, which the code may hold without the optimizer."""
    return type(x) is dict and "params" in x and "lr" in x


def _name(f: Any) -> str:
    return getattr(f, "__name__", type(f).__name__)


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.bit_generator.state if hasattr(generator, "bit_generator") else generator.get_state(False)


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)
