"""`Program`: what a function did to its arrays, as a list of steps."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.array import NdArray, asarray
from ..core.function import Function
from ..core.recording import is_grad_enabled, recording
from ..support import trees
from ..support.lines import Line, users_line
from ..support.scope import Scope, ScopeNames
from ..support.types import Shape
from ..transforms.containers import matching_leaves


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    """An array in a program: an input, the result of a step, or one that the function `held`, such as a parameter."""

    number: int
    shape: Shape
    dtype: np.dtype[Any]
    tracked: bool
    scalar: bool  # true where NumPy would have a scalar and not a 0-d array
    held: NdArray | None = None
    fixed: bool = False  # true if what is held is a copy of plain numbers, which nothing can change

    def __repr__(self) -> str:
        return f"%{self.number}"


@dataclasses.dataclass(eq=False, slots=True)
class Step:
    """`result = op(*args, **kwargs)`, with a Value in place of each array.

    The `op` is a Function, or one of NumPy's or kaiten's functions. In the second case `parts` holds the steps that it
    took, unless it looked at its inputs' numbers and so might take others next time.
    """

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    records: bool  # false under `no_grad`
    scope: Scope | None
    line: Line
    parts: list[Step] | None = None
    checks: bool = False  # true if it must run though its result is unused: it tests a branch, or its shape may vary
    effects: list[Any] = dataclasses.field(default_factory=list)  # the generators it draws from and arrays it updates

    @property
    def name(self) -> str:
        return self.op.name if isinstance(self.op, Function) else str(self.op.__name__).lstrip("_")

    @property
    def place(self) -> str:
        """The layer that took this step, and the user's line unless that only calls a model of kaiten's own."""
        if self.scope is None:
            return f"at {self.line}"
        is_ours = all(type(scope.module()).__module__.startswith("kaiten.") for scope in self.scope.chain())
        return f"in layer {ScopeNames().label(self.scope)}" + f", at {self.line}" * (not is_ours)

    @property
    def inputs(self) -> list[Value]:
        return values_in((self.args, self.kwargs))

    @property
    def outputs(self) -> list[Value]:
        return values_in(self.result)

    def arguments(self) -> dict[str, Any]:
        """A function's arguments by name, with their defaults."""
        bound = inspect.signature(self.op).bind(*self.args, **self.kwargs)
        bound.apply_defaults()
        return bound.arguments

    def run(self, arrays: dict[Value, Any]) -> None:
        """Take this step on the tape, and add its results to `arrays`."""
        if self.records and isinstance(self.op, Function) and type(self.result) is Value and not self.checks:
            flat = [x if type(x) is not Value else arrays.get(x, x.held) for x in self.args]
            arrays[self.result] = self.op(*flat)  # the usual case, with no trees
            return
        args, kwargs = fill((self.args, self.kwargs), arrays)
        with recording(self.records and is_grad_enabled()):
            result = self.op(*args, **kwargs)
        for value, y in zip(trees.leaves(self.result), trees.leaves(result)):
            if isinstance(value, Value):
                arrays[value] = y = asarray(y)
                if y.shape != value.shape:
                    raise Diverged(f"the shape of {self.name}'s result depends on the data", self.line)

    def __str__(self) -> str:
        arguments = [*map(_brief, self.args), *(f"{key}={_brief(item)}" for key, item in self.kwargs.items())]
        results = ", ".join(f"{value} {value.shape}" for value in self.outputs)
        return f"{results}{' = ' * bool(results)}{self.name}({', '.join(arguments)})"


def _brief(item: Any) -> str:
    return f"array{item.shape}" if isinstance(item, np.ndarray) else repr(item)


def values_in(tree: Any) -> list[Value]:
    return [leaf for leaf in trees.leaves(tree) if isinstance(leaf, Value)]


def fill(tree: Any, arrays: dict[Value, Any]) -> Any:
    """`tree` with an array in place of each Value."""
    return trees.map_leaves(lambda leaf: arrays.get(leaf, leaf.held) if isinstance(leaf, Value) else leaf, tree)


