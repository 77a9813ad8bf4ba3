"""`compile`: record a function once for each signature, and replay that."""

from __future__ import annotations

import functools
import traceback
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.access import is_scalar, unwrap
from ..core.array import NdArray, wrap
from ..core.gradients import tracked
from ..core.interpreter import EAGER, mode
from ..core.recording import is_grad_enabled
from ..core.tape import clock
from ..guards.user_function import Checked
from ..nn import Module
from ..program.steps import Diverged, Obstacle, Unexpected, is_array
from ..program.tracer import Tracer, record
from ..support import trees
from ..transforms.derivatives import differentiated, differentiated_with_aux
from ..transforms.jacobians import jacobian_of
from ..transforms.mapping import mapped
from .arguments import Arguments, overlap, settings_in, signature, uncopyable
from .replaying import Replay
from .updates import StepTracer
from .watch import Unwatchable, Watch

MOST_SIGNATURES = 16
MOST_VARIANTS = 4  # of one signature, such as a model in train mode and in eval mode
MOST_MISSES = 24  # in a row, after which only every so many new signatures are recorded


def compile(f: Callable[..., Any], *, frozen: bool = False) -> Any:
    """A callable with the values and gradients of the function or Module `f`, as one entry on the tape, and faster.

    The first call with each signature of shapes, dtypes and settings runs `f` and records it. Later ones replay that,
    mostly in one precompiled loop. Where a replay could be wrong, `f` runs as it is, with a warning.

    Before each replay it checks all that `f` can reach. `frozen=True` spares that: it is your promise that nothing will
    change but arguments, NdArrays and optimizer settings.

    >>> fast = kt.compile(lambda x: np.sum(np.tanh(x) ** 2))
    >>> print(kt.grad(fast)(0.0), kt.grad(fast)(1.0).round(4))
    0.0 0.6397
    """
    if not callable(f) or isinstance(f, type):
        raise TypeError(f"compile: needs a function or a Module, got {f!r}")
    if not isinstance(frozen, bool):
        raise TypeError(f"compile: frozen must be True or False, got {frozen!r}")
    if isinstance(f, functools.partial) and f.func in (
        differentiated,
        differentiated_with_aux,
    ):  # the loop has a backward part
        return functools.partial(f.func, f.args[0], compile(f.args[1], frozen=frozen), *f.args[2:], **f.keywords)
    if isinstance(f, Compiled):
        return f if f._frozen is frozen else type(f)(f.__wrapped__, frozen)
    if isinstance(f, functools.partial) and f.func in (mapped, jacobian_of):
        return CompiledTransform(f, frozen)
    return CompiledModule(f, frozen) if isinstance(f, Module) else CompiledFunction(f, frozen)


class _Recording(NamedTuple):
    watch: Watch | None
    replay: Replay | None  # None where the function has to run as it is


