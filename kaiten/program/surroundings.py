"""What a function can reach besides its arguments, so that a recording can tell when it has gone stale.

That is the variables and attributes that its code names, and so on through the functions, modules, containers and plain
arrays that those hold.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import random
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import trees
from ..core.array import NdArray
from ..core.saved import sample
from ..nn import Module

MOST_OBJECTS = 20_000
MOST_COMPARED_BYTES = 1 << 20  # of a larger plain array, only a sample of the elements is watched


@functools.cache
def _is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    return package in ("kaiten", "numpy", "scipy", "numba") or package in sys.stdlib_module_names


def _names_in(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(c) for c in code.co_consts if isinstance(c, types.CodeType)))


def _cell_values(cells: Iterable[Any]) -> list[Any]:
    values = []
    for cell in cells:
        try:
            values.append(cell.cell_contents)
        except ValueError:  # not yet assigned
            values.append(None)
    return values


def _entries(mapping: Any, names: list[str]) -> list[Any]:
    return [*map(mapping.get, names)]


def _content(a: Any) -> bytes:
    return a.tobytes() if a.nbytes <= MOST_COMPARED_BYTES else sample(a)


def _state(generator: Any) -> str:
    if isinstance(generator, random.Random):
        return str(hash(generator.getstate()))
    state = generator.bit_generator.state if hasattr(generator, "bit_generator") else generator.get_state(False)
    return repr(trees.map_leaves(lambda x: x.tobytes() if isinstance(x, np.ndarray) else x, state))


class Surroundings:
    def __init__(self, *roots: Any) -> None:
        self.readers: list[tuple[Callable[[], Any], list[Any]]] = []  # each with what it gave
        self.arrays: list[tuple[Any, bytes]] = []
        self.generators: list[Any] = [random.random.__self__, np.random.mtrand._rand]  # type: ignore[attr-defined]
        self.names: set[str] = set()
        self.seen: dict[int, Any] = {}
        self.waiting = list(roots)
        self.objects: list[Any] = []  # put off until all the code that might name their attributes has been read
        while (self.waiting or self.objects) and len(self.seen) < MOST_OBJECTS:
            if self.waiting:
                self.visit(self.waiting.pop())
            else:
                self.watch_attributes(self.objects.pop())
        self.states = [*map(_state, self.generators)]

    def watch(self, read: Callable[[], Any]) -> None:
        if (values := list(read())) or not isinstance(read, functools.partial):
            self.readers.append((read, values))
            self.waiting += values

    def visit(self, x: Any) -> None:
        if x is None or isinstance(x, int | float | str | NdArray) or id(x) in self.seen:
            return
        self.seen[id(x)] = x
        if isinstance(x, np.ndarray):
            self.arrays += [(x, _content(x))] * (not x.dtype.hasobject)
        elif isinstance(x, np.random.Generator | np.random.RandomState | random.Random):
            self.generators.append(x)
        elif isinstance(x, tuple):
            self.waiting += x
        elif isinstance(x, list | dict):
            self.watch(x.values if isinstance(x, dict) else x.copy)
        elif isinstance(x, types.MethodType):
            self.waiting += x.__func__, x.__self__
        elif isinstance(x, functools.partial):
            self.waiting += x.func, x.args, x.keywords
        elif isinstance(x, types.FunctionType):
            self.watch(functools.partial(_cell_values, x.__closure__ or ()))
            if not _is_library(x.__globals__.get("__name__")):
                self.names |= (names := _names_in(x.__code__))
                self.watch(functools.partial(_entries, x.__globals__, sorted(names & set(x.__globals__))))
                self.waiting += x.__defaults__, x.__kwdefaults__
        elif "_recordings" in getattr(x, "__dict__", ()):  # another compiled function
            self.waiting.append(x.__wrapped__)
        elif isinstance(x, Module | types.SimpleNamespace):
            self.objects.append(x)
            self.waiting.append(type(x))
        elif not _is_library(x.__name__ if isinstance(x, types.ModuleType) else getattr(x, "__module__", "builtins")):
            self.objects += x.__mro__[:-1] if isinstance(x, type) else [x]
            self.waiting.append(type(x))
            if isinstance(x, type):
                self.waiting += [getattr(x, name, None) for name in ("forward", "__call__")]

    def watch_attributes(self, x: Any) -> None:
        with contextlib.suppress(TypeError):  # it has no __dict__
            attributes = vars(x)
            if isinstance(x, Module) and any(_is_library(cls.__module__) for cls in type(x).__mro__[:-2]):
                self.watch(attributes.values)  # kaiten's own layers may read any of theirs
            elif not (isinstance(x, type) and _is_library(x.__module__)):
                own = {name for name, value in attributes.items() if name in self.names or isinstance(value, Module)}
                own |= {"training"} if isinstance(x, Module) else set()
                self.watch(functools.partial(_entries, attributes, sorted(own - {"__init__"})))

    def are_unchanged(self) -> bool:
        for read, values in self.readers:
            if len(now := read()) != len(values) or not all(map(operator.is_, now, values)):
                return False
        return all(_content(a) == content for a, content in self.arrays)

    def side_effect(self, repeated: Iterable[Any]) -> str | None:
        """What the function has done here that a replay would not, given the generators that it would draw from."""
        own = set(map(id, repeated))
        if "default_rng" in self.names or any(
            id(generator) not in own and _state(generator) != state
            for generator, state in zip(self.generators, self.states)
        ):
            return "it draws from a random generator itself; pass the numbers in, or use kaiten's random layers"
        for read, values in self.readers:
            new = [x for x, old in zip(read(), [*values, *[None] * len(read())]) if x is not old]
            if any(isinstance(x, NdArray | np.ndarray) for x in trees.leaves(new)):
                return "it stores an array in a variable, an attribute or a container outside itself"
        return (
            None if all(_content(a) == content for a, content in self.arrays) else "it changes a plain array in place"
        )