class Obstacle(NamedTuple):
    what: str
    line: Line
    value: Value | None = None  # that was read, or the input that was written to

    def __str__(self) -> str:
        return f"{self.what}, at {self.line}"


class Diverged(ValueError):
    """With these numbers, the function would not take the steps that were recorded."""

    def __init__(self, what: str, line: Line) -> None:
        super().__init__(Obstacle(what, line))


class Unexpected(Diverged):
    """These numbers need a careful way that the recorded ones did not. Others may be replayed again."""


def unexpected(condition: NdArray) -> None:
    """This step stands for `rarely(condition)`, and checks that it is still false."""
    if condition.data.any():
        raise Unexpected("these numbers need care that the recorded ones did not", users_line())


def branch(condition: NdArray, taken: bool, line: Line) -> None:
    """This step stands for an `if` on an array, and checks that it would go the same way."""
    if bool(condition) != taken:
        raise Diverged("a branch depends on a value", line)


def needed(steps: Sequence[Step], results: Iterable[Value], effects: bool = True) -> list[Step]:
    """The steps that lead to `results`, those that check something, and unless told otherwise those with effects."""
    live, kept = set(results), []
    for step in reversed(steps):
        if step.checks or (effects and step.effects) or not live.isdisjoint(step.outputs):
            live.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def expanded(steps: Iterable[Step], whole: Callable[[Step], bool] = lambda _: False) -> Iterator[Step]:
    """The steps, with its parts in place of each that has them and is not wanted `whole`."""
    for step in steps:
        if step.parts is None or whole(step):
            yield step
        else:
            yield from expanded(step.parts, whole)


@dataclasses.dataclass(repr=False)
class Program:
    """What `kt.trace` returns. Print it to read it, and call it to run it on other arrays of the same shapes.

    `obstacles` lists what the function did that the steps cannot repeat, such as `.item()`.
    """

    inputs: list[Value]
    steps: list[Step]
    result: Any
    obstacles: list[Obstacle]
    _arguments: Any  # the examples, with a Value in place of each array
    _overwrites: list[Obstacle]  # writes to the inputs
    _modules: list[tuple[Scope, Any]]  # each run of a module with its result, in the order in which they ended
    # What the steps repeat rightly only for inputs that are tracked as these were.
    _untaped: Sequence[Obstacle] = dataclasses.field(default=(), init=False)

    @property
    def outputs(self) -> list[Value]:
        return values_in(self.result)

    def __call__(self, *args: Any) -> Any:
        if obstacles := self.obstacles + self._overwrites:
            raise ValueError(f"this program cannot be run, because {obstacles[0]}")
        given, form = [], trees.map_leaves(id, trees.unboxed(self._arguments))
        for traced, x in zip(trees.leaves(self._arguments), matching_leaves(form, args, "the arguments")):
            if isinstance(traced, Value):
                given.append(asarray(x))
            elif is_array(x) or x != traced:
                raise ValueError(f"this program was traced for the setting {traced!r}, but was given {x!r}")
        found, wanted = ([f"{x.dtype}{x.shape}" for x in arrays] for arrays in (given, self.inputs))
        if found != wanted:
            raise ValueError(f"this program was traced for {', '.join(wanted)}, but was given {', '.join(found)}")
        if self._untaped and any(x.requires_grad > value.tracked for x, value in zip(given, self.inputs)):
            raise ValueError(f"this program was traced for untracked arrays and needs such, because {self._untaped[0]}")
        arrays: dict[Value, Any] = dict(zip(self.inputs, given))
        for step in expanded(self.steps):
            step.run(arrays)
        return fill(self.result, arrays)

    def __repr__(self) -> str:
        held = {value: None for step in self.steps for value in step.inputs if value.held is not None}
        lines = [f"{v} {v.shape} = {'input' if v.held is None else 'held'}, {v.dtype}" for v in (*self.inputs, *held)]
        lines += [*map(str, self.steps), f"return {trees.unboxed(self.result)}"]
        lines += [f"obstacle: {o}" for o in self.obstacles[:10]]
        return "\n".join(lines)


def is_array(x: Any) -> bool:
    return isinstance(x, NdArray) or (isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biufc")
