"""`kt.debug`: find the operation that first made a NaN or an infinity."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..interrupts import Setting, errstate, guarded
from .array import plain
from .call import Call
from .pending import Patch
from .scope import ScopeNames, current_scope
from .tracing import users_line

debugging: ContextVar[bool] = ContextVar("debugging", default=False)


def switched(on: bool) -> Setting:
    return Setting(debugging, on)


@guarded
def debug() -> Generator[None, None, None]:
    """Inside this block, raise FloatingPointError at the operation that makes a NaN or an infinity, forward or
    backward.

    The message names the operation, the element, and the line of your code. Arrays saved inside the block are also
    checked for changes in every element before backward uses them.

    >>> with kt.debug():
    ...     np.log(kt.array([2.0, -1.0]))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    FloatingPointError: log made nan in the forward pass, at element (1,) of its result...
    """
    with switched(True), errstate(all="ignore"):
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


def _place(call: Call) -> str:
    """The layer and the line that made `call`."""
    layer = f", in {ScopeNames().label(scope)}" if (scope := getattr(call, "scope", None)) else ""
    unknown = "Its line is unknown: it was made outside kt.debug(), or by an earlier backward pass"
    return f"{layer}\n  {getattr(call, 'origin', unknown)}"


def check_forward(call: Call, inputs: Sequence[Any], y: Any) -> None:
    call.origin, call.scope = users_line(), current_scope.get()
    if found := _first_made(y, inputs, call.function._elementwise):
        value, index = found
        raise FloatingPointError(
            f"{call.function.name} made {value} in the forward pass, at element {index} of its result{_place(call)}"
        )


def check_update(name: str, before: Any, grad: Any, after: Any) -> None:
    if found := _first_made(after, [before, grad], elementwise=True):
        value, index = found
        raise FloatingPointError(
            f"{name}.step made {value} at element {index} of a parameter of shape {after.shape}\n  {users_line()}"
        )


class BackwardCheck:
    """Watches one walk."""

    def __init__(self, root: Call) -> None:
        self.sender: dict[Call, Call | None] = {
            root: None
        }  # the last to send to each call, or None if one sent no number

    def before_rule(self, call: Call, total: Any) -> None:
        """Finite gradients can still overflow as they are added up, summed over a broadcast, or cast."""
        if (sender := self.sender.pop(call, None)) and (found := _first_made(plain(total), [], elementwise=False)):
            raise FloatingPointError(
                f"the gradient of an input of {sender.function.name} became {found[0]} at element {found[1]}, as its "
                f"parts were added up in {call.dtype}{_place(sender)}"
            )

    def __call__(self, call: Call, arrived: Any, grads: Sequence[Any]) -> None:
        for position, (parent, given) in enumerate(zip(call.parents, grads)):
            if parent is None or (grad := plain(given.values if type(given) is Patch else given)) is None:
                continue
            self.sender[parent] = self.sender.get(parent, call) and (call if np.isfinite(grad).all() else None)
            if found := _first_made(grad, [arrived], call.function._elementwise and np.shape(grad) == arrived.shape):
                raise FloatingPointError(f"{call.function.name} {_cause(call, position, *found)}{_place(call)}")


def _cause(call: Call, position: int, value: Any, index: tuple[int, ...]) -> str:
    for saved in (call.saved or {}).values():
        if np.isnan(saved.array).any():
            return (
                f"has a NaN among its forward values, at element "
                f"{tuple(np.argwhere(np.isnan(saved.array))[0].tolist())}, "
                "which reaches its gradient. No operation under kt.debug() made it, so look at the data and the "
                "parameters"
            )
    return f"made {value} in the backward pass, at element {index} of the gradient of its input {position}"
