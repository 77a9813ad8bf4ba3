"""Walks that return the gradients of chosen calls, touch no `.grad`, and can themselves be recorded."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from typing import Any

import numpy as np

from ..support.types import Value
from .access import is_shared, maker, on_tape
from .array import NdArray, asarray, wrap
from .backend import private_copy
from .interpreter import mode
from .outputs import SavedOutputs, link_output
from .recording import for_rules, is_grad_enabled
from .saved import Saved
from .sums import Part, conjugate
from .tape import Call, OpenCall, Seeds, opened, run_rule, walk
from .views import read_only

__all__ = ["Pullback", "differentiate", "history", "opener", "pull", "run_any_rule", "tracked"]


def history(roots: Iterable[Call | None], oldest: int) -> list[Call]:
    """The calls that `roots` came from, oldest first. One older than `oldest` is listed, but not followed further."""
    seen = {root for root in roots if root is not None}
    stack = list(seen)
    while stack:
        call = stack.pop()
        if call.order >= oldest:
            for parent in call.parents:
                if parent is not None and parent not in seen:
                    seen.add(parent)
                    stack.append(parent)
    return sorted(seen, key=lambda call: call.order)


def opener(as_ops: bool, oldest: int = 0, route: Container[Call] | None = None) -> OpenCall:
    """How a walk opens calls if it goes only to those in `route`, and not through those older than `oldest`.

    With `as_ops` the rules get NdArrays, so that interpreters see what they compute, and the tape can record it.
    """

    def open_call(call: Call, owns_grad: bool) -> Call:
        if call.order < oldest or not call.parents:
            return Call(None, ())  # a dead end
        copy = opened(call, owns_grad)
        if route is not None:
            copy.parents = [parent if parent in route else None for parent in call.parents]
        if as_ops:
            *inputs, output = call.saved  # type: ignore[misc]
            copy.inputs = tuple(map(_on_tape, inputs, call.parents))
            copy.output = _outputs_on_tape(output, call) if type(output) is SavedOutputs else _on_tape(output, call)
        return copy

    return open_call


def _on_tape(saved: Saved | None, call: Call | None) -> Value:
    """A saved value as an NdArray at its old place on the tape, out of reach of later writes to the original."""
    if saved is None or not isinstance(saved.array, np.ndarray):
        return saved and saved.array
    saved.make_private()
    return on_tape(read_only(saved.array), call, saved.identity)


def _outputs_on_tape(saved: SavedOutputs, call: Call) -> tuple[NdArray, ...]:
    ys = tuple(_on_tape(part, reference and reference()) for part, reference in zip(saved.parts, saved.calls))
    for position, y in enumerate(ys):
        if y._call is None:  # nothing has used this output, so its call is gone
            link_output(y, call, position)
    return ys


def run_any_rule(call: Call, copy: Call, grad: Value) -> Sequence[Value]:
    """`run_rule`, whose results are NdArrays if `grad` is, even where the rule gives a constant."""
    grads = run_rule(call, copy, grad)
    if not isinstance(grad[0] if type(grad) is tuple else grad, NdArray):
        return grads
    return [part if part is None or isinstance(part, Part) else asarray(part) for part in grads]


def pull(
    seeds: Seeds,
    targets: Collection[Call | None],
    record: bool,
    oldest: int = 0,
    route: Container[Call] | None = None,
    used: Seeds | None = None,
) -> dict[Call, Value]:
    """The gradients that `seeds` send to `targets`, each in memory of its own. Like a rule's, they are conjugated.

    `used` says which elements of the seeds' calls matter, if not just those whose seed is not zero.
    """
    as_ops = record or mode.get().follows_values
    seeds = [(call, asarray(seed) if as_ops else asarray(seed).data) for call, seed in seeds]

    def collect() -> dict[Call, Value]:
        run = mode.get().rules(run_any_rule, used or seeds)
        found, taken = {}, {id(seed) for _, seed in seeds}
        for call, grad, owned in walk(seeds, run, opener(as_ops, oldest, route), mode.get().sums):
            if call in targets:
                is_new = id(grad) not in taken and not is_shared(grad) if as_ops else owned
                found[call] = grad = grad if is_new and not call.parents else private_copy(grad)
                taken.add(id(grad))
        return found

    return for_rules(collect, record)


class Pullback:
    """The part of the tape between `targets` and `ys`, which can be walked many times."""

    def __init__(self, ys: Sequence[NdArray], targets: Sequence[Call], oldest: int | None = None) -> None:
        self.roots, self.targets = [maker(y) for y in ys], targets
        self.oldest = min((target.order + 1 for target in targets), default=0) if oldest is None else oldest
        self.route = set(targets)
        for call in history(self.roots, self.oldest):
            if call.order >= self.oldest and not self.route.isdisjoint(call.parents):
                self.route.add(call)

    def travelling(self, seeds: Sequence[Value], record: bool) -> list[NdArray]:
        """The same as calling it, but for the conjugates that rules deal in."""
        pairs: Any = [(root, seed) for root, seed in zip(self.roots, seeds) if root in self.route]
        found = pull(pairs, set(self.targets), record, self.oldest, self.route)
        grads = [found[t] if t in found else np.zeros(t.shape, t.dtype) for t in self.targets]
        return [grad if isinstance(grad, NdArray) else wrap(grad) for grad in grads]

    def __call__(self, seeds: Sequence[Value], record: bool) -> list[NdArray]:
        """The gradient of each target, given that of each of `ys`."""
        if all(x.dtype.kind != "c" for x in (*seeds, *self.targets)):
            return self.travelling(seeds, record)
        return for_rules(lambda: [*map(conjugate, self.travelling([*map(conjugate, seeds)], record))], record)


def tracked(x: NdArray) -> NdArray:
    """`x`, on the tape even if it is a constant, so that differentiating it gives zeros and not an error."""
    if x.dtype.kind in "fc" and not x.requires_grad:
        x._track(True)
    return x


def differentiate(f: Callable[..., Any], call: Call, grad: Any) -> tuple[NdArray | None, ...]:
    """A fused call's rule, where it is recorded: run `f`, its equal in plain ops, and differentiate that."""

    def run() -> Pullback:
        # The copies tell apart two inputs that are the same array, or of which one was computed from the other.
        inputs = [tracked(asarray(x).copy("K")) if need else x for x, need in zip(call.inputs, call.needs)]
        targets: Any = [x._call for x, need in zip(inputs, call.needs) if need]
        ys = f(*inputs)
        return Pullback(ys if type(ys) is tuple else [ys], targets)

    grads = iter(for_rules(run, record=True).travelling(grad if type(grad) is tuple else [grad], is_grad_enabled()))
    return tuple(next(grads) if need else None for need in call.needs)
