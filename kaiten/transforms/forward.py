"""The interpreter of forward mode, which keeps a tangent beside each value that moves with the arguments.

Such a value is tracked, so all that guards a gradient guards its tangent, and `no_grad` or `.detach()` stops it. But as
soon as a call has given its tangent it is *cut*, and becomes a leaf, unless a backward pass is going to need it. So no
tape builds up.

At the few points where only a whole tape can tell what the derivative is, it raises `NeedsTape`.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..core.access import last_maker, unwrap
from ..core.array import NdArray, asarray, wrap
from ..core.function import Op
from ..core.gradients import opener, pull, run_any_rule, tracked
from ..core.interpreter import mode
from ..core.kinds import Bilinear, Elementwise, Routing, Selective
from ..core.peeking import rarely
from ..core.recording import for_rules, is_grad_enabled
from ..core.sums import accumulate, zeros
from ..core.tape import Call, RunRule, Seeds, clock
from ..core.views import Viewing, identity, write
from ..guards import unused
from ..guards.conversion import arguments
from ..guards.user_function import Checked
from ..support import trees
from . import hooks
from .following import Shadowing, Taping, call_behind, outputs_of, private_writes
from .looping import Looped, MappedError, Ticketed

Tangents = Sequence[NdArray | None]

_in_a_walk = ContextVar("in_a_walk", default=False)


class NeedsTape(BaseException):
    """No `except` in the user's code expects it."""


@functools.singledispatch
def tangent_rule(op: Op, call: Call, inputs: Sequence[Any], tangents: Tangents) -> Any:
    """The tangent of each output. With no rule of its own, an op's `backward` is differentiated: it is linear."""
    forms = zip(call.shape, call.dtype) if type(call.dtype) is tuple else [(call.shape, call.dtype)]
    some = next(t for t in tangents if t is not None)
    probes = tuple(tracked(asarray(np.ones(shape, dtype)).copy()) for shape, dtype in forms)
    copy = _opened(call, tangents, as_ops=True)

    def pulled() -> Seeds:
        mode.set(Taping())
        run = mode.get().rules(run_any_rule, [(call, np.True_)])
        unused.assume(None)
        grads = zip(copy.parents, run(call, copy, probes if type(call.dtype) is tuple else probes[0]), tangents)
        fitted = [
            (accumulate(parent, None, g, False, some)[1], t) for parent, g, t in grads if parent and g is not None
        ]
        return [(last_maker(g), t) for g, t in fitted if g.requires_grad]

    found = pull(for_rules(pulled, record=True), {*map(last_maker, probes)}, is_grad_enabled(), call.order + 1)
    return tuple(found.get(last_maker(probe)) for probe in probes)


def _opened(call: Call, tangents: Tangents, as_ops: bool) -> Call:
    copy = opener(as_ops)(call, False)
    copy.parents = [parent if t is not None else None for parent, t in zip(call.parents, tangents)]
    return copy


def linear(op: Any, call: Call, inputs: Sequence[Any], tangents: Tangents) -> Any:
    some = next(t for t in tangents if t is not None)
    return op(*[zeros(some, np.shape(x), np.result_type(x)) if t is None else t for x, t in zip(inputs, tangents)])


tangent_rule.register(Viewing, linear)


@tangent_rule.register
def _routing(op: Routing, call: Call, inputs: Sequence[Any], tangents: Tangents) -> Any:
    rule = (
        linear
        if not isinstance(op, Selective)
        else tangent_rule.dispatch(Elementwise if isinstance(op, Elementwise) else object)
    )
    return rule(op, call, inputs, tangents)


@tangent_rule.register
def _elementwise(op: Elementwise, call: Call, inputs: Sequence[Any], tangents: Tangents) -> Any:
    """The Jacobian is diagonal, so `backward` serves as it is, for one input at a time."""
    if any(x.dtype.kind == "c" for x in (call, *filter(None, call.parents))):
        return tangent_rule.dispatch(object)(op, call, inputs, tangents)
    as_ops, total = call.is_recorded, None
    for position, t in enumerate(tangents):
        if t is not None:
            copy = _opened(call, [t if i == position else None for i in range(len(tangents))], as_ops)
            t = t.astype(call.dtype, copy=False)
            t = t if t.shape == call.shape or as_ops else asarray(np.broadcast_to(t, call.shape))
            part = mode.get().rules(run_any_rule, [])(call, copy, t if as_ops else unwrap(t))[position]
            total = part if total is None else total + part
    return total


@tangent_rule.register
def _bilinear(op: Bilinear, call: Call, inputs: Sequence[Any], tangents: Tangents) -> Any:
    (a, b, *_), (a_moves, b_moves, *bias) = inputs, tangents
    bias = [t for t in bias if t is not None]
    if a_moves is None and b_moves is None:
        return op(np.zeros_like(a), np.zeros_like(b), *bias)
    if a_moves is None or b_moves is None:
        return op(a if a_moves is None else a_moves, b if b_moves is None else b_moves, *bias)
    return op(a_moves, b, *bias) + op(a, b_moves)


