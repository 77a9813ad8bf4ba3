"""The backward pass: a loop over the calls on the tape, newest first."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from ..interrupts import errstate, finish
from ..trees import leaves
from .array import NdArray, asarray, plain, wrap
from .call import SMALL, Call
from .debugging import BackwardCheck, debugging, switched
from .function import OUTPUT, copy_arrays, read_only
from .mode import recording
from .pending import Pending, private_copy
from .saved import Saved
from .tracing import note_obstacle
from .types import ArrayLike, Value
from .unused import Unused


class Released(RuntimeError):
    """A walk has reached a call whose saved arrays are gone."""


def backward(y: NdArray, grad: ArrayLike, retain_graph: bool) -> None:
    """Add the gradient of `y` to the `.grad` of every array that it came from and that someone still holds."""
    if not y.requires_grad:
        raise RuntimeError(
            "backward: this array is not on the tape. It was computed under no_grad, or from no array that has "
            "requires_grad=True"
        )
    assert y._call is not None
    found = walk(y._call, starting_gradient(y, grad, "backward").data, release=not retain_graph)
    # Nothing is stored until the whole walk has succeeded, so an error leaves every `.grad` as it was.
    holders = [(x, g) for call, g in found.items() if call.holder and (x := call.holder()) is not None]
    for x, g in holders:
        if x._array.shape != g.shape:
            raise RuntimeError(f"backward: an array of shape {g.shape} was given data of shape {x.shape} after its use")
    totals: dict[NdArray, Value] = {}
    for x, g in holders:
        if x._call is not None:
            if (so_far := totals.get(x, x._grad)) is not None:
                g += so_far
            totals[x] = g if g.dtype is x._array.dtype else g.astype(x.dtype)
    finish(_store, totals)


def _store(totals: dict[NdArray, Value]) -> None:
    for x, total in totals.items():
        x._grad = total


def starting_gradient(y: NdArray, grad: ArrayLike, caller: str) -> NdArray:
    """The gradient of `y` itself: the user's, or 1 for a real scalar."""
    if grad is None:
        if y.size != 1:
            raise ValueError(
                f"{caller}: the result has shape {y.shape}; reduce it to one number, with .sum() or .mean(), or pass "
                "a gradient of that shape"
            )
        if y.dtype.kind == "c":
            raise TypeError(f"{caller}: the result is complex; take its .real or abs(), or pass a gradient")
        return wrap(np.array(1, y.dtype, ndmin=y.ndim))
    start = asarray(grad)
    if start.shape != y.shape:
        raise ValueError(f"{caller}: the gradient has shape {start.shape}, but the result has shape {y.shape}")
    if start.dtype.kind == "c" and y.dtype.kind != "c":
        raise TypeError(f"{caller}: the gradient is complex, but the result is {y.dtype}")
    return start


def walk(
    root: Call,
    seed: Value,
    *,
    targets: Container[Call] | None = None,
    route: Container[Call] | None = None,
    oldest: int = 0,
    record: bool = False,
    release: bool = False,
    unused: Unused | None = None,
    watch: Callable[[Call, Value, Sequence[Value]], None] | None = None,
) -> dict[Call, Value]:
    """Send `seed` back from `root`, and return the gradients that reach `targets`, each in memory of its own.

    By default the targets are the calls whose results someone still holds. Gradients go only to the calls in `route`,
    if that is given, and not through calls older than `oldest`. With `record`, the walk is itself put on the tape.

    `unused` says which elements of the root are used, if not just those where `seed` is not zero. `watch` is shown
    each call, the gradient that arrived, and those that its rule returned.

    Complex gradients travel conjugated. That way the rule of a holomorphic function is `grad * derivative`, as for
    reals.
    """
    found: dict[Call, Value] = {}
    note_obstacle("a backward pass runs")
    check = BackwardCheck(root) if debugging.get() and not watch else None
    watch = watch or check
    run_rule = functools.partial(_run_and_show, watch) if watch else _run_rule
    ordinary = route is None and not record and not watch
    # Rules divide by zero on purpose (the slope of sqrt at 0 is infinite), and `kt.debug` checks each as a whole.
    with recording(record), errstate(all="ignore"), switched(False):
        pending = Pending(record)
        pending.add(root, _conjugate(seed), owned=False)
        unused = unused or Unused(root, seed, record)
        for call, grad, owned in pending:
            if check:
                check.before_rule(call, grad)
            if call in targets if targets is not None else call.holder and call.holder() is not None:
                found[call] = _conjugate(grad if owned and not call.parents else private_copy(grad))
            if targets is None and grad.size <= SMALL:
                call.gradient = grad.tobytes()
            if not call.parents or call.order < oldest:
                continue
            function, grads = call.function, None
            if function._has_shortcut and ordinary and call.saved is not None and not unused.any_unused:
                grads = function._shortcut(call, grad)
            if grads is None:
                if function._encloses and ordinary and call.saved is not None:
                    call = function._way_in(call, release)
                if function._overwrites_grad and not owned:
                    grad, owned = private_copy(grad), True
                opened = _open(call, route, record)
                opened.owns_grad = owned
                pending.send(opened, run_rule(call, opened, grad, unused, record), grad, owned)
            else:
                pending.send(call, grads, grad, owned)
            unused.behind.append(call)
            if release:
                call.saved = None
                if call.stack:
                    call.stack = []
    return found