class Compiled:
    def __init__(self, f: Callable[..., Any], frozen: bool = False) -> None:
        self.__wrapped__, self._frozen = f, frozen
        # A recording enters whole, in one assignment, so neither Ctrl-C nor another thread can meet half of one.
        self._recordings: dict[Any, list[_Recording]] = {}
        self._unsettled: Any = None  # the variants of the signature whose last recording changed something
        self._misses, self._has_warned = 0, False

    def __reduce__(self) -> Any:
        return type(self), (self.__wrapped__, self._frozen)  # a copy records afresh, on its own parameters

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.get() is not EAGER:
            return self.__wrapped__(*args, **kwargs)
        arrays: list[NdArray] = []
        key = signature(args, arrays), signature(kwargs, arrays) if kwargs else None, is_grad_enabled()
        for watch, replay in (variants := self._recordings.get(key, [])):
            if watch is None or replay is None:
                return self.__wrapped__(*args, **kwargs)
            if watch.holds() and replay.is_current():
                self._misses = 0
                if len(self._recordings) > 1:
                    self._recordings[key] = self._recordings.pop(key, variants)  # the last to be dropped
                try:
                    return replay(arrays)
                except Unexpected:  # the function itself may know what to do about that
                    pass
                except Diverged as reason:
                    self._give_up(variants, reason)
                return self.__wrapped__(*args, **kwargs)
        self._misses += 1
        if self._misses > MOST_MISSES and self._misses % MOST_MISSES:
            if not self._has_warned:
                what = next((watch.change() for watch, _ in variants if watch), None) or "a shape or an argument"
                self._warn(f"{what} changes at every call; pass numbers as arrays, or keep them in an NdArray")
            return self.__wrapped__(*args, **kwargs)
        self._recordings = dict([*{**self._recordings, key: variants}.items()][-MOST_SIGNATURES:])
        return self._record(variants, arrays, args, kwargs)

    def _off_the_tape(self, number: int, args: tuple[Any, ...]) -> Any:
        """A shortcut for `value_and_grad` with respect to the untracked array `args[number]`, or None."""
        if mode.get() is not EAGER or not 0 <= number < len(args):
            return None
        x = args[number]
        x = unwrap(x) if isinstance(x, NdArray) and not (x.requires_grad or is_scalar(x)) else x
        if type(x) is not np.ndarray or x.dtype.kind != "f":
            return None
        arrays: list[NdArray] = []
        key = signature((*args[:number], tracked(wrap(x)), *args[number + 1 :]), arrays), None, True
        for watch, replay in self._recordings.get(key, ()):
            if watch and replay and replay.parts and watch.holds() and replay.is_current():
                variable = replay.only_variable
                return variable and replay.parts[0].value_and_gradient(dict(zip(replay.inputs, arrays)), variable)
        return None

    def _record(self, variants: list[_Recording], arrays: list[NdArray], args: Any, kwargs: Any) -> Any:
        f, start = self.__wrapped__, clock()
        if odd := uncopyable((args, kwargs)):
            self._give_up(variants, f"it is given a {odd.__name__}; pass a plain dict, list, tuple or array")
            return f(*args, **kwargs)
        is_second_try = self._unsettled is variants
        watch = Watch(f, settings_in((args, kwargs)), self._frozen, exact=is_second_try or bool(variants))
        copies = Arguments((args, kwargs), arrays)
        active = StepTracer(watch.change, copies)

        def has_effects() -> bool:
            effects = any(frame.effects for frame in active.frames) or any(map(_is_effect, active.obstacles))
            return effects or any(update.commits for update in active.updates)

        try:
            program, result = watch.run(lambda: record(f, copies.given[0], copies.given[1], active), has_effects)
        except Unwatchable:
            program = None
        except (AttributeError, TypeError) as error:  # it may need plain arrays, where a trace gives it NdArrays
            if _is_kaitens_fault(error):
                raise
            if has_effects() or watch.doubt or not watch.can_undo():
                error.add_note(
                    "compile: if it needs plain arrays, do not compile it; its side effects bar a second try"
                )
                raise
            watch.undo()
            result = f(*args, **kwargs)
            self._give_up(variants, f"it fails when its plain arrays are NdArrays ({error})")
            return result
        if program is None:
            self._give_up(variants, watch.doubt)
            return f(*args, **kwargs)
        copies.give_gradients()
        replay = Replay(program)
        if program._overwrites and overlap(arrays):  # on separate copies, the write was not seen through the others
            if has_effects() or watch.doubt or not watch.can_undo():
                raise ValueError(f"compile: two arguments share memory, and {program._overwrites[0]}; pass a copy")
            watch.undo()
            self._give_up(variants, program._overwrites[0])
            return f(*args, **kwargs)
        for x, copy, value in zip(arrays, copies.arrays, program.inputs):
            if any(obstacle.value is value for obstacle in program._overwrites):
                x[...] = copy
        opaque = [y for y in trees.leaves(result) if not (is_array(y) or isinstance(y, int | float | complex))]
        change = watch.change() or active.changed
        reasons = [*program.obstacles, *program._overwrites, copies.pass_changes_on(), watch.doubt]
        reasons += [active.objection(watch.reads_settings())]
        if watch.drawn(replay.effects):
            reasons += ["it draws from a random generator itself; pass the numbers in, or use kaiten's random layers"]
        called = (x for step in replay.steps for x in (step.op, *step.args, *step.kwargs.values()))
        if op := watch.holder_of_arrays(x.function if isinstance(x, Checked) else x for x in called):
            reasons += [f"{op} holds an array of this call; make that an input"]
        if change and is_second_try:  # once may be a first call's set-up
            reasons += [f"it changes a variable or stores an array at every call ({change}); do that outside it"]
        reasons += [f"it returns a {type(y).__name__}, and not arrays in lists, tuples or dicts" for y in opaque]
        self._unsettled = variants if change else None
        if reason := next(filter(None, reasons), None):
            self._give_up(variants, reason)
        if reason or change:
            return result
        variants[:] = [_Recording(watch.finish(replay.arrays), replay), *variants[: MOST_VARIANTS - 1]]
        return replay.enclosed(result, arrays, start)

    def _give_up(self, variants: list[_Recording], reason: object) -> None:
        variants[:] = [_Recording(None, None)]
        self._warn(reason, stacklevel=5)

    def _warn(self, reason: object, stacklevel: int = 3) -> None:
        if not self._has_warned:
            self._has_warned = True
            name = getattr(self.__wrapped__, "__name__", type(self.__wrapped__).__name__)
            warnings.warn(f"compile: {name} runs eagerly, because {reason}", stacklevel=stacklevel)


