"""What a function can reach besides its arguments, so that a recording can tell when it has gone stale.

That is the variables and attributes that its code names, and so on through the functions, modules, containers and plain
arrays that those hold.
"""

from __future__ import annotations

import functools
import io
import operator
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .. import trees
from ..core.array import NdArray
from ..core.saved import sample
from ..nn import Module

_DRAWS = {name for name in dir(np.random.Generator) if not name.startswith("_")}
MOST_OBJECTS = 20_000
MOST_COMPARED_BYTES = 1 << 20  # of a larger plain array, only a sample of the elements is watched


@functools.cache
def _is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    return package in ("kaiten", "numpy", "scipy", "numba") or package in sys.stdlib_module_names


def _names_in(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(c) for c in code.co_consts if isinstance(c, types.CodeType)))


def _strings_in(code: types.CodeType) -> set[str]:
    nested = (_strings_in(c) for c in code.co_consts if isinstance(c, types.CodeType))
    return {c for c in code.co_consts if isinstance(c, str) and c.isidentifier()}.union(*nested)


def _runs_unnamed(name: str, method: Any) -> bool:
    return callable(method) and (name == "forward" or (name.startswith("__") and not name.endswith("init__")))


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
        self.names = {"param_groups"}  # which an optimizer's `lr` reads
        self.seen: dict[int, Any] = {}
        self.waiting = list(roots)
        self.objects: list[Any] = []
        self.doubt: str | None = None
        while self.waiting and not self.doubt:  # an attribute may lead to code that names more attributes
            while self.waiting and not self.doubt:
                self.visit(self.waiting.pop())
            attributes = [reader for x in self.objects if (reader := self.attribute_reader(x))]
            self.waiting += [value for read in attributes for value in read() if self.is_new(value)]
        self.readers += [(read, list(read())) for read in attributes]
        self.states = [*map(_state, self.generators)]

    def is_new(self, x: Any) -> bool:
        return not (x is None or isinstance(x, int | float | str) or id(x) in self.seen)

    def watch(self, read: Callable[[], Any]) -> None:
        if (values := list(read())) or not isinstance(read, functools.partial):
            self.readers.append((read, values))
            self.waiting += values

    def visit(self, x: Any) -> None:
        if not self.is_new(x):
            return
        self.seen[id(x)] = x
        if len(self.seen) > MOST_OBJECTS:
            self.doubt = f"it can reach over {MOST_OBJECTS} objects, too many to watch; pass it what it needs"
        elif isinstance(x, NdArray):
            if x._borrowed and not x.requires_grad:  # a recording takes it for the plain array that it wraps
                self.watch(lambda: [x._array, x.requires_grad])
        elif isinstance(x, np.ndarray):
            self.arrays += [(x, _content(x))] * (not x.dtype.hasobject)
        elif isinstance(x, np.random.Generator | np.random.RandomState | random.Random):
            self.generators.append(x)
        elif isinstance(x, Iterator) and not isinstance(x, io.IOBase):
            self.doubt = "it can reach an iterator; pass its items in"
        elif isinstance(x, tuple):
            self.waiting += x
        elif isinstance(x, list | dict | set | deque):
            self.watch(x.values if isinstance(x, dict) else x.copy)
        elif isinstance(x, types.MethodType | staticmethod | classmethod):
            self.waiting += x.__func__, getattr(x, "__self__", None)
        elif isinstance(x, property | functools.cached_property):
            self.waiting.append(x.fget if isinstance(x, property) else x.func)
        elif isinstance(x, functools.partial):
            self.waiting += x.func, x.args, x.keywords
        elif isinstance(x, types.FunctionType):
            self.watch(functools.partial(_cell_values, x.__closure__ or ()))
            if not _is_library(x.__globals__.get("__name__")):
                self.names |= (names := _names_in(x.__code__))
                self.watch(functools.partial(_entries, x.__globals__, sorted(names)))
                self.names |= _strings_in(x.__code__)  # for getattr
                self.waiting += x.__defaults__, x.__kwdefaults__
        elif "_recordings" in getattr(x, "__dict__", ()):  # another compiled function
            self.waiting.append(x.__wrapped__)
        elif isinstance(x, type):
            self.objects += (classes := [cls for cls in x.__mro__ if not _is_library(cls.__module__)])
            self.waiting += [f for cls in classes for name, f in vars(cls).items() if _runs_unnamed(name, f)]
        elif not (isinstance(x, types.ModuleType) and _is_library(x.__name__)):
            self.objects.append(x)
            self.waiting.append(type(x))

    def attribute_reader(self, x: Any) -> Callable[[], Any] | None:
        """It also reads the attributes that `x` does not have yet."""
        names, classes = self.names - {"__init__"}, type(x).__mro__
        slots = [n for n in names if isinstance(getattr(type(x), n, None), types.MemberDescriptorType)]
        attributes = getattr(x, "__dict__", {})
        if slots and not _is_library(type(x).__module__):
            return lambda: [*(getattr(x, name, None) for name in slots), *attributes.values()]
        if not hasattr(x, "__dict__"):
            return None
        is_layer = isinstance(x, Module) and any(_is_library(cls.__module__) for cls in classes[:-2])
        if is_layer or type(x).__module__.startswith("scipy."):  # their code may read any of theirs
            return attributes.values
        if isinstance(x, Module):
            names |= {"training", *(name for name, value in attributes.items() if isinstance(value, Module))}
        return functools.partial(_entries, attributes, sorted(names))

    def are_unchanged(self) -> bool:
        for read, values in self.readers:
            if len(now := read()) != len(values) or not all(map(operator.is_, now, values)):
                return False
        return not self.arrays or all(_content(a) == content for a, content in self.arrays)

    def side_effect(self, repeated: Iterable[Any]) -> str | None:
        """What the function has done here that a replay would not, given the generators that it would draw from."""
        if self.doubt:
            return self.doubt
        own = set(map(id, repeated)) if self.names.isdisjoint(_DRAWS) else set()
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
