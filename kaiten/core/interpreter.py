"""The one door through which a feature reaches the tape.

Every op is handed to the interpreter in `mode`. Interpreters lie on top of each other, and each passes its work down,
changed or not, until it reaches the `Recorder` at the bottom. Debugging, tracing, forward mode and batching are all so.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..support.interrupts import Setting

if TYPE_CHECKING:
    from .array import NdArray
    from .function import Op
    from .tape import RunRule, Seeds

__all__ = ["BRANCH", "EAGER", "Interpreter", "composite", "install", "mode", "running", "under"]

F = TypeVar("F", bound=Callable[..., Any])

HOOKS = "apply", "call", "rules", "sums", "read", "effect"
BRANCH = "a branch"  # how `bool(x)` reads `x`


class Interpreter:
    """A subclass overrides the hooks that it needs. The others go straight to the interpreter `below`."""

    # True if it, or one below it, keeps something for each value. Every value must then come from an op, so writes and
    # backward rules give up their shortcuts on plain arrays.
    follows_values = False

    def __init__(self, below: Interpreter | None = None) -> None:
        self.rest_on(below or mode.get())

    def rest_on(self, below: Interpreter) -> None:
        self.below = below
        self.follows_values |= below.follows_values
        for hook in HOOKS:
            if getattr(type(self), hook) is getattr(Interpreter, hook):
                setattr(self, hook, getattr(below, hook))

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        """The result of `op` for `inputs`, which are NdArrays and Python numbers."""
        raise NotImplementedError

    def call(self, function: Any, run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of something that is made of ops: a NumPy function, a `composite` or a Module."""
        return run(*args, **kwargs)

    def rules(self, run_rule: RunRule, used: Seeds) -> RunRule:
        """How a backward pass that is about to start runs each rule. Its results matter where `used` is not zero."""
        return run_rule

    def sums(self) -> dict[int, Any]:
        """Where a backward pass that is starting adds up the gradient of each call. It pops each when complete."""
        return {}

    def read(self, x: NdArray, how: str) -> None:
        """The numbers of `x` are about to be used in a way that no op shows."""

    def effect(self, what: str, target: Any = None) -> None:
        """Something is about to change that is no op's result: the array or the generator `target`, or other state."""

    def stack(self) -> Iterator[Interpreter]:
        """This interpreter and those below it, as far as `EAGER`."""
        each = self
        while each is not EAGER and hasattr(each, "below"):
            yield each
            each = each.below

    def pass_down(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)`, unseen by this interpreter and those above it."""
        return under(self.below, function, *args)


EAGER = object.__new__(Interpreter)  # what runs unless a block says otherwise; it only leads to those installed
mode: ContextVar[Interpreter] = ContextVar("mode", default=EAGER)


def install(kind: type[Interpreter]) -> type[Interpreter]:
    """Put an interpreter on top of those that always run."""
    EAGER.rest_on(kind(EAGER.below))
    return kind


def running(interpreter: Interpreter) -> Setting:
    """Hand the ops of a `with` block to `interpreter`."""
    return Setting(mode, interpreter)


def under(interpreter: Interpreter, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function(...)`, with its ops handed to `interpreter`."""

    def run() -> Any:
        mode.set(interpreter)
        return function(*args, **kwargs)

    return copy_context().run(run)


def composite(function: F) -> F:
    """Show interpreters each call of `function` as a whole, with its arguments, besides the ops that it applies.

    A function must be so if it reads its inputs' numbers, draws random ones, or updates an array.
    """

    @functools.wraps(function)
    def whole(*args: Any, **kwargs: Any) -> Any:
        return mode.get().call(whole, function, args, kwargs)

    return cast(F, whole)
