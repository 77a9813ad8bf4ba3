"""Functions that turn a function into its derivative.

All of them run `f` once on fresh tracked copies of the arguments, and walk the tape back to those copies. If the result
depends on a tracked array from outside, the walk is recorded too. That is all that nesting needs: to an inner
transform, the outer one's argument is such an array.

Forward mode needs no rules of its own. A pullback `u -> Jᵀu` is linear, so its own pullback is `v -> Jv`.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..core.access import as_scalar, is_scalar, is_shared, last_maker, leaf_of, maker
from ..core.array import NdArray, array, asarray
from ..core.gradients import Pullback, history, tracked
from ..core.mode import is_grad_enabled, recording
from ..core.sums import starting_gradient
from ..core.tape import Call, clock
from ..guards import conversion, foreign
from ..support import trees
from ..support.torch_hints import advising
from ..support.types import ArrayLike

Argnums = int | Sequence[int]

_spent: weakref.WeakSet[Call] = weakref.WeakSet()


class _Run:
    """One run of `f(*xs)` on the tape."""

    def __init__(self, name: str, f: Callable[..., Any], xs: Sequence[Any]) -> None:
        self.name, self.xs = name, tuple(xs)
        was_recording = is_grad_enabled()
        self.start = clock()
        self.targets: list[Call] = []
        self.given = [self.convert(x, "an argument", foreign.numbers_of) for x in trees.leaves(self.xs)]
        arguments = [self.track(x) for x in self.given]
        with recording():
            self.y = f(*trees.rebuild(self.xs, arguments))
            self.outputs = [self.convert(foreign.held(y), "the result") for y in trees.leaves(self.y)]
        calls = history([*map(maker, self.outputs), *self.targets], self.start)
        outside = [call for call in calls if call.order < self.start and call not in _spent]
        self.sees_outside = was_recording and bool(outside)
        if not outside and all(call.parents or call in self.targets for call in calls):
            # What `f` left in a work buffer depends on nothing that is still tracked, if the next run finds it there.
            _spent.update(call for call in calls if call.holder and call.holder() is not None)

    def convert(self, x: Any, what: str, how: Callable[[Any], NdArray] = asarray) -> NdArray:
        try:
            return how(x)
        except TypeError:
            raise TypeError(f"{self.name}: {what} holds a {type(x).__name__}, which is no number or array") from None

    def track(self, x: NdArray) -> NdArray:
        start = tracked(array(x, None if x.dtype.kind in "fc" else float))
        self.targets.append(call := last_maker(start))
        conversion.arguments[call] = weakref.ref(self)
        with recording():
            argument = start.copy("K")  # not a leaf, so that `f` may write to it or deep-copy it and stay on the tape
        return as_scalar(argument, is_scalar(x))

    @functools.cached_property
    def pull(self) -> Pullback:
        """Gives the gradient of each argument, from that of each output."""
        return Pullback(self.outputs, self.targets)

    def records(self, others: Sequence[NdArray] = ()) -> bool:
        return is_grad_enabled() and (self.sees_outside or any(x.requires_grad for x in others))

    def value(self) -> Any:
        return trees.rebuild(self.y, [_result(y, self.records(), is_scalar(y)) for y in self.outputs])

    def like_arguments(self, grads: Sequence[NdArray], record: bool) -> Any:
        return trees.rebuild(self.xs, [_result(g, record, is_scalar(x)) for g, x in zip(grads, self.given)])


def _result(x: NdArray, record: bool, scalar: bool = False) -> Any:
    if record:
        x = x if x.requires_grad else tracked(x.copy())
        return as_scalar(x, is_scalar(x) or (scalar and leaf_of(x) is None))
    return x.data[()] if scalar else x.data.copy() if is_shared(x) or x.requires_grad else x.data


def _run_on(name: str, f: Callable[..., Any], argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]) -> _Run:
    """Run `f` with only the arguments at `argnums` tracked."""
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if any(not -len(args) <= n < len(args) for n in numbers):
        raise ValueError(f"{name}: argnums is {argnums}, but the call has {len(args)} positional arguments")
    numbers = [n % len(args) for n in numbers]
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"{name}: argnums {argnums} names an argument twice")

    def partial(*chosen: Any) -> Any:
        replaced = dict(zip(numbers, chosen))
        return f(*[replaced.get(n, arg) for n, arg in enumerate(args)], **kwargs)

    return _Run(name, partial, [args[n] for n in numbers])


@advising
def gradients(
    y: ArrayLike, xs: NdArray | Iterable[NdArray], grad: ArrayLike = None, create_graph: bool = False
) -> list[NdArray]:
    """The gradient of `y` with respect to each of `xs`. No `.grad` changes, and the tape is not released.

    With `create_graph`, the results are on the tape and can be differentiated in turn.

    >>> x = kt.array(3.0, requires_grad=True)
    >>> (slope,) = kt.gradients(x**3, [x], create_graph=True)
    >>> print(slope, kt.gradients(slope, [x])[0])
    27.0 18.0
    """
    targets = []
    for position, x in enumerate([xs] if isinstance(xs, NdArray) else xs):
        call = maker(x) if isinstance(x, NdArray) else None
        if call is None:
            raise ValueError(
                f"gradients: xs[{position}] is not tracked; make it with requires_grad=True before its use"
            )
        targets.append(leaf_of(x) or call)
    y = asarray(y)
    if not y.requires_grad:
        raise RuntimeError("gradients: y is not on the tape. It was computed under no_grad, or from no tracked array")
    seed = starting_gradient(y, grad if grad is None else asarray(grad), "gradients")
    grads = Pullback([y], targets)([seed], create_graph)
    return [tracked(g) for g in grads] if create_graph else grads


def differentiated(name: str, f: Callable[..., Any], argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    """What the function that `grad` or `value_and_grad` returns does."""
    shortcut = getattr(type(f), "_off_the_tape", None)  # a compiled function has one
    if shortcut and not kwargs and type(argnums) is int and (both := shortcut(f, argnums, args)):
        return both[1] if name == "grad" else both
    run = _run_on(name, f, argnums, args, kwargs)
    if run.y is None or isinstance(run.y, dict | list | tuple):
        raise TypeError(f"{name}: f must return one number, not {type(run.y).__name__}; see kt.vjp and kt.jacobian")
    (y,) = run.outputs
    if y.size != 1:
        raise ValueError(f"{name}: f must return one number, not shape {y.shape}; sum it, or use kt.jacobian")
    record = run.records()
    grads = run.like_arguments(run.pull([starting_gradient(y, None, name)], record), record)
    grads = grads if isinstance(argnums, Sequence) else grads[0]
    return grads if name == "grad" else (run.value(), grads)


def _differentiating(name: str, f: Callable[..., Any], argnums: Argnums) -> Callable[..., Any]:
    if not callable(f):
        raise TypeError(f"{name}: needs a function, got {type(f).__name__}; for a result, use kt.gradients(y, [x])")
    return functools.partial(differentiated, name, f, argnums)


def value_and_grad(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the new function returns `(f(...), gradient)`, as `scipy.optimize.minimize(jac=True)` wants."""
    return _differentiating("value_and_grad", f, argnums)