def _is_effect(obstacle: Obstacle) -> bool:
    """Reading numbers, catching an error or setting `requires_grad` can be done twice. Other obstacles may not."""
    return not obstacle.what.endswith(("out of an array", "is caught", "is set"))


def _is_kaitens_fault(error: Exception) -> bool:
    """Whether the tracer itself has failed, or kaiten's code has missed an attribute of something that is no array."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    last = [frame for frame in frames if frame.f_globals.get("__name__", "").startswith("kaiten.")][-1]
    if last.f_globals["__name__"] == Tracer.__module__ and last.f_code is not record.__code__:
        return True
    missed = isinstance(error, AttributeError) and error.name and not isinstance(error.obj, NdArray)
    return bool(missed) and last is frames[-1]


class CompiledFunction(Compiled):
    def __init__(self, f: Callable[..., Any], frozen: bool = False) -> None:
        super().__init__(f, frozen)
        functools.update_wrapper(self, f, updated=())

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


class CompiledTransform(CompiledFunction):
    """Like the transform's, its results are plain unless they are on the tape."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = super().__call__(*args, **kwargs)
        if mode.get().follows_values:
            return result
        return trees.map_leaves(lambda y: y.data[()] if isinstance(y, NdArray) and not y.requires_grad else y, result)


class CompiledModule(Compiled, Module):
    """It has the parameters, the state and the attributes of the Module that it was made from."""

    __wrapped__: Module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self(*args, **kwargs)

    def _members(self) -> Iterator[tuple[str, Any]]:
        return self.__wrapped__._members()

    def _walk(self, path: str = "", above: tuple[Module, ...] = ()) -> Iterator[tuple[str, Module]]:
        return self.__wrapped__._walk(path, above)

    @property
    def training(self) -> bool:  # type: ignore[override]
        return self.__wrapped__.training

    def train(self, mode: bool = True) -> Self:
        self.__wrapped__.train(mode)
        return self

    def named_parameters(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__.named_parameters(*args, **kwargs)

    def named_buffers(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__.named_buffers(*args, **kwargs)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__.state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__.load_state_dict(*args, **kwargs)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.__wrapped__.zero_grad(set_to_none)

    def __getitem__(self, key: Any) -> Any:
        return self.__wrapped__[key]  # type: ignore[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            vars(self)[name] = value
        else:
            setattr(self.__wrapped__, name, value)
