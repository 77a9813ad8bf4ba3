"""`kt.debug`: find the operation that first made a NaN or an infinity."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from .array import plain
from .call import Call
from .pending import Patch
from .tracing import users_line

debugging: ContextVar[bool] = ContextVar("debugging", default=False)


@contextlib.contextmanager
def switched(on: bool) -> Iterator[None]:
    token = debugging.set(on)
    try:
        yield
    finally:
        debugging.reset(token)


@contextlib.contextmanager
def debug() -> Iterator[None]:
    """Inside this block, raise FloatingPointError at the operation that makes a NaN or an infinity, forward or
    backward.

    The message names the operation, the element, and the line of your code. Arrays saved inside the block are also
    checked for changes in every element before backward uses them.

    >>> with kt.debug():
    ...     np.log(kt.array([2.0, -1.0]))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    FloatingPointError: log made nan in the forward pass, at element (1,) of its result...
    """
    with switched(True), np.errstate(all="ignore"):
        yield


def _first_made(result: Any, sources: Sequence[Any], elementwise: bool) -> tuple[Any, tuple[int, ...]] | None:
    """The first NaN in `result` that no NaN in `sources` explains, or else the first such infinity, with its index."""
    kinds: list[tuple[Any, Any]] = [(np.isnan, np.isnan), (np.isinf, lambda a: ~np.isfinite(a))]
    for is_bad, explains in kinds:
        bad = is_bad(result)
        if bad.any():
            for source in sources:
                bad = bad & ~(explains(source) if elementwise else np.any(explains(source)))
            if bad.any():
                index = tuple(map(int, np.argwhere(bad)[0]))
                return result[index], index
    return None


def check_forward(call: Call, inputs: Sequence[Any], y: Any) -> None:
    call.origin = users_line()
    if found := _first_made(y, inputs, call.function._elementwise):
        value, index = found
        raise FloatingPointError(
            f"{call.function.name} made {value} in the forward pass, at element {index} of its result\n  {call.origin}"
        )


def check_backward(call: Call, arrived: Any, grads: Sequence[Any]) -> None:
    for position, given in enumerate(grads):
        grad = plain(given.values if type(given) is Patch else given)
        elementwise = call.function._elementwise and np.shape(grad) == arrived.shape
        if grad is not None and (found := _first_made(grad, [arrived], elementwise)):
            value, index = found
            raise FloatingPointError(
                f"{call.function.name} made {value} in the backward pass, at element {index} of the gradient of its "
                f"input {position}\n  "
                f"{getattr(call, 'origin', 'run the forward pass under kt.debug() too, to see its line')}"
            )