def grad(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function that gives the gradient of the real number `f(...)` with respect to the arguments at `argnums`.

    Arguments may be floats, arrays, and dicts, lists or tuples of them, and the gradient has the same form. It is
    plain, unless it depends on a tracked array from outside: then it is an NdArray on the tape.

    >>> print(kt.grad(kt.grad(lambda x: x**3))(2.0))
    12.0
    """
    return _differentiating("grad", f, argnums)


def _directions(name: str, what: str, tree: Any, given: Any, likes: Sequence[NdArray]) -> list[NdArray]:
    """The leaves of `given`, checked against the arrays `likes` that are the leaves of `tree`."""
    directions = [asarray(leaf) for leaf in trees.matching_leaves(tree, given, f"{name}: the {what}")]
    for direction, like in zip(directions, likes):
        if direction.shape != like.shape:
            raise ValueError(f"{name}: a {what} has shape {direction.shape}, but belongs to shape {like.shape}")
        if direction.dtype.kind == "c" and like.dtype.kind != "c":
            raise TypeError(f"{name}: a {what} is complex, but belongs to an array of {like.dtype}")
    return directions


def vjp(f: Callable[..., Any], *xs: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*xs)`, and a function from a gradient of that result to the tuple of the gradients of `xs`.

    >>> y, pullback = kt.vjp(np.square, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    run = _Run("vjp", f, xs)

    def pullback(cotangent: Any) -> Any:
        seeds = _directions("vjp", "cotangent", run.y, cotangent, run.outputs)
        record = run.records(seeds)
        return run.like_arguments(run.pull(seeds, record), record)

    return run.value(), pullback


def jvp(f: Callable[..., Any], xs: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*xs)`, and how fast it changes as `xs` move along `tangents`.

    Both are tuples, with an entry for each argument.

    >>> kt.jvp(np.square, (np.array([1.0, 2.0]),), (np.array([1.0, 10.0]),))
    (array([1., 4.]), array([ 2., 40.]))
    """
    if not isinstance(xs, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: xs and tangents must be tuples, as in kt.jvp(f, (x,), (v,))")
    run = _Run("jvp", f, xs)
    directions = _directions("jvp", "tangent", run.xs, tangents, run.given)
    record = run.records(directions)
    probes = [tracked(array(np.ones(y.shape, np.result_type(y.dtype, 1.0)))) for y in run.outputs]
    pushed = Pullback(run.pull(probes, record=True), [last_maker(probe) for probe in probes])(directions, record)
    return run.value(), trees.rebuild(run.y, [_result(t, record, is_scalar(y)) for t, y in zip(pushed, run.outputs)])


def jacobian(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function that gives every partial derivative of the real `f(...)`, with shape `y.shape + x.shape`.

    It takes one backward pass for each element of the result. Where the result is a container, each of its arrays is
    replaced by a container like the argument.

    >>> kt.jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    def derivatives(*args: Any, **kwargs: Any) -> Any:
        run = _run_on("jacobian", f, argnums, args, kwargs)
        record, blocks = run.records(), []
        for y in run.outputs:
            if y.dtype.kind == "c":
                raise TypeError("jacobian: the result is complex; return its .real and .imag")
            pullback = Pullback([y], run.targets)
            rows = [pullback([np.eye(1, y.size, i, y.dtype).reshape(y.shape)], record) for i in range(y.size)]
            with recording(record):
                stacked = [array([row[k] for row in rows], x.dtype) for k, x in enumerate(run.targets)]
                shaped = [block.reshape(y.shape + x.shape) for block, x in zip(stacked, run.targets)]
            tree = trees.rebuild(run.xs, [_result(block, record, not block.ndim) for block in shaped])
            blocks.append(tree if isinstance(argnums, Sequence) else tree[0])
        return trees.rebuild(run.y, blocks)

    return derivatives


def hessian(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function that gives every second derivative of `f(...)`, with shape `y.shape + x.shape + x.shape`."""
    return jacobian(jacobian(f, argnums), argnums)


def hvp(f: Callable[..., Any], x: Any, v: Any) -> Any:
    """The Hessian of the number `f(x)` times `v`, for the price of a few gradients and without forming the Hessian.

    >>> kt.hvp(lambda x: np.sum(x**3), np.array([1.0, 2.0]), np.array([1.0, 1.0]))
    array([ 6., 12.])
    """
    run = _Run("hvp", grad(f), (x,))
    directions = _directions("hvp", "direction", x, v, run.given)
    record = run.records(directions)
    return run.like_arguments(run.pull(directions, record), record)[0]  # a Hessian is symmetric
