"""Where the core tells a tracer what is happening. `kaiten.program` has the tracer; without one, nothing here acts."""

from __future__ import annotations

import functools
import linecache
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

from ..interrupts import Setting

F = TypeVar("F", bound=Callable[..., Any])

tracer: ContextVar[Any] = ContextVar("tracer", default=None)


def listening(active: Any) -> Setting:
    """Run a block under this tracer, or with None under no tracer."""
    return Setting(tracer, active)


def traceable(function: F) -> F:
    """Make a library function one step of a trace.

    An exporter can then see its arguments, and a replay can call it again. It must be, if it reads its inputs' numbers,
    draws random ones, or updates an array.
    """

    @functools.wraps(function)
    def step(*args: Any, **kwargs: Any) -> Any:
        if (active := tracer.get()) is None:
            return function(*args, **kwargs)
        return active.call(step, args, kwargs, lambda: function(*args, **kwargs))

    return cast(F, step)


def note_reading(x: Any, how: str) -> None:
    """The numbers of the NdArray `x` are about to be used in a way that no trace can follow."""
    if (active := tracer.get()) is not None:
        active.read(x, how)


def note_obstacle(what: str) -> None:
    """Something is about to happen that a replay would not repeat."""
    if (active := tracer.get()) is not None:
        active.obstruct(what)


class Line(NamedTuple):
    path: str
    number: int

    def __str__(self) -> str:
        place = _cell_name(self.path) or self.path
        return f"{place}, line {self.number}: {linecache.getline(self.path, self.number).strip()}"


def _cell_name(path: str) -> str | None:
    """A notebook runs each cell from a temporary file, whose name would mean nothing to the user."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    number = getattr(getattr(shell, "compile", None), "_filename_map", {}).get(path)
    return None if number is None else f"cell [{number}]"


def users_line() -> Line:
    """The innermost line that is running outside kaiten and NumPy."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("kaiten", "numpy", "contextlib"):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)
