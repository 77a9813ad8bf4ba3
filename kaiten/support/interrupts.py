"""Changes that Ctrl-C cannot leave half made.

KeyboardInterrupt can land between any two steps of Python code: in `__enter__` after its change, and in `__exit__` or a
`finally` before its first line. What is here holds through one such exception, wherever it lands.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps these calls in enums, at ten times the cost
import contextlib
import contextvars
import functools
import weakref
from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np

P = ParamSpec("P")


def finish(action: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
    """Call `action`, which must be safe to repeat, and if it is interrupted, call it again before passing that on."""
    try:
        action(*args, **kwargs)
    except BaseException:
        action(*args, **kwargs)
        raise


def uninterrupted(action: Callable[[], object]) -> None:
    """Call `action`, which cannot be repeated, and hold Ctrl-C back until it ends. A second Ctrl-C does not wait."""
    handler = _signal.getsignal(_signal.SIGINT)
    if not callable(handler):  # Ctrl-C is ignored, or ends the process
        action()
        return
    pressed: list[tuple[object, ...]] = []

    def hold(*press: object) -> None:
        pressed.append(press)
        if len(pressed) > 1:
            while pressed:
                handler(*pressed.pop())

    try:
        _on_interrupt(hold)
        action()
        _on_interrupt(handler)
    except BaseException:
        _on_interrupt(handler)
        raise
    if pressed:
        handler(*pressed[0])


def _on_interrupt(handler: object) -> None:
    try:
        _signal.signal(_signal.SIGINT, handler)
    except ValueError:  # not the main thread, and no other hears Ctrl-C
        return


class _Exit:
    """`Guarded.__exit__`. A `with` statement looks it up before it calls `__enter__`, and drops it however it ends.

    So each statement gets a callable of its own, and if that dies without having run to its end, the change is undone.
    """

    def __get__(self, block: Guarded | None, kind: type | None = None) -> Callable[..., None]:
        if block is None:  # as `contextlib.ExitStack` asks for it
            return lambda block, *_: block.leave()
        watch: list[object] = []
        try:
            held = [partial(_leave, block, watch)]  # not in a variable, which a traceback would keep alive
            watch.append(weakref.ref(held[0], block.undoing()))
            return held.pop()
        except BaseException:
            watch.clear()
            raise


def _leave(block: Guarded, watch: list[object], *_: object) -> None:
    block.leave()
    watch.clear()


class Guarded:
    """A context manager whose change is undone even if its `__enter__` or `__exit__` is interrupted."""

    __slots__ = ()

    def __enter__(self) -> Any:
        pass

    def leave(self) -> None:
        """The ordinary way out."""
        raise NotImplementedError

    def undoing(self) -> Callable[[object], object]:
        """Asked before `__enter__`: what undoes any part of the change. By default `leave` must be able to."""
        return lambda _: self.leave()

    if TYPE_CHECKING:

        def __exit__(self, *_: object) -> None: ...

    else:
        __exit__ = _Exit()


class Setting(Guarded):
    """Gives a context variable, which must have a default, a value for a `with` block."""

    __slots__ = ("token", "value", "variable")

    def __init__(self, variable: contextvars.ContextVar[Any], value: Any) -> None:
        self.variable, self.value = variable, value

    def __enter__(self) -> None:
        self.token = self.variable.set(self.value)

    def leave(self) -> None:
        self.variable.reset(self.token)

    def undoing(self) -> Callable[[object], object]:
        outer = self.variable.get()
        return lambda _: self.variable.set(outer)


class Finally(Guarded):
    """`with Finally(undo):` is `try: ... finally: undo()`, for an `undo` that is safe to call early or twice."""

    def __init__(self, undo: Callable[[], object]) -> None:
        self.undo = undo

    def leave(self) -> None:
        self.undo()


class _Suspended(Guarded, contextlib.ContextDecorator):
    def __init__(self, start: Callable[[], Generator[Any, None, None]]) -> None:
        self.start, self.generator = start, start()

    def __enter__(self) -> Any:
        return next(self.generator)

    def leave(self) -> None:
        self.generator.close()

    def _recreate_cm(self) -> _Suspended:
        return _Suspended(self.start)


def guarded(function: Callable[P, Generator[Any, None, None]]) -> Callable[P, _Suspended]:
    """`contextlib.contextmanager`, for a generator that yields inside `Guarded` blocks. It is not shown exceptions."""
    return functools.wraps(function)(lambda *args, **kwargs: _Suspended(partial(function, *args, **kwargs)))


_probe = contextvars.Context()
_probe.run(np.seterr, all="ignore")
(_numpy_errors,) = _probe  # the context variable in which NumPy keeps its error state
_QUIET = _probe[_numpy_errors]


def errstate(**handling: Any) -> Setting:
    """`np.errstate`, which if interrupted would leave NumPy's warnings off for good."""
    return Setting(_numpy_errors, _error_state(_numpy_errors.get(), **handling))


@functools.lru_cache(maxsize=64)
def _error_state(outer: object, **handling: Any) -> object:
    context = contextvars.copy_context()
    context.run(np.errstate(**handling).__enter__)
    return context[_numpy_errors]


def quietly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function(...)`, without NumPy's warnings about NaN and infinity. It is quicker than an `errstate` block."""
    context = contextvars.copy_context()
    context.run(_numpy_errors.set, _QUIET)
    return context.run(function, *args, **kwargs)
