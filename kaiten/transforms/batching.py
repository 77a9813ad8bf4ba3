"""The interpreter behind `kt.vmap`.

The function runs once, on the first example, so shapes, dtypes, views and the tape are all as they would be in a loop.
Each mapped value has a shadow that holds every example, along a new first axis. An op is applied to the example, and by
its rule to the shadows; only that second application reaches the interpreters below.

So a gradient that is taken inside walks the example's tape, with rules that are batched like any other code, while a
`.backward()` from outside walks the tape of the shadows. What has no rule, or has to read numbers, runs in a loop.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..core.access import as_scalar, last_identity, unwrap
from ..core.array import NdArray, asarray, wrap
from ..core.function import RECORDER, Function, Op
from ..core.interpreter import BRANCH, EAGER, Interpreter, mode, under
from ..core.kinds import Elementwise
from ..core.peeking import constant, maybe, not_finite, rarely
from ..core.random import draw
from ..core.table import FUNCTIONS, UFUNCS, provides
from ..core.tape import Call, RunRule, Seeds
from ..core.views import Detach, Viewing, identity
from ..guards.user_function import Checked
from ..support import trees
from .following import Shadowing, call_behind, outputs_of, private_writes
from .looping import Looped, MappedError, Ticketed, in_a_loop, rule_in_a_loop


class Batch(NamedTuple):
    """The inputs of one op or function, for its rule."""

    size: int
    xs: list[Any]  # each is a shadow, or else as it was given
    mapped: list[bool]
    result: Any  # for one example
    examples: Sequence[Any]
    interpreter: Batching

    def aligned(self, ndim: int, positions: Sequence[int] | None = None) -> list[Any]:
        """The inputs, with the examples of the mapped ones filled up to `ndim` axes, so that all broadcast rightly."""
        return [
            x.reshape(self.size, *[1] * (ndim + 1 - x.ndim), *x.shape[1:]) if self.mapped[i] and x.ndim <= ndim else x
            for i in (range(len(self.xs)) if positions is None else positions)
            for x in [self.xs[i]]
        ]

    def whole(self, position: int) -> Any:
        """One input with a batch axis, mapped or not."""
        x = self.xs[position]
        return x if self.mapped[position] else np.broadcast_to(asarray(x), (self.size, *np.shape(x)))

    def wholes(self) -> list[Any]:
        return [self.whole(position) for position in range(len(self.xs))]

    def composed(self, f: Callable[..., Any]) -> Any:
        """The batch's result, from `f`, which does to one example in other ops what this op does."""
        interpreter = self.interpreter
        return trees.map_leaves(interpreter.spread, under(interpreter, f, *self.examples))


@functools.singledispatch
def batch_rule(op: Op, batch: Batch) -> Any:
    """The op's result for all examples, or NotImplemented for a loop. `functions/batching.py` has most rules."""
    return NotImplemented


@batch_rule.register
def _elementwise(op: Elementwise, batch: Batch) -> Any:
    return mode.get().apply(op, batch.aligned(batch.result.ndim))


@batch_rule.register
def _detach(op: Detach, batch: Batch) -> Any:
    return batch.xs[0].detach()


# Rules for functions with no gradient, which are not made of ops. Each takes the Batch of the arrays among the
# arguments, the function, and its arguments with shadows in their place. The key np.ufunc serves all that have no op.
FUNCTION_RULES: dict[Any, Callable[..., Any]] = {}

# These ask only about shapes and dtypes, which all examples share.
ABOUT_FORM = {np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj, np.common_type}
ABOUT_FORM |= {np.may_share_memory, np.shares_memory, np.array_repr, np.array_str, np.array2string}