@tangent_rule.register
def _users(op: Checked, call: Call, inputs: Sequence[Any], tangents: Tangents) -> Any:
    if not op.has_jvp:
        return tangent_rule.dispatch(object)(op, call, inputs, tangents)
    copy = opener(True)(call, False)
    given = copy.inputs, copy.output, [np.zeros(x.shape, x.dtype) if t is None else t for x, t in zip(inputs, tangents)]

    def one_example(*xs: Any) -> Any:
        own = Call(op, copy.parents)
        own.inputs, own.output, moving = trees.rebuild(given, map(asarray, xs))
        own.stack, own.shape = copy.stack, copy.shape
        if isinstance(op, Ticketed):
            op.unpacked(own, None)
        record = is_grad_enabled() and any(isinstance(x, NdArray) and x.requires_grad for x in xs)
        return for_rules(lambda: op.tangents(own, moving), record)

    try:
        return one_example(*trees.leaves(given))
    except MappedError as error:
        if error.is_final:
            raise
    return Looped(f"the tangent of {op.name}", one_example).whole(trees.leaves(given))


class Forward(Shadowing):
    def __init__(self) -> None:
        super().__init__()
        self.start, self.outside_records = clock(), is_grad_enabled()
        self.is_nested = any(type(each) is Forward for each in self.below.stack())
        self.kept: weakref.WeakKeyDictionary[Call, bool] = weakref.WeakKeyDictionary()  # each with `leads_outside`
        self.reference = weakref.ref(self)
        self.largest = 1  # the most elements that a value has had

    def moving(self, x: NdArray, tangent: NdArray | None) -> NdArray:
        """Give a tangent to `x`, a copy of an argument."""
        if tangent is not None:
            self.shadows[identity(x)] = tangent.astype(x.dtype, copy=False)
        if (call := last_maker(x)) is not None and self.outside_records and call.parents:
            self.kept[call] = any(map(self.leads_outside, call.parents))
        elif call is not None:
            self.cut(call)
        else:
            arguments[last_maker(tracked(x))] = self.reference
        return x

    def leads_outside(self, call: Call | None) -> bool:
        """Whether a backward pass from outside may come to `call`."""
        if call is None or not self.outside_records:
            return False
        if (known := self.kept.get(call)) is not None:
            return known
        owner = arguments[call]() if call in arguments else self
        return call not in arguments or (call.order < self.start and owner is not None and type(owner) is not Forward)

    def cut(self, call: Call) -> None:
        call.function, call.parents, call.saved, call.stack = None, (), (), []
        arguments[call] = self.reference

    def tangent(self, x: Any) -> NdArray | None:
        if (t := self.shadow(x)) is None and isinstance(x, NdArray):
            call = last_maker(x)
            if call and call.parents and call.order > self.start and call not in self.kept:
                raise NeedsTape  # another thread has made it, which no interpreter follows
        return t

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        tangents, is_write = [self.tangent(x) for x in inputs], hasattr(op, "change")
        result = self.below.apply(op, inputs)
        if (call := call_behind(result)) is None:
            if is_write and tangents[0] is not None:  # the numbers change, and the derivative stays as it was
                self.shadows[identity(result)] = tangents[0]
            return result
        leads_outside = any(map(self.leads_outside, call.parents))
        tangents = [t if parent else None for t, parent in zip(tangents, call.parents)]
        if any(t is not None for t in tangents):
            record = leads_outside or self.is_nested or any(t is not None and t.requires_grad for t in tangents)
            self.pass_down(for_rules, lambda: self.push(op, call, inputs, tangents, result), record)
        is_kept = leads_outside or _in_a_walk.get() or self.is_covered()
        if is_kept and self.private:
            self.respect_saved(call, tangents)
        for y in outputs_of(result):
            self.largest = max(self.largest, y.size)
            if (own := last_maker(y)) and is_kept:
                self.kept[own] = leads_outside
            elif own:
                self.cut(own)
        return result

    def is_covered(self) -> bool:
        """Whether an interpreter above this one needs the calls."""
        for each in mode.get().stack():
            if each is self or isinstance(each, Taping | Forward):
                break
        return each is not self

    def push(self, op: Op, call: Call, inputs: Sequence[Any], tangents: Tangents, result: Any) -> None:
        private_writes.set(True)
        unused.hope()
        hooks.silence()
        keys = [identity(y) for y in outputs_of(result)]  # now, so that the call's saved copies have them too
        if hasattr(op, "change"):
            t, value = tangents
            t = self.to_write_to(inputs[0], zeros(value, result.shape, result.dtype) if t is None else t, result)
            write(t, op, 0 if value is None else value)
            self.shadows[identity(result)] = t
            return
        if is_grad_enabled() and getattr(op, "squared", None) and rarely(result == 0):
            raise NeedsTape  # higher derivatives at the tip of a cone depend on what is done with it next
        try:
            pushed = tangent_rule.dispatch(type(op))(op, call, inputs, tangents)
        except np.linalg.LinAlgError:  # the factors that have no derivative may turn out to be unused
            raise NeedsTape from None
        for y, key, t in zip(outputs_of(result), keys, outputs_of(pushed)):
            if t is None or y.dtype.kind not in "fc":
                continue
            t = (t if isinstance(t, NdArray) else wrap(t)).astype(y.dtype, copy=False)
            t = t if t.shape == y.shape else asarray(np.broadcast_to(t, y.shape))
            is_view = isinstance(op, Viewing) and np.may_share_memory(unwrap(y), unwrap(inputs[0]))
            is_exposed = not is_view and any(np.may_share_memory(unwrap(t), unwrap(a)) for a in self.private.values())
            self.shadows[key] = t.copy() if is_exposed else t

    def rules(self, run_rule: RunRule, used: Seeds) -> RunRule:
        _in_a_walk.set(True)  # for this backward pass alone, whose rules may build tapes of their own
        return self.below.rules(run_rule, used)

    def effect(self, what: str, target: Any = None) -> None:
        if what == "a backward pass runs":  # over calls that have been cut
            raise NeedsTape
        self.below.effect(what, target)
