"""Functions that turn a function into its derivative.

They run `f` once on fresh tracked copies of the arguments, and walk the tape back to those copies. If the result
depends on a tracked array from outside, the walk is recorded too. That is all that nesting needs: to an inner
transform, the outer one's argument is such an array.

`jvp` carries tangents in place of that: see `forward`.
"""

from __future__ import annotations

import contextlib
import functools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from typing import Any

import numpy as np

from ..core.access import as_scalar, is_borrowed, is_saved, is_scalar, is_shared, last_maker, leaf_of, maker
from ..core.array import NdArray, array, asarray, wrap
from ..core.gradients import Pullback, history, tracked
from ..core.interpreter import mode, running
from ..core.random import get_rng_state
from ..core.recording import is_grad_enabled, recording
from ..core.sums import starting_gradient
from ..core.tape import Call, clock
from ..guards import conversion, foreign
from ..guards.unused import has_nan, hopefully
from ..guards.user_function import Checked
from ..support.torch_hints import advising
from ..support.types import ArrayLike
from .batching import Batching
from .containers import branches, form_of, leaves, matching_leaves, rebuild
from .following import Taping
from .forward import Forward, NeedsTape
from .hooks import silence
from .recomputation import repeating

Argnums = int | Sequence[int]

_spent: weakref.WeakSet[Call] = weakref.WeakSet()


def converted(name: str, x: Any, what: str) -> NdArray:
    try:
        return foreign.numbers_of(x) if what == "an argument" else asarray(foreign.held(x))
    except TypeError:
        raise TypeError(f"{name}: {what} holds a {type(x).__name__}, which is no number or array") from None


def split_aux(name: str, result: Any, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"{name}: with has_aux=True, f must return a pair (result, aux), not {form_of(result)}")
    return (result[0], result[1]) if has_aux else (result, None)


def finished(x: NdArray, record: bool, scalar: bool = False) -> Any:
    """`x` as a transform returns it: on the tape if `record`, and otherwise plain, where no interpreter follows it."""
    if record:
        x = x if x.requires_grad else tracked(x.copy())
        return as_scalar(x, is_scalar(x) or (scalar and leaf_of(x) is None))
    if mode.get().follows_values:
        return as_scalar(x.detach().copy("K") if is_saved(x) or x.requires_grad or is_borrowed(x) else x, scalar)
    return x.data[()] if scalar else x.data.copy() if is_shared(x) or x.requires_grad else x.data


def finished_aux(aux: Any, records: Callable[[NdArray], bool]) -> Any:
    def finish(x: Any) -> Any:
        return finished(x if records(x) else x.copy("K"), records(x), is_scalar(x)) if isinstance(x, NdArray) else x

    return rebuild(aux, map(finish, leaves(aux)))


def taping() -> Any:
    """For a block in which a tape is made that will be walked."""
    return running(Taping()) if mode.get().follows_values else contextlib.nullcontext()


def _has_large_results(pullback: Pullback) -> bool:
    """Per-sample gradients may be larger than all that leads to them. NaNs are then cheaper to find on the way."""
    if not all(type(each) in (Batching, Taping) for each in mode.get().stack()):
        return False
    inner: Any = [call for call in pullback.route if call.parents and call.function.name != "copy"]
    sizes = [math.prod(call.shape) if type(call.dtype) is not tuple else math.prod(call.shape[0]) for call in inner]
    return sum(sizes) < sum(math.prod(call.shape) for call in pullback.targets)


