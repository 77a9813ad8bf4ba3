"""The slow way of `kt.vmap`, for whatever has no rule or has to read numbers: one example at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy as shallow_copy
from typing import Any

import numpy as np

from ..core.access import is_scalar, unwrap
from ..core.array import NdArray, asarray, plain, wrap
from ..core.function import Function, Op
from ..core.gradients import differentiate, run_any_rule
from ..core.interpreter import EAGER, Interpreter, mode, running
from ..core.kinds import Local
from ..core.recording import for_rules, is_grad_enabled, recording
from ..core.sums import accumulate, zeros
from ..core.tape import Call
from ..core.views import read_only
from ..guards import unused
from ..guards.user_function import Checked
from ..support import trees
from ..support.lines import users_line
from ..support.types import ArrayLike, Plain, Value
from .following import outputs_of


class MappedError(TypeError, ValueError):
    """Something cannot be done to all examples at once. Unless it `is_final`, a library function can go to a loop."""

    def __init__(self, what: str, way_out: str = "", is_final: bool = False) -> None:
        super().__init__(f"vmap: {what}, at {users_line()}\n{way_out}" if way_out else what)
        self.is_final = is_final


def in_a_loop(op: Op, xs: Sequence[Any], mapped: Sequence[bool], size: int, first: Any) -> Any:
    """The result of `op` for each example, stacked. `first` is that of the first."""
    is_last_level = isinstance(op, Looped) and not any(hasattr(each, "randomness") for each in mode.get().stack())
    run: Any = op.flat if is_last_level and isinstance(op, Looped) else lambda *xs: mode.get().apply(op, xs)
    results = [outputs_of(run(*[x[i] if each else x for x, each in zip(xs, mapped)])) for i in range(size)]
    if any([y.shape for y in ys] != [y.shape for y in outputs_of(first)] for ys in results):
        raise depends_on_shape(op.name)
    columns = [[ys[k] for ys in results] for k in range(len(outputs_of(first)))]
    return tuple(asarray(ys or np.empty((0, *y.shape), y.dtype)) for ys, y in zip(columns, outputs_of(first)))


def depends_on_shape(name: str) -> MappedError:
    return MappedError(
        f"the shape of the result of {name} depends on a mapped value",
        "Keep the shape fixed, and mask with np.where what should not count",
        is_final=True,
    )


class _Sealed(Interpreter):
    """Refuses the effects that a loop would have once for each example."""

    def effect(self, what: str, target: Any = None) -> None:
        if isinstance(target, NdArray) and target in self.outside:
            raise MappedError(
                "running statistics, or another array from outside, would be updated by every example",
                "Call model.eval(), or make the batch norm with track_running_stats=False",
                is_final=True,
            )

    outside: set[NdArray]


class Looped(Op):
    """A function of NdArrays as one op, so that the interpreters above see it whole while it runs in a loop."""

    keeps_inputs = True

    def __init__(self, name: str, f: Callable[..., Any], reason: Exception | None = None) -> None:
        self.title, self.f, self.reason = name, f, reason
        self.form: Any = None  # of the result

    @property
    def name(self) -> str:
        return self.title

    def flat(self, *xs: Any) -> tuple[NdArray, ...]:
        result = self.f(*[asarray(x) if isinstance(x, np.ndarray) else x for x in xs])
        self.form = trees.map_leaves(lambda _: 0, result)
        try:
            return tuple(map(asarray, trees.leaves(result)))
        except TypeError:
            raise self.reason from None  # type: ignore[misc]

    def forward(self, call: Call, *xs: Any) -> Any:
        arrays, sealed = [wrap(read_only(x)) if isinstance(x, np.ndarray) else x for x in xs], _Sealed(EAGER)
        sealed.outside = {x for x in arrays if isinstance(x, NdArray)}
        with running(sealed), recording(False):
            ys = self.flat(*arrays)
        if not ys and self.reason:  # it is there for what it writes
            raise self.reason
        return tuple(unwrap(y)[()] if is_scalar(y) else unwrap(y).copy() for y in ys)

    def backward(self, call: Call, grad: Value) -> Any:
        return differentiate(self.flat, call, grad)

    def whole(self, arrays: Sequence[Any]) -> Any:
        ys = self(*arrays)
        return trees.rebuild(self.form, ys)


def rule_in_a_loop(copy: Call, grad: Any) -> Sequence[Any]:
    """What the rule of an opened call gives, as one op that runs it for each example in turn."""
    given = copy.inputs, copy.output, grad, unused.used(copy) if isinstance(copy.function, Local) else None

    def one_example(*xs: Any) -> Any:
        record = is_grad_enabled() and any(isinstance(x, NdArray) and x.requires_grad for x in xs)
        as_ops = record or mode.get().follows_values
        call = Call(copy.function, copy.parents)
        call.inputs, call.output, arrived, usage = trees.rebuild(given, xs if as_ops else map(plain, xs))
        call.stack, call.order, call.shape, call.owns_grad = copy.stack.copy(), copy.order, copy.shape, False
        like = trees.leaves(arrived)[0]

        def run() -> list[Any]:
            unused.assume(usage)
            grads = [*run_any_rule(call, call, arrived), *[None] * len(copy.parents)]
            return [
                parent
                and (
                    zeros(like, parent.shape, parent.dtype)
                    if g is None
                    else accumulate(parent, None, g, False, like)[1]
                )
                for parent, g in zip(copy.parents, grads)
            ]

        return for_rules(run, record)

    return Looped(f"the gradient of {copy.function.name}", one_example).whole(trees.leaves(given))  # type: ignore[no-any-return]


class Ticketed(Checked):
    """A user's Function under vmap. Each example has a stack of its own, whose number is one more output.

    What `forward` has left on the Function itself is kept for each example too.
    """

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.stacks: list[list[Any]] = []
        self.states: dict[int, Function] = {}

    def keeps(self, call: Call) -> list[int]:
        return [*super().keeps(call), -1]

    def __call__(self, *inputs: ArrayLike) -> Any:
        *ys, _ = super().__call__(*inputs)
        return tuple(ys) if self.has_several else ys[0]

    def forward(self, call: Call, *inputs: Plain) -> Any:
        own = Call(self, [call] * len(inputs))  # the stack is wanted even if this level is not tracked
        own.parents = own.parents if not any(call.parents) else call.parents
        before = [*vars(self.function).values()]
        result = super().forward(own, *inputs)
        if not self.stacks or [*map(id, before)] != [*map(id, vars(self.function).values())]:
            self.states[len(self.stacks)] = shallow_copy(self.function)
        self.has_several = type(result) is tuple
        self.stacks.append(own.stack)
        return *outputs_of(result), np.intp(len(self.stacks) - 1)

    def unpacked(self, call: Call, values: Any) -> Any:
        """Set `call` up as the user's rules expect it, and return `values` less the ticket's."""
        *ys, ticket = call.output
        call.stack = self.stacks[int(ticket)] if any(self.stacks) else []
        if len(self.states) > 1:
            self.function = self.states[max(number for number in self.states if number <= int(ticket))]
        call.output = None if not self.function.keeps_output else tuple(ys) if self.has_several else ys[0]
        return values and (values[:-1] if self.has_several else values[0])

    def backward(self, call: Call, grad: Value) -> Any:
        output = call.output
        try:
            return super().backward(call, self.unpacked(call, grad))
        finally:
            call.output = output
