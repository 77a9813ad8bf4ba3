"""What a drawing needs to know of each call, noted as the call is made. It outlives the release of the saved arrays."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core import tape
from ..core.access import last_maker, name_of, unwrap
from ..core.array import NdArray
from ..core.function import Op
from ..core.interpreter import Interpreter, install
from ..core.tape import Call, RunRule, Seeds
from ..support.scope import Scope, current_scope
from ..support.types import Value
from .keeping import Kept

SMALL = 16  # the numbers of arrays with up to this many elements are noted


class End(NamedTuple):
    """A leaf or a constant, as it was when a call used it."""

    name: str | None
    shape: tuple[int, ...]
    dtype: Any
    content: Any  # a Python number, the bytes of a small array, or a weak reference to a large one

    @property
    def value(self) -> Any:
        return self.content if self.dtype is None else _unpacked(self.content, self)


class Notes:
    """Reads the list that the `NoteTaker` keeps on a call."""

    def __init__(self, call: Call) -> None:
        _, value, ends, gradient, _ = getattr(call, "notes", (None, None, (), None, None))
        self.value, self.gradient = _unpacked(value, call), _unpacked(gradient, call)  # the latter as it travelled
        self.ends = {ends[i]: End(*ends[i + 1 : i + 5]) for i in range(0, len(ends), 5)}  # by the input's position


def scope_of(call: Call) -> Scope | None:
    """The module that was running."""
    return getattr(call, "notes", [None])[0]  # type: ignore[no-any-return]


def _unpacked(content: Any, like: Call | End) -> Any:
    return np.frombuffer(content, like.dtype).reshape(like.shape) if type(content) is bytes else None


@install
class NoteTaker(Interpreter):
    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        result = self.below.apply(op, inputs)
        if type(result) is tuple:
            outputs = [(y, call) for y in result if (call := last_maker(y))]
            for y, call in outputs:
                call.notes = [current_scope.get(), unwrap(y).tobytes() if y.size <= SMALL else None, (), None, None]
            call, value = outputs[0][1].parents[0] if outputs else None, None
        else:
            call, a = last_maker(result), unwrap(result)
            value = a.tobytes() if call and a.size <= SMALL else None
        if call:
            ends: tuple[Any, ...] = ()  # flat, since this runs for every op
            position = 0
            for parent in call.parents:
                if parent is None or not parent.parents:  # the tape holds no other record of what this was
                    if isinstance(x := inputs[position], NdArray):
                        a = unwrap(x)
                        content = a.tobytes() if a.size <= SMALL else weakref.ref(a)
                        ends += position, name_of(x), a.shape, a.dtype, content
                    else:
                        ends += position, None, (), None, x
                position += 1  # noqa: SIM113
            call.notes = [current_scope.get(), value, ends, None, None]
        return result

    def rules(self, run_rule: RunRule, used: Seeds) -> RunRule:
        run = self.below.rules(run_rule, used)
        if run_rule is not tape.run_rule:  # only `.backward()` leaves its mark
            return run
        kept = Kept()

        def noting(call: Call, copy: Call, grad: Value) -> Sequence[Value]:
            if type(grad) is not tuple and grad.size <= SMALL:
                try:
                    call.notes[3] = grad.tobytes()
                except AttributeError:  # a leaf, which no op has made
                    call.notes = [None, None, (), grad.tobytes(), None]
            if kept.room and call.parents and hasattr(call, "notes"):
                kept.add(call, copy)
            return run(call, copy, grad)

        return noting