def _run_rule(call: Call, opened: Call, grad: Value, unused: Unused, record: bool) -> Sequence[Value]:
    """One gradient, or None, for each input."""
    function = call.function
    if function._asks_usage:
        opened.used = functools.partial(unused.catch_up, call)
    result = function.backward(opened, grad)
    if function._asks_usage:
        del opened.used  # `unused` may keep `opened`, and a cycle would hold the saved arrays until the next collection
    if not function._trusted:
        return _check_rule(opened, grad, result, record)
    return unused.screen(call, opened, grad, result if type(result) is tuple else (result,))


def _run_and_show(watch: Any, call: Call, opened: Call, grad: Value, unused: Unused, record: bool) -> Sequence[Value]:
    arrived = np.array(plain(grad))  # the rule may overwrite it
    grads = _run_rule(call, opened, grad, unused, record)
    watch(call, arrived, [parent and g for parent, g in zip(opened.parents, grads)])
    return grads


def _conjugate(grad: Value) -> Value:
    if grad.dtype.kind != "c":
        return grad
    return np.conjugate(grad) if isinstance(grad, NdArray) else np.asarray(np.conjugate(grad))


def _open(call: Call, route: Container[Call] | None, record: bool) -> Call:
    """The copy of `call` that a rule sees. The entry on the tape stays as it is, for any other walk that needs it."""
    if call.saved is None:
        raise Released(
            f"backward: an earlier backward already passed through this {call.function.name} and released what it had "
            "saved. Compute the result again, or pass retain_graph=True the first time. If a value is carried from "
            "one step to the next, .detach() it, and update parameters under kt.no_grad()"
        )
    parents = call.parents
    opened = Call(call.function, parents if route is None else [p if p in route else None for p in parents])
    opened.shape = call.shape
    if call.stack:
        opened.stack = call.stack.copy() if call.function._trusted else copy_arrays(call.stack)
        if record:
            _check_stack(call)
    if not call.saved:
        opened.inputs, opened.output = (None,) * len(parents), None
        return opened
    values: list[Value] = [None] * (len(parents) + 1)
    for position, saved in call.saved.items():
        if saved.array is None or (saved.sample is not None and not saved.is_intact()):
            which = "output" if position == OUTPUT else f"input {position}"
            raise RuntimeError(
                f"backward: {which} of {call.function.name} was changed in place after it was used, so the gradient "
                "would be wrong. Call backward before changing it, or pass a copy"
            )
        values[position] = _on_tape(saved, call if position == OUTPUT else parents[position]) if record else saved.array
    if not (record or call.function._trusted):
        values = [value if value is None else read_only(value) for value in values]
    opened.output = values.pop()
    opened.inputs = tuple(values)
    return opened


def _on_tape(saved: Saved, maker: Call | None) -> Value:
    """A saved value as an NdArray at its old place on the tape, out of reach of later writes to the original."""
    if not isinstance(saved.array, np.ndarray):
        return saved.array
    saved.make_private()
    x = wrap(read_only(saved.array))
    x._call = maker
    return x


def _check_rule(call: Call, grad: Value, result: Value, record: bool) -> Sequence[Value]:
    """Check what a user's `backward` returned."""
    name, count = f"{call.function.name}.backward", len(call.parents)
    grads = list(result) if isinstance(result, tuple) or (isinstance(result, list) and count > 1) else [result]
    if len(grads) != count:
        raise ValueError(f"{name} returned {len(grads)} gradients for {count} inputs")
    if result is None:
        raise TypeError(f"{name} returned nothing; to give its input no gradient, return (None,)")
    for position, parent in enumerate(call.parents):
        if parent is None or grads[position] is None:
            continue
        g = grads[position] = asarray(grads[position])
        lengths = zip(reversed(parent.shape), reversed(g.shape))
        if g.ndim < len(parent.shape) or any(mine not in (1, given) for mine, given in lengths):
            raise ValueError(f"{name} returned shape {g.shape} for input {position}, which has shape {parent.shape}")
        if record and grad.requires_grad and not g.requires_grad and g.any():
            raise RuntimeError(
                f"{name} left the tape, so its result cannot be differentiated again. Compute it from `grad`, "
                "`call.inputs` and `call.output` themselves, and not from their .data"
            )
    return grads


def _check_stack(call: Call) -> None:
    def may_vary(item: object) -> bool:
        if isinstance(item, np.ndarray | np.generic | NdArray):
            return item.dtype.kind in "fc"
        return isinstance(item, float | complex) and not any(
            item is setting for setting in vars(call.function).values()
        )

    if not call.function.constant_stack and any(map(may_vary, leaves(call.stack))):
        raise RuntimeError(
            f"{call.function.name} pushed floats on call.stack, and a higher derivative cannot see through them. "
            "Compute them in backward from call.inputs and call.output or, if they do not vary with the inputs, set "
            "constant_stack = True"
        )