class Run:
    """One run of `f(*xs)` on the tape."""

    def __init__(self, name: str, f: Callable[..., Any], xs: Sequence[Any], has_aux: bool = False) -> None:
        self.name, self.xs, self.was_recording = name, tuple(xs), is_grad_enabled()
        self.given = [converted(name, x, "an argument") for x in leaves(self.xs)]
        self.start = clock()
        self.targets: list[Call] = []
        with taping():
            arguments = [self.track(x) for x in self.given]
            with recording():
                self.y, self.aux = split_aux(name, f(*rebuild(self.xs, arguments)), has_aux)
                self.outputs = [converted(name, y, "the result") for y in leaves(self.y)]
                roots = [*map(maker, self.outputs), *self.targets]
        self.calls = calls = history(roots, self.start)
        outside = self.outside(calls)
        self.sees_outside = self.was_recording and outside
        if not outside and all(call.parents or call in self.targets for call in calls):
            # What `f` left in a work buffer depends on nothing that is still tracked, if the next run finds it there.
            _spent.update(call for call in calls if call.holder and call.holder() is not None)

    def outside(self, calls: Iterable[Call]) -> bool:
        owners = conversion.arguments
        old = (call for call in calls if call.order < self.start and call not in _spent)
        return any(call.parents or call not in owners or owners[call]() is not None for call in old)

    def track(self, x: NdArray) -> NdArray:
        start = tracked(array(x, None if x.dtype.kind in "fc" else float))
        self.targets.append(call := last_maker(start))
        conversion.arguments[call] = weakref.ref(self)
        with recording():
            argument = start.copy("K")  # not a leaf, so that `f` may write to it or deep-copy it and stay on the tape
        return as_scalar(argument, is_scalar(x))

    @functools.cached_property
    def pullback(self) -> Pullback:
        return Pullback(self.outputs, self.targets)

    @functools.cached_property
    def users_functions(self) -> list[Checked]:
        return [call.function for call in self.calls if isinstance(call.function, Checked)]

    def walked(self, pullback: Pullback, seeds: Sequence[Any], record: bool) -> list[NdArray]:
        if not mode.get().follows_values:
            return pullback(seeds, record)
        with taping():
            is_careful = self.users_functions or _has_large_results(pullback)
            return pullback(seeds, record) if is_careful else hopefully(lambda: pullback(seeds, record))

    def pull(self, seeds: Sequence[Any], record: bool) -> list[NdArray]:
        """The gradient of each argument, given that of each output."""
        return self.walked(self.pullback, seeds, record)

    @functools.cached_property
    def pushforward(self) -> Pullback:
        """A pullback `u -> Jᵀu` is linear, so its own pullback is `v -> Jv`."""
        probes = [tracked(array(np.ones(y.shape, np.result_type(y.dtype, 1.0)))) for y in self.outputs]
        (context := copy_context()).run(silence)
        return Pullback(context.run(self.pull, probes, record=True), [last_maker(probe) for probe in probes])

    def push(self, directions: Sequence[Any], record: bool) -> list[NdArray]:
        """The tangent of each output, given that of each argument."""
        return self.walked(self.pushforward, directions, record)

    def records(self, others: Sequence[NdArray] = ()) -> bool:
        return is_grad_enabled() and (self.sees_outside or any(x.requires_grad for x in others))

    def value(self) -> Any:
        return rebuild(self.y, [finished(y, self.records(), is_scalar(y)) for y in self.outputs])

    def auxiliary(self) -> Any:
        return finished_aux(self.aux, lambda x: self.was_recording and self.outside(history([maker(x)], self.start)))

    def like_arguments(self, grads: Sequence[NdArray], record: bool) -> Any:
        return rebuild(self.xs, [finished(g, record, is_scalar(x)) for g, x in zip(grads, self.given)])


