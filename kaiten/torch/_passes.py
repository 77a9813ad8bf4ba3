"""Backward passes, with PyTorch's arguments, its errors, and its rule for what a pass releases."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from numpy import integer, ndarray

from ..core.access import maker
from ..core.array import NdArray, asarray
from ..core.gradients import Pullback, history, tracked
from ..core.interpreter import mode
from ..core.recording import recording
from ..core.sums import starting_gradient
from ..core.tape import Call
from ..guards.debugging import debug
from ..support.trees import leaves
from ._accumulated import add_gradient, adding_in_place
from ._modes import is_anomaly_enabled
from ._tables import FUNCTIONS, Error, reraise
from ._tensor import Tensor, box

T = TypeVar("T")

# For each recorded gradient, the results that it is the gradient of. kaiten does not record a slope that is constant,
# such as a ReLU's. PyTorch does, and so finds a second derivative of 0 where the tape alone would say "unused".
_differentiated: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, Tensor) else [*(given.values() if isinstance(given, dict) else given)]


def _tracked(op: str, what: str, given: Any) -> list[NdArray]:
    if not (tensors := _listed(given)):
        raise RuntimeError(f"{op}: {what} is empty")
    for position, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor):
            raise RuntimeError(f"{op}: {what} must be tensors, but element {position} is a {type(tensor).__name__}")
        if not tensor._x.requires_grad:
            raise RuntimeError(f"{op}: element {position} of {what} does not require grad and has no grad_fn")
    return [tensor._x for tensor in tensors]


def _seeds(op: str, ys: Sequence[NdArray], given: Any) -> list[Any]:
    grads = [None] * len(ys) if given is None else _listed(given)
    if len(grads) != len(ys):
        raise RuntimeError(f"{op}: got {len(ys)} tensors and {len(grads)} gradients")
    for y, grad in zip(ys, grads):
        if not isinstance(grad, Tensor | None):
            raise TypeError(f"{op}: a gradient must be a tensor or None, got {type(grad).__name__}")
        if grad is None and (y.size != 1 or y.dtype.kind == "c"):
            raise RuntimeError(
                f"{op}: grad can be implicitly created only for scalar outputs that are real, and this is {y.dtype} "
                f"of shape {y.shape}; take its .sum() or .mean(), or pass a gradient"
            )
    return [None if grad is None else grad._x for grad in grads]


def _watched(action: Callable[..., T], *args: Any) -> T:
    """Run a pass, under `kt.debug` if anomalies are looked for."""
    try:
        if not is_anomaly_enabled():
            return action(*args)
        with debug():
            return action(*args)
    except FloatingPointError as error:
        raise Error(*error.args) from None
    except ValueError as error:
        reraise(error)


def _release(calls: Iterable[Call]) -> None:
    """Only calls that hold arrays are spent by a pass. Programs go through a view or a sum again and again."""
    for call in calls:
        for kept in call.saved or ():
            if kept is not None and type(kept.array) is ndarray:
                break
        else:
            if not call.stack or all(isinstance(item, int | integer) for item in leaves(call.stack)):
                continue
        call.saved = None
        call.stack.clear()


def _behind(root: Any) -> list[Call]:
    """`history`, in any order."""
    calls, seen = [root], {None}
    for call in calls:  # which grows
        for parent in call.parents:
            if parent not in seen and parent.parents:
                seen.add(parent)
                calls.append(parent)
    return calls


def _pulled(op: str, ys: list[NdArray], grads: list[Any], targets: list[Any], retain: bool, record: bool) -> Any:
    mode.get().effect("a backward pass runs")
    pullback = Pullback(ys, targets)
    found = _watched(lambda: pullback([asarray(starting_gradient(*pair, op)) for pair in zip(ys, grads)], record))
    if not retain:
        _release(call for call in pullback.route if call.order >= pullback.oldest and any(call.parents))
    if record:
        with recording():
            found = [g if g.requires_grad else tracked(g).copy("K") for g in found]
        _differentiated.update((maker(g), pullback.roots) for g in found if maker(g) not in pullback.roots)
    return found


def backward(
    tensors: Any, grad_tensors: Any = None, retain_graph: Any = None, create_graph: bool = False, inputs: Any = None
) -> None:
    ys = _tracked("backward", "tensors", tensors)
    grads, retain = _seeds("backward", ys, grad_tensors), bool(create_graph if retain_graph is None else retain_graph)
    if len(ys) == 1 and inputs is None and not create_graph:
        if mode.get().follows_values:  # a recording must see kaiten's own pass, and nothing else
            _watched(ys[0].backward, grads[0], retain)
        else:
            _watched(adding_in_place, ys[0].backward, grads[0], True)
            _release(() if retain else _behind(maker(ys[0])))
        return
    if inputs is None:
        held = (call.holder and call.holder() for call in history(map(maker, ys), 0))
        xs = [x for x in held if x is not None and x.requires_grad]
    else:
        xs = _tracked("backward", "inputs", inputs)
        for tensor in _listed(inputs):
            tensor.retain_grad()
    used = _used(ys, xs)
    xs = [*{id(x): x for x in xs if maker(x) in used}.values()]
    with recording(create_graph):
        for x, found in zip(xs, _pulled("backward", ys, grads, [*map(maker, xs)], retain, create_graph)):
            add_gradient(x, found)


def _used(ys: Sequence[NdArray], xs: Sequence[NdArray]) -> set[Any]:
    """The calls that PyTorch would find behind `ys`, as far back as the oldest of `xs`."""
    used: set[Any] = set()
    roots, oldest = [*map(maker, ys)], min((call.order for call in map(maker, xs) if call), default=0)
    while roots:
        used.update(calls := history(roots, oldest))
        roots = [
            root for call in calls if _differentiated for root in _differentiated.get(call, ()) if root not in used
        ]
    return used


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: Any = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    if is_grads_batched:
        rows = zip(*_listed(grad_outputs), strict=True)
        each = [
            grad(outputs, _listed(inputs), row, True, create_graph, True, allow_unused, False, materialize_grads)
            for row in rows
        ]
        stacks = [None if parts[0] is None else FUNCTIONS["stack"](parts) for parts in zip(*each)]
        return dict(zip(inputs, stacks)) if isinstance(inputs, dict) else tuple(stacks)
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True needs allow_unused to be True or left out")
    ys, xs = _tracked("grad", "outputs", outputs), _tracked("grad", "inputs", inputs)
    grads, used = _seeds("grad", ys, grad_outputs), _used(ys, xs)
    if (unused := [i for i, x in enumerate(xs) if maker(x) not in used]) and not (allow_unused or materialize_grads):
        raise RuntimeError(f"grad: input {unused[0]} was not used in the graph; to get None, set allow_unused=True")
    retain = create_graph if retain_graph is None else retain_graph
    found = _pulled("grad", ys, grads, [*map(maker, xs)], retain, create_graph)
    results = [None if i in unused and not materialize_grads else box(g) for i, g in enumerate(found)]
    return dict(zip(inputs, results)) if isinstance(inputs, dict) else tuple(results)