class Batching(Shadowing):
    def __init__(self, size: int, randomness: str) -> None:
        super().__init__()
        self.size, self.randomness = size, randomness
        # By id, the memory of arrays made inside the function for it to fill. They may start to vary over the batch.
        self.blanks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def mapped(self, example: NdArray, shadow: NdArray) -> NdArray:
        """Make `example` stand for all of `shadow`."""
        self.shadows[key := identity(example)] = shadow
        _Strays.watch(key)
        return example

    def first_of(self, shadow: NdArray) -> NdArray:
        """A new mapped value."""
        first = shadow[0] if self.size else shadow.sum(0).astype(shadow.dtype)
        example = RECORDER.apply(_Unbound(), [first])  # it is tracked if the shadow is, but no interpreter knows it
        return self.mapped(as_scalar(example, not example.ndim), shadow)

    def spread(self, x: Any) -> Any:
        """All examples of `x`, mapped or not."""
        shadow = self.shadow(x)
        return self.pass_down(np.broadcast_to, asarray(x), (self.size, *np.shape(x))) if shadow is None else shadow

    def batch(self, inputs: Sequence[Any], shadows: Sequence[NdArray | None], result: Any) -> Batch:
        xs = [x if shadow is None else shadow for x, shadow in zip(inputs, shadows)]
        return Batch(self.size, xs, [shadow is not None for shadow in shadows], result, inputs, self)

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        shadows = [self.shadow(x) for x in inputs]
        if all(shadow is None for shadow in shadows):
            return self.below.apply(op, inputs)
        is_write = hasattr(op, "change")
        if is_write and shadows[0] is None and not (private_writes.get() or id(unwrap(inputs[0])) in self.blanks):
            raise MappedError(
                "a mapped value is written into an array that is the same for every example",
                "Make that array from a mapped one, as in np.zeros_like(x, shape=...), or with kaiten.numpy's zeros; "
                "or write y = y + x for y += x",
            )
        if is_write:
            shadows[0] = self.spread(inputs[0])
            shadows[0] = self.pass_down(
                self.to_write_to, inputs[0], shadows[0], inputs[0]
            )  # before the example changes
        result = RECORDER.apply(op, inputs)
        batch = self.batch(inputs, shadows, result)
        if (batched := self.pass_down(batch_rule.dispatch(type(op)), op, batch)) is NotImplemented:
            batched = self.pass_down(in_a_loop, op, batch.xs, batch.mapped, self.size, result)
        for y, shadow in zip(outputs_of(result), outputs_of(batched)):
            if y.dtype != shadow.dtype:  # as when only some of the matrices have real eigenvalues
                raise MappedError(
                    f"the dtype of {op.name}'s result depends on a mapped value", "Make its input complex"
                )
            is_exposed = (
                self.private and isinstance(op, Viewing) and not np.may_share_memory(unwrap(y), unwrap(inputs[0]))
            )
            self.mapped(y, self.pass_down(shadow.copy) if is_exposed else shadow)
        if is_write:
            self.private[identity(result)] = self.private.pop(identity(inputs[0]))
        elif self.private and not isinstance(op, Viewing) and (call := call_behind(result)):
            self.respect_saved(call, shadows)
        return result

    def call(self, function: Any, run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if hasattr(function, "forward"):  # a Module, whose code may be the user's
            return run(*args, **kwargs)
        arrays = [x for x in trees.leaves((args, kwargs)) if isinstance(x, NdArray | np.ndarray)]
        shadows = [self.shadow(x) for x in arrays]
        if function is draw and (result := self.draw(*args)) is not None:
            return result
        if all(shadow is None for shadow in shadows):
            return self.below.call(function, run, args, kwargs)
        if function is constant:
            return args[0].detach()
        if function in (maybe, rarely, not_finite):
            return self.pass_down(function, shadows[0])
        if function in ABOUT_FORM:
            return under(RECORDER, run, *args, **kwargs)

        def with_arrays(replacements: Sequence[Any]) -> Any:
            remaining = iter(replacements)
            return trees.map_leaves(
                lambda x: next(remaining) if isinstance(x, NdArray | np.ndarray) else x, (args, kwargs)
            )

        is_pointwise = type(function) is np.ufunc and function.signature is None and function not in UFUNCS
        rule = FUNCTION_RULES.get(np.ufunc if is_pointwise and function not in FUNCTIONS else function)
        if rule is not None and kwargs.get("out") is None:
            result = under(RECORDER, run, *args, **kwargs)
            batched = self.pass_down(rule, self.batch(arrays, shadows, result), function, with_arrays)
            if batched is not NotImplemented:
                pairs = zip(trees.leaves(result), trees.leaves(batched))
                return trees.rebuild(result, [self.mapped(_owned(y), _owned(shadow)) for y, shadow in pairs])
        try:
            return run(*args, **kwargs)
        except MappedError as error:
            if kwargs.get("out") is not None or error.is_final:
                raise
            reason = error

        def one_example(*xs: Any) -> Any:
            args, kwargs = with_arrays(xs)
            return mode.get().call(function, run, args, kwargs)

        return Looped(getattr(function, "__name__", "a function"), one_example, reason).whole(arrays)

    def draw(self, rng: Any, shape: tuple[int, ...], dtype: Any, *rest: Any) -> NdArray | None:
        """Random numbers that differ between the examples, if they are to. `rest` is the sampler and its parameters."""
        if isinstance(rng, int):
            return None
        batch = self.batch(rest, [self.shadow(x) for x in rest], None)
        if self.randomness == "different":
            drawn = self.pass_down(lambda: draw(rng, (self.size, *shape), dtype, *batch.aligned(len(shape))))
            return self.first_of(asarray(drawn))
        if self.randomness == "error":
            raise _undeclared_draw()
        if any(batch.mapped):
            what = "the examples are to share a draw, but its distribution depends on a mapped value"
            raise MappedError(what, 'Pass randomness="different"', is_final=True)
        return None

    def rules(self, run_rule: RunRule, used: Seeds) -> RunRule:
        private_writes.set(True)  # for this backward pass alone

        def or_in_a_loop(call: Call, copy: Call, grad: Any) -> Sequence[Any]:
            stack = copy.stack.copy()
            try:
                if not isinstance(call.function, Looped):
                    return run_rule(call, copy, grad)
                if all(self.shadow(x) is None for x in trees.leaves((grad, getattr(copy, "inputs", ())))):
                    return run_rule(call, copy, grad)
            except MappedError as error:
                if error.is_final:
                    raise
            copy.function, copy.stack = call.function, stack
            return rule_in_a_loop(copy, grad)

        return self.below.rules(or_in_a_loop, used)

    def read(self, x: NdArray, how: str) -> None:
        if self.shadow(x) is None:
            self.below.read(x, how)
        elif how == BRANCH:
            raise MappedError("a branch depends on a mapped value", "Compute both sides, and choose with np.where")
        elif how == ".backward()":
            raise MappedError("backward is called on a mapped value", "Use kt.grad inside, or call it on vmap's result")
        else:
            raise MappedError(
                f"{how} takes the numbers of one example out of a mapped value",
                "Keep it an NdArray: use np.stack for np.array, kt.array(table)[i] for table[i], and assign into "
                "np.zeros_like(x) rather than np.zeros(n). kaiten.numpy's array and zeros do work here",
            )

    def effect(self, what: str, target: Any = None) -> None:
        if self.shadow(target) is not None:
            raise MappedError(f"{what}, and it is mapped", "Compute a new array in its place", is_final=True)
        if isinstance(target, np.random.Generator) and self.randomness != "same":
            raise _undeclared_draw()
        self.below.effect(what, target)


def _undeclared_draw() -> MappedError:
    return MappedError(
        "random numbers are drawn",
        'Pass randomness="same" or, for kaiten.random and the random layers, "different"; or call model.eval()',
        is_final=True,
    )


@provides("checked")
def _checked(function: Function) -> Checked:
    is_mapping = mode.get().follows_values and any(type(each) is Batching for each in mode.get().stack())
    return Ticketed(function) if is_mapping else Checked(function)


def _owned(x: Any) -> NdArray:
    return x if isinstance(x, NdArray) else wrap(np.array(x) if isinstance(x, np.ndarray) else np.asarray(x)[()])


class _Unbound(Op):
    def forward(self, call: Call, x: Any) -> Any:
        return x.copy("K")

    def backward(self, call: Call, grad: Any) -> Any:
        raise MappedError(
            "a gradient is taken through a mapped argument, to an array from outside",
            "Take it of the function's own arguments with kt.grad, or outside vmap",
            is_final=True,
        )


class _Strays(Interpreter):
    """Lies on `EAGER` while mapped values exist. One that comes here has left its vmap, and holds only one example."""

    alive: ClassVar[Any] = weakref.WeakSet()

    @classmethod
    def watch(cls, key: object) -> None:
        cls.alive.add(key)
        if type(EAGER.below) is not cls:
            EAGER.rest_on(cls(EAGER.below))

    def check(self, inputs: Sequence[Any]) -> None:
        if not self.alive:
            EAGER.rest_on(self.below)
        elif any(isinstance(x, NdArray) and last_identity(x) and last_identity(x) in self.alive for x in inputs):
            raise MappedError(
                "a mapped value is used after its vmap has returned, or in another thread",
                "Return it from the mapped function",
                is_final=True,
            )

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        self.check(inputs)
        return self.below.apply(op, inputs)

    def read(self, x: NdArray, how: str) -> None:
        self.check([x])
        self.below.read(x, how)
