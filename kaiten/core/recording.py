"""The switch that turns recording off and on."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar, cast, overload

from ..support.interrupts import Guarded, Setting, errstate

__all__ = ["for_rules", "is_grad_enabled", "no_grad", "recording"]

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

# How many `no_grad` blocks we are inside. Each thread and each asyncio task sees its own value.
paused: ContextVar[int] = ContextVar("paused", default=0)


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


class _NoGrad(Guarded):
    def __enter__(self) -> None:
        paused.set(paused.get() + 1)

    def leave(self) -> None:
        paused.set(max(paused.get() - 1, 0))

    def undoing(self) -> Callable[[object], object]:
        return Setting(paused, None).undoing()

    def __call__(self, function: F) -> F:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def await_(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # Only the generator's own code is paused, and not the loop that draws from it.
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
            raise TypeError("no_grad cannot decorate an async generator; use `with kt.no_grad():` between its yields")
        wrapper: Callable[..., Any] = call
        if inspect.isgeneratorfunction(function):
            wrapper = generate
        elif inspect.iscoroutinefunction(function):
            wrapper = await_
        return cast(F, functools.wraps(function)(wrapper))


@overload
def no_grad() -> _NoGrad: ...
@overload
def no_grad(function: F) -> F: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing inside a `with` block or a decorated function. Other threads and tasks go on recording.

    >>> x = kt.array([1.0], requires_grad=True)
    >>> with kt.no_grad():
    ...     (x * 2).requires_grad
    False
    """
    return _NoGrad() if function is None else _NoGrad()(function)
