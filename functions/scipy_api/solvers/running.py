"""Runs a solver on plain numbers, once for each example of a vmap, and notes which tracked arrays it meets."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kaiten.core.access import maker, unwrap
from kaiten.core.array import NdArray, plain, wrap
from kaiten.core.function import Op
from kaiten.core.interpreter import EAGER, Interpreter, mode, running
from kaiten.core.peeking import constant, maybe, not_finite, rarely
from kaiten.core.recording import is_grad_enabled, recording
from kaiten.core.tape import clock
from kaiten.core.views import identity
from kaiten.support import trees
from kaiten.transforms.batching import Batching
from kaiten.transforms.looping import MappedError, depends_on_shape

from ...operators.dispatch import CONSTANT
from ..standing import has_ndarray, standing_for

Arguments = dict[str, Any]


class Example(Interpreter):
    """Runs code for one example of each vmap, wherever that code gets its arrays from.

    While `shift` is not 0, the tracked arrays from outside are moved by that much, in a fixed random direction.
    """

    def __init__(self, solved: Solved, chosen: dict[Batching, int]) -> None:
        super().__init__(next((each for each in mode.get().stack() if isinstance(each, Example)), EAGER))
        self.solved, self.chosen, self.shift = solved, chosen, 0.0
        self.picked: dict[object, NdArray] = {}
        self.directions: dict[object, Any] = {}
        self.random = np.random.default_rng(0)

    def direction(self, scale: Any) -> Any:
        """Random steps of about the size of each element of `scale`, or of its largest where that is 0."""
        scale = np.where(np.isfinite(scale), abs(scale), 0)
        sizes = self.random.uniform(0.5, 1, scale.shape) * self.random.choice([-1, 1], scale.shape)
        return (sizes * np.where(scale > 0, scale, scale.max(initial=0) or 1)).astype(scale.dtype)

    def seen(self, x: Any) -> Any:
        if not isinstance(x, NdArray):
            return x
        is_source = (call := maker(x)) is not None and call.order < self.solved.start
        if not (is_source or self.solved.batchings):
            return x
        if (key := identity(x)) not in self.picked:
            self.picked[key] = self.pick(x)
        own = self.picked[key]
        if is_source:
            self.solved.sources[key] = x
        if not (is_source and self.shift):
            return own
        if key not in self.directions:
            self.directions[key] = self.direction(unwrap(own))
        return self.pass_down(operator.add, own, self.shift * self.directions[key])

    def pick(self, x: NdArray) -> NdArray:
        index: list[int] = []
        for batching in self.solved.batchings:  # from the innermost, whose shadow may be mapped by the next
            if (shadow := batching.shadow(x)) is not None:
                self.solved.varies_with.add(batching)
                x, index = shadow, [self.chosen.get(batching, 0), *index]
        return self.pass_down(lambda: x[(*index, ...)].copy()) if index else x

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        if not hasattr(op, "change"):
            return self.below.apply(op, [*map(self.seen, inputs)])
        if any(batching.shadow(inputs[0]) is not None for batching in self.solved.batchings):
            raise MappedError("a solver's function writes to a mapped array", "Make a new array in each call", True)
        return self.below.apply(op, [inputs[0], *map(self.seen, inputs[1:])])

    def call(self, function: Any, run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function in CONSTANT or function in (constant, maybe, rarely, not_finite):  # any other comes to `apply`
            args, kwargs = trees.map_leaves(self.seen, (args, kwargs))
        return self.below.call(function, run, args, kwargs)

    def read(self, x: NdArray, how: str) -> None:
        for batching in self.solved.batchings:
            if batching.shadow(x) is not None:
                batching.read(x, how)  # which raises
        self.seen(x)
        self.below.read(x, how)


def numbers(tree: Any) -> Any:
    """`tree` with plain copies of its NdArrays. The copy is an op, so that an `Example` has its say."""
    if not has_ndarray(tree):
        return tree
    return trees.map_leaves(lambda x: plain(x.copy())[()] if isinstance(x, NdArray) else x, tree)


def for_scipy(argument: Any) -> Any:
    """An argument in which arrays are plain, and functions give plain results."""
    if type(argument) in (list, tuple):
        return type(argument)(map(for_scipy, argument))
    if type(argument) is dict:
        return {key: value if key in ("args", "kwargs") else for_scipy(value) for key, value in argument.items()}
    if hasattr(argument, "lb"):  # bounds, or a constraint
        vars(argument := copy.copy(argument)).update(for_scipy(vars(argument)))
    elif callable(argument) and not isinstance(argument, type):
        return functools.wraps(argument)(lambda *args, **kwargs: numbers(argument(*args, **kwargs)))
    return numbers(argument) if isinstance(argument, NdArray) else argument


class Solved:
    """What `solve(example)` gives for each example. It sees plain numbers, and records nothing."""

    def __init__(self, name: str, solve: Callable[[Example], Any]) -> None:
        mode.get().effect(f"{name} runs, whose steps depend on the numbers")
        self.name, self.start, self.records = name, clock(), is_grad_enabled()
        self.batchings = [each for each in mode.get().stack() if isinstance(each, Batching)]
        if not all(batching.size for batching in self.batchings):
            raise MappedError(f"{name} is given no example", "Map it over at least one", True)
        self.varies_with: set[Batching] = set()
        self.sources: dict[object, NdArray] = {}  # the tracked arrays that it has met
        self.levels: list[Batching] = []  # the vmaps that matter, from the outermost
        self.results = self.each(solve)
        while len(self.levels) < len(self.varies_with):
            self.levels = [batching for batching in self.batchings[::-1] if batching in self.varies_with]
            self.results = self.each(solve)

    @property
    def is_tracked(self) -> bool:
        return self.records and bool(self.sources)

    def each(self, action: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
        """`action(example, ...)` for each example, with its entry of each of `columns`."""
        results = []
        for index, *entries in zip(itertools.product(*(range(level.size) for level in self.levels)), *columns):
            example = Example(self, dict(zip(self.levels, index)))
            with running(example), recording(False):
                results.append(action(example, *entries))
        return results

    def joined(self, values: Sequence[Any]) -> Any:
        """One value for each example, as one value whose arrays are mapped."""
        first = values[0]
        if len(values) == 1:
            return first
        if isinstance(first, dict):
            result = copy.copy(first)
            result.update({key: self.joined([value.get(key) for value in values]) for key in first})
            return result
        if type(first) in (list, tuple):
            if any(len(value) != len(first) for value in values):
                raise depends_on_shape(self.name)
            return type(first)(map(self.joined, zip(*values)))
        if not all(isinstance(value, np.ndarray | np.number | np.bool_ | int | float | complex) for value in values):
            return first if all(isinstance(v, str | None) and v == first for v in values) else list(values)
        if any(np.shape(value) != np.shape(first) for value in values):
            raise depends_on_shape(self.name)
        if all(np.array_equal(value, first) for value in values):
            return first
        x = wrap(np.stack(values).reshape(*(level.size for level in self.levels), *np.shape(first)))
        for level in self.levels:
            x = level.pass_down(level.first_of, x)
        return x


def stand_in(function: Any, rule: Callable[[Solved, Any, Arguments], Any]) -> Any:
    """SciPy's `function`. Where it meets a tracked array, `rule(solved, result, arguments)` gives the result anew."""
    signature = inspect.signature(function)

    def solve(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs)

        def run(_: Example) -> Any:
            bound = inspect.BoundArguments(signature, for_scipy(dict(given.arguments)))
            return function(*bound.args, **bound.kwargs)

        solved = Solved(function.__name__, run)
        result = solved.joined(solved.results)
        if not solved.is_tracked:
            return result
        given.apply_defaults()
        return rule(solved, result, dict(given.arguments))

    return standing_for(function, solve)


def with_args(f: Callable[..., Any], args: Any) -> Callable[..., Any]:
    """`f` with SciPy's `args` after its own."""
    extra = args if isinstance(args, tuple) else () if args is None else (args,)
    return lambda *own: f(*own, *extra)
