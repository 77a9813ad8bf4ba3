"""The switch that turns recording off and on."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar, cast, overload

import numpy as np

from ..support.interrupts import Guarded, Setting, errstate
from .interpreter import mode

__all__ = ["enable_grad", "for_rules", "is_grad_enabled", "no_grad", "recording", "set_grad_enabled"]

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

# Each thread and each asyncio task sees its own values.
paused: ContextVar[int] = ContextVar("paused", default=0)
_outside: ContextVar[tuple[int, ...]] = ContextVar("outside", default=())  # what that was before each open block


def is_grad_enabled() -> bool:
    """Whether operations are being recorded on the tape."""
    return not paused.get()


def recording(on: bool = True) -> Setting:
    """Turn recording on or off for a block, whatever it was before."""
    return Setting(paused, 0 if on else 1)


def for_rules(action: Callable[[], T], record: bool) -> T:
    """Run a backward pass. Its rules divide by zero on purpose (the slope of sqrt at 0 is infinite), so none warns."""

    def run() -> T:  # in a context that is thrown away, so that nothing has to be put back
        paused.set(0 if record else 1)
        errstate(all="ignore").__enter__()
        return action()

    return copy_context().run(run)


class _Switch(Guarded):
    """It keeps nothing of a block, so one object can serve many, in any thread."""

    def __init__(self, on: bool) -> None:
        self.on = on

    def __enter__(self) -> None:
        _outside.set((*_outside.get(), paused.get()))
        _turn(self.on)

    def leave(self) -> None:
        *others, before = _outside.get() or (0,)
        _outside.set(tuple(others))
        paused.set(before)

    def undoing(self) -> Callable[[object], object]:
        before, outside = paused.get(), _outside.get()
        return lambda _: (paused.set(before), _outside.set(outside))

    def __call__(self, function: F) -> F:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def await_(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # Only the generator's own code is switched, and not the loop that draws from it.
            with contextlib.closing(function(*args, **kwargs)) as generator:
                resume, message = generator.send, None
                while True:
                    try:
                        with self:
                            item = resume(message)
                    except StopIteration as stop:
                        return stop.value
                    try:
                        resume, message = generator.send, (yield item)
                    except Exception as error:
                        resume, message = generator.throw, error

        if inspect.isasyncgenfunction(function):
            name = "enable_grad" if self.on else "no_grad"
            raise TypeError(f"{name} cannot decorate an async generator; use `with kt.{name}():` between its yields")
        wrapper: Callable[..., Any] = call
        if inspect.isgeneratorfunction(function):
            wrapper = generate
        elif inspect.iscoroutinefunction(function):
            wrapper = await_
        return cast(F, functools.wraps(function)(wrapper))


class _Switched(_Switch):
    """A switch that has been turned already. A block or a decorator first takes that back."""

    def __init__(self, on: bool) -> None:
        self.on, self.before = on, [paused.get()]
        _turn(on)

    def take_back(self) -> None:
        if self.before:
            paused.set(self.before.pop())

    def __enter__(self) -> None:
        self.take_back()
        super().__enter__()

    def undoing(self) -> Callable[[object], object]:
        self.take_back()
        return super().undoing()

    def __call__(self, function: F) -> F:
        self.take_back()
        return _Switch(self.on)(function)


def _turn(on: bool) -> None:
    if on and paused.get():
        mode.get().effect("recording is turned back on")
    paused.set(not on)


@overload
def no_grad() -> _Switch: ...
@overload
def no_grad(function: F) -> F: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing inside a `with` block or a decorated function. Other threads and tasks go on recording.

    >>> x = kt.array([1.0], requires_grad=True)
    >>> with kt.no_grad():
    ...     (x * 2).requires_grad
    False
    """
    return _Switch(False) if function is None else _Switch(False)(function)


@overload
def enable_grad() -> _Switch: ...
@overload
def enable_grad(function: F) -> F: ...
def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record inside a `with` block or a decorated function, even under `no_grad`."""
    return _Switch(True) if function is None else _Switch(True)(function)


def set_grad_enabled(mode: bool) -> _Switch:
    """Turn recording on or off: from now on or, as a `with` block or a decorator, only inside that.

    >>> with kt.set_grad_enabled(False):
    ...     kt.is_grad_enabled()
    False
    """
    if mode is not True and mode is not False and not isinstance(mode, np.bool_):
        raise TypeError(f"set_grad_enabled: needs True or False, got {mode!r}")
    return _Switched(bool(mode))
