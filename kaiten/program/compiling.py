"""`compile`: record a function once for each signature, and replay that."""

from __future__ import annotations

import functools
import types
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from .. import transforms, trees
from ..core.array import NdArray, wrap
from ..core.call import clock
from ..core.debugging import debugging
from ..core.gradients import tracked
from ..core.mode import paused, recomputing
from ..core.tracing import tracer
from ..nn import Module
from .arguments import Arguments, containers, overlap, signature
from .replaying import Replay
from .steps import Diverged, is_array
from .surroundings import Surroundings
from .tracer import Tracer, record

_PLAIN_DICTS = dict, OrderedDict
MOST_SIGNATURES = 16
MOST_VARIANTS = 4  # of one signature, such as a model in train mode and in eval mode
MOST_MISSES = 24  # in a row, after which only every so many new signatures are recorded


def compile(f: Callable[..., Any]) -> Any:
    """A callable with the values and gradients of the function or Module `f`, as one entry on the tape, and faster.

    The first call with each signature of shapes, dtypes and settings runs `f` and records it. Later ones replay that,
    mostly in one precompiled loop. Where a replay could be wrong, `f` runs as it is, with a warning.

    >>> fast = kt.compile(lambda x: np.sum(np.tanh(x) ** 2))
    >>> print(kt.grad(fast)(0.0), kt.grad(fast)(1.0).round(4))
    0.0 0.6397
    """
    if not callable(f) or isinstance(f, type):
        raise TypeError(f"compile: needs a function or a Module, got {f!r}")
    if isinstance(f, functools.partial) and f.func is transforms.differentiated:  # a backward pass cannot be recorded
        return functools.partial(f.func, f.args[0], compile(f.args[1]), *f.args[2:], **f.keywords)
    return f if isinstance(f, Compiled) else CompiledModule(f) if isinstance(f, Module) else CompiledFunction(f)


class _Recording(NamedTuple):
    surroundings: Surroundings | None
    replay: Replay | None  # None where the function has to run as it is


class Compiled:
    def __init__(self, f: Callable[..., Any]) -> None:
        self.__wrapped__ = f
        self._recordings: OrderedDict[Any, list[_Recording]] = OrderedDict()
        self._misses, self._unsettled, self._has_warned = 0, 0, False

    def __reduce__(self) -> Any:
        return type(self), (self.__wrapped__,)  # a copy records afresh, on its own parameters

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if tracer.get() is not None or debugging.get() or recomputing.get():
            return self.__wrapped__(*args, **kwargs)
        arrays: list[NdArray] = []
        key = signature(args, arrays), signature(kwargs, arrays) if kwargs else None, not paused.get()
        for surroundings, replay in (variants := self._recordings.get(key, [])):
            if surroundings is None or replay is None:
                return self.__wrapped__(*args, **kwargs)
            if surroundings.are_unchanged() and replay.is_current():
                self._misses = 0
                if len(self._recordings) > 1:
                    self._recordings[key] = self._recordings.pop(key, variants)  # the last to be dropped
                try:
                    return replay(arrays)
                except Diverged as reason:
                    self._give_up(variants, reason)
                return self.__wrapped__(*args, **kwargs)
        self._misses += 1
        if self._misses > MOST_MISSES and self._misses % MOST_MISSES:
            self._warn(
                "a shape, a Python number or a variable that it reads changes at every call; pass numbers as arrays"
            )
            return self.__wrapped__(*args, **kwargs)
        self._recordings[key] = variants
        while len(self._recordings) > MOST_SIGNATURES:
            self._recordings.popitem(last=False)
        return self._record(variants, arrays, args, kwargs)

    def _off_the_tape(self, number: int, args: tuple[Any, ...]) -> Any:
        """A shortcut for `value_and_grad` with respect to the untracked array `args[number]`, or None."""
        if tracer.get() is not None or debugging.get() or recomputing.get() or not 0 <= number < len(args):
            return None
        x = args[number]
        x = x._array if isinstance(x, NdArray) and not (x.requires_grad or x._scalar) else x
        if type(x) is not np.ndarray or x.dtype.kind != "f":
            return None
        arrays: list[NdArray] = []
        key = signature((*args[:number], tracked(wrap(x)), *args[number + 1 :]), arrays), None, True
        for surroundings, replay in self._recordings.get(key, ()):
            if surroundings and replay and replay.parts and surroundings.are_unchanged() and replay.is_current():
                variable = replay.only_variable
                return variable and replay.parts[0].value_and_gradient(dict(zip(replay.inputs, arrays)), variable)
        return None

    def _record(self, variants: list[_Recording], arrays: list[NdArray], args: Any, kwargs: Any) -> Any:
        f, start, active = self.__wrapped__, clock(), Tracer()
        settings = [leaf for leaf in trees.leaves((args, kwargs)) if not is_array(leaf)]
        if odd := [x for x in containers((args, kwargs)) if isinstance(x, dict) and type(x) not in _PLAIN_DICTS]:
            self._give_up(variants, f"it is given a {type(odd[0]).__name__}, and not a plain dict")
            return f(*args, **kwargs)
        before, copies = Surroundings(f, *settings), Arguments((args, kwargs), arrays)
        try:
            program, result = record(f, copies.given[0], copies.given[1], active)
        except (AttributeError, TypeError) as error:  # it may need plain arrays, where a trace gives it NdArrays
            if any(frame.effects for frame in active.frames):
                raise
            result = f(*args, **kwargs)
            self._give_up(variants, f"it fails when its plain arrays are NdArrays ({error})")
            return result
        replay = Replay(program)
        if program._overwrites and overlap(arrays):  # on separate copies, the write was not seen through the others
            if replay.effects:
                raise ValueError(f"compile: two arguments share memory, and {program._overwrites[0]}; pass a copy")
            self._give_up(variants, program._overwrites[0])
            return f(*args, **kwargs)
        for x, copy, value in zip(arrays, copies.arrays, program.inputs):
            if any(obstacle.value is value for obstacle in program._overwrites):
                x[...] = copy
        opaque = [y for y in trees.leaves(result) if not (is_array(y) or isinstance(y, int | float | complex))]
        reasons = [*program.obstacles, *program._overwrites, before.side_effect(replay.effects)]
        self._unsettled = 0 if before.are_unchanged() else self._unsettled + 1  # once may be a first call's set-up
        reasons += [copies.pass_changes_on(), "it changes a variable or an attribute" * (self._unsettled > 1)]
        reasons += [f"it returns a {type(y).__name__}, and not arrays in lists, tuples or dicts" for y in opaque]
        if reason := next(filter(None, reasons), None):
            self._give_up(variants, reason)
            return result
        if not self._unsettled:
            variants[:] = [_Recording(before, replay), *variants[: MOST_VARIANTS - 1]]
        return replay.enclosed(result, arrays, start)

    def _give_up(self, variants: list[_Recording], reason: object) -> None:
        variants[:] = [_Recording(None, None)]
        self._warn(reason, stacklevel=5)

    def _warn(self, reason: object, stacklevel: int = 3) -> None:
        if not self._has_warned:
            self._has_warned = True
            name = getattr(self.__wrapped__, "__name__", type(self.__wrapped__).__name__)
            warnings.warn(f"compile: {name} runs eagerly, because {reason}", stacklevel=stacklevel)


class CompiledFunction(Compiled):
    def __init__(self, f: Callable[..., Any]) -> None:
        super().__init__(f)
        functools.update_wrapper(self, f, updated=())

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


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