def chosen(name: str, f: Callable[..., Any], argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`f` as a function of only the arguments at `argnums`, and those."""
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if any(not -len(args) <= n < len(args) for n in numbers):
        raise ValueError(f"{name}: argnums is {argnums}, but the call has {len(args)} positional arguments")
    numbers = [n % len(args) for n in numbers]
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"{name}: argnums {argnums} names an argument twice")

    def partial(*given: Any) -> Any:
        replaced = dict(zip(numbers, given))
        return f(*[replaced.get(n, arg) for n, arg in enumerate(args)], **kwargs)

    return partial, [args[n] for n in numbers]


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
    mode.get().effect("a backward pass runs")
    seed = starting_gradient(y, grad if grad is None else asarray(grad), "gradients")
    grads = Pullback([y], targets)([seed], create_graph)
    return [tracked(g) for g in grads] if create_graph else grads


def differentiated(name: str, f: Callable[..., Any], argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    """What the function that `grad` or `value_and_grad` returns does."""
    shortcut = getattr(type(f), "_off_the_tape", None)  # a compiled function has one
    if shortcut and not kwargs and type(argnums) is int and (both := shortcut(f, argnums, args)):
        return both[1] if name == "grad" else both
    run, grads = _gradient(name, f, argnums, args, kwargs, has_aux=False)
    return grads if name == "grad" else (run.value(), grads)


def differentiated_with_aux(name: str, f: Callable[..., Any], argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    run, grads = _gradient(name, f, argnums, args, kwargs, has_aux=True)
    return (grads, run.auxiliary()) if name == "grad" else ((run.value(), run.auxiliary()), grads)


def _gradient(name: str, f: Any, argnums: Argnums, args: Any, kwargs: Any, has_aux: bool) -> tuple[Run, Any]:
    run = Run(name, *chosen(name, f, argnums, args, kwargs), has_aux=has_aux)  # type: ignore[misc]
    if run.y is None or branches(run.y) is not None:
        raise TypeError(
            f"{name}: f must return one number, not {type(run.y).__name__}; see has_aux, kt.vjp and kt.jacobian"
        )
    (y,) = run.outputs
    if y.size != 1:
        raise ValueError(f"{name}: f must return one number, not shape {y.shape}; sum it, or use kt.jacobian")
    record = run.records()
    grads = run.like_arguments(run.pull([starting_gradient(y, None, name)], record), record)
    return run, grads if isinstance(argnums, Sequence) else grads[0]


def check_callable(name: str, f: Any) -> None:
    if not callable(f):
        raise TypeError(f"{name}: needs a function, got {type(f).__name__}; for a result, use kt.gradients(y, [x])")


def value_and_grad(
    f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the new function returns `(f(...), gradient)`, as `scipy.optimize.minimize(jac=True)` wants."""
    check_callable("value_and_grad", f)
    return functools.partial(differentiated_with_aux if has_aux else differentiated, "value_and_grad", f, argnums)


def grad(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function that gives the gradient of the real number `f(...)` with respect to the arguments at `argnums`.

    Arguments may be floats, arrays, and dicts, lists, tuples or dataclasses of them. The gradient has the same form.
    It is plain, unless it depends on a tracked array from outside: then it is an NdArray on the tape.

    With `has_aux`, `f` returns `(number, aux)` and the new function `(gradient, aux)`.

    >>> print(kt.grad(kt.grad(lambda x: x**3))(2.0))
    12.0
    """
    check_callable("grad", f)
    return functools.partial(differentiated_with_aux if has_aux else differentiated, "grad", f, argnums)


def _directions(name: str, what: str, tree: Any, given: Any, likes: Sequence[NdArray]) -> list[NdArray]:
    """The leaves of `given`, checked against the arrays `likes` that are the leaves of `tree`."""
    directions = [asarray(leaf) for leaf in matching_leaves(tree, given, f"{name}: the {what}")]
    for direction, like in zip(directions, likes):
        if direction.shape != like.shape:
            raise ValueError(f"{name}: a {what} has shape {direction.shape}, but belongs to shape {like.shape}")
        if direction.dtype.kind == "c" and like.dtype.kind != "c":
            raise TypeError(f"{name}: a {what} is complex, but belongs to an array of {like.dtype}")
    return directions


def vjp(f: Callable[..., Any], *xs: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*xs)`, and a function from a gradient of that result to the tuple of the gradients of `xs`.

    With `has_aux`, `f` returns `(result, aux)`, and `aux` comes third.

    >>> y, pullback = kt.vjp(np.square, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    run = Run("vjp", f, xs, has_aux)

    def pullback(cotangent: Any) -> Any:
        seeds = _directions("vjp", "cotangent", run.y, cotangent, run.outputs)
        record = run.records(seeds)
        return run.like_arguments(run.pull(seeds, record), record)

    return (run.value(), pullback, run.auxiliary()) if has_aux else (run.value(), pullback)


def jvp(f: Callable[..., Any], xs: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*xs)`, and how fast it changes as `xs` move along `tangents`.

    Both are tuples, with an entry for each argument. With `has_aux`, `f` returns `(result, aux)`, and `aux` is third.
    No tape is kept, so the memory does not grow with the length of `f`.

    >>> kt.jvp(np.square, (np.array([1.0, 2.0]),), (np.array([1.0, 10.0]),))
    (array([1., 4.]), array([ 2., 40.]))
    """
    if not isinstance(xs, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: xs and tangents must be tuples, as in kt.jvp(f, (x,), (v,))")
    given = [converted("jvp", x, "an argument") for x in leaves(tuple(xs))]
    directions = _directions("jvp", "tangent", tuple(xs), tangents, given)
    random_state = get_rng_state()
    with contextlib.suppress(NeedsTape):
        pushed = Pushed("jvp", f, xs, directions, has_aux)
        if not has_nan(pushed.tangents):  # a tangent of 0 may have met an infinite slope
            return (pushed.value(), rebuild(pushed.y, pushed.finished_tangents()), pushed.auxiliary())[: 2 + has_aux]
    with repeating(random_state), taping():
        run = Run("jvp", f, xs, has_aux)
        record = run.records(directions)
        moved = [finished(t, record, is_scalar(y)) for t, y in zip(run.push(directions, record), run.outputs)]
    return (run.value(), rebuild(run.y, moved), run.auxiliary())[: 2 + has_aux]


class Pushed:
    """One run of `f(*xs)` in forward mode. A direction may be None."""

    def __init__(self, name: str, f: Callable[..., Any], xs: Sequence[Any], directions: Sequence[Any], has_aux: bool):
        self.forward = forward = Forward()
        given = [converted(name, x, "an argument") for x in leaves(tuple(xs))]
        with taping():
            copies = [as_scalar(array(x, None if x.dtype.kind in "fc" else float), is_scalar(x)) for x in given]
        arguments = [as_scalar(forward.moving(x, t), is_scalar(a)) for x, t, a in zip(copies, directions, given)]
        with running(forward), recording():
            self.y, self.aux = split_aux(name, f(*rebuild(tuple(xs), arguments)), has_aux)
            self.outputs = [converted(name, y, "the result") for y in leaves(self.y)]
            found = [forward.tangent(y) for y in self.outputs]
            for x in leaves(self.aux):
                forward.tangent(x)  # which brings a view up to date
        self.tangents = [
            wrap(np.zeros(y.shape, np.result_type(y.dtype, 1.0))) if t is None else t
            for t, y in zip(found, self.outputs)
        ]

    def records(self, y: NdArray) -> bool:
        forward = self.forward
        return y.requires_grad and forward.outside_records and (forward.is_nested or forward.leads_outside(maker(y)))

    def value(self) -> Any:
        return rebuild(self.y, [finished(y, self.records(y), is_scalar(y)) for y in self.outputs])

    def auxiliary(self) -> Any:
        return finished_aux(self.aux, self.records)

    def finished_tangents(self) -> list[Any]:
        pairs = zip(self.tangents, self.outputs)
        return [
            finished(t.copy("K"), self.records(y) or (t.requires_grad and is_grad_enabled()), is_scalar(y))
            for t, y in pairs
        ]


def hvp(f: Callable[..., Any], x: Any, v: Any) -> Any:
    """The Hessian of the number `f(x)` times `v`, for the price of a few gradients and without forming the Hessian.

    >>> kt.hvp(lambda x: np.sum(x**3), np.array([1.0, 2.0]), np.array([1.0, 1.0]))
    array([ 6., 12.])
    """
    run = Run("hvp", grad(f), (x,))
    directions = _directions("hvp", "direction", x, v, run.given)
    record = run.records(directions)
    return run.like_arguments(run.pull(directions, record), record)[0]  # a Hessian is symmetric
