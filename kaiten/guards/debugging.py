"""`kt.debug`: find the operation that first made a NaN or an infinity."""

from __future__ import annotations

import weakref
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from ..core.access import last_maker, unwrap
from ..core.array import NdArray
from ..core.function import Op
from ..core.interpreter import EAGER, Interpreter, mode, running
from ..core.kinds import Elementwise
from ..core.sums import Part
from ..core.tape import Call, RunRule, Seeds
from ..support.interrupts import Finally, errstate, guarded
from ..support.lines import Line, users_line
from ..support.scope import Scope, ScopeNames, current_scope
from ..support.trees import leaves
from ..support.types import Value

_origins: weakref.WeakKeyDictionary[Call, tuple[Scope | None, Line]] = weakref.WeakKeyDictionary()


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
    with running(Debugger()), errstate(all="ignore"):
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


def _place(origin: tuple[Scope | None, Line] | None) -> str:
    """The layer and the line at which a call was made."""
    scope, line = origin or (None, "Its line is unknown: it was made outside kt.debug(), or by a backward pass")
    return f"{f', in {ScopeNames().label(scope)}' if scope else ''}\n  {line}"


def numbers_in(values: Any) -> list[Any]:
    """What an op or a rule took or gave, as plain values."""
    parts = [x.values if isinstance(x, Part) else x for x in leaves(values)]
    return [unwrap(x) if isinstance(x, NdArray) else x for x in parts]


def is_debugging() -> bool:
    return (top := mode.get()) is not EAGER and any(isinstance(each, Debugger) for each in top.stack())


def check_update(name: str, before: Any, grad: Any, after: Any) -> None:
    if found := _first_made(after, [before, grad], elementwise=True):
        value, index = found
        raise FloatingPointError(
            f"{name}.step made {value} at element {index} of a parameter of shape {after.shape}\n  {users_line()}"
        )


class Debugger(Interpreter):
    in_a_rule = False  # a rule divides by zero on purpose, so it is checked only as a whole

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        result = self.below.apply(op, inputs)
        origin = current_scope.get(), users_line()
        for y in () if self.in_a_rule else leaves(result):
            if found := _first_made(unwrap(y), numbers_in(inputs), isinstance(op, Elementwise)):
                where = f"at element {found[1]} of its result{_place(origin)}"
                raise FloatingPointError(f"{op.name} made {found[0]} in the forward pass, {where}")
            if call := last_maker(y):
                call = call.parents[0] if type(result) is tuple else call
                _origins[call] = origin
                for saved in filter(None, call.saved):
                    saved.watch_every_element()
        return result

    def rules(self, run_rule: RunRule, used: Seeds) -> RunRule:
        run = self.below.rules(run_rule, used)
        if self.in_a_rule:
            return run
        senders: dict[Call, Call | None] = {call: None for call, _ in used}  # the last, or None if one sent no number

        def checked(call: Call, copy: Call, grad: Value) -> Sequence[Value]:
            arrived = [np.array(part) for part in numbers_in(grad)]  # the rule may overwrite them
            # Finite gradients can still overflow as they are added up, summed over a broadcast, or cast.
            if (sender := senders.pop(call, None)) and (found := _first_made(arrived[0], [], True)):
                raise FloatingPointError(
                    f"the gradient of an input of {sender.function.name} became {found[0]} at element {found[1]}, as "
                    f"its parts were added up in {call.dtype}{_place(_origins.get(sender))}"
                )
            with Finally(lambda: setattr(self, "in_a_rule", False)):
                self.in_a_rule = True
                grads = run(call, copy, grad)
            for position, (parent, given) in enumerate(zip(copy.parents, grads)):
                if parent is not None and given is not None:
                    (part,) = numbers_in(given)
                    senders[parent] = senders.get(parent, call) and (call if np.isfinite(part).all() else None)
                    is_elementwise = isinstance(call.function, Elementwise) and np.shape(part) == arrived[0].shape
                    if found := _first_made(part, arrived, is_elementwise):
                        cause = _cause(copy, position, *found)
                        raise FloatingPointError(f"{call.function.name} {cause}{_place(_origins.get(call))}")
            return grads

        return checked


def _cause(call: Call, position: int, value: Any, index: tuple[int, ...]) -> str:
    for saved in numbers_in((call.inputs, call.output)):
        if np.isnan(saved).any():
            return (
                f"has a NaN among its forward values, at element "
                f"{tuple(np.argwhere(np.isnan(saved))[0].tolist())}, "
                "which reaches its gradient. No operation under kt.debug() made it, so look at the data and the "
                "parameters"
            )
    return f"made {value} in the backward pass, at element {index} of the gradient of its input {position}"
