"""`functional_call`: a Module as a function of its parameters and buffers."""

from __future__ import annotations

import copy
import operator
from collections import deque
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import is_dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core.access import as_instance
from ..core.array import NdArray, asarray
from ..core.interpreter import EAGER, Interpreter, mode, running
from ..support.interrupts import Finally
from ..support.trees import Box, unboxed
from ..support.types import ArrayLike
from .lazy import Unsized
from .module import Module, Parameter, _join, _some


def functional_call(
    module: Module, arrays: Mapping[str, ArrayLike], args: Any = (), kwargs: Mapping[str, Any] | None = None
) -> Any:
    """`module(*args, **kwargs)`, with `arrays`, a dict by `state_dict` name, in place of the module's own.

    Names may be left out, and one name of a tied weight stands for all. `args` may be one argument that is no tuple.
    The module holds the substitutes until the call ends, so no other thread may use it meanwhile.

    >>> layer, x = nn.Linear(2, 1, bias=False), np.array([3.0, 4.0])
    >>> kt.grad(lambda arrays: kt.functional_call(layer, arrays, x).sum())({"weight": np.zeros((1, 2))})
    {'weight': array([[3., 4.]])}
    """
    if not isinstance(module, Module) or not isinstance(arrays, Mapping):
        kinds = f"{type(module).__name__} and {type(arrays).__name__}"
        raise TypeError(f"functional_call: needs a Module and a dict of arrays, got {kinds}")
    buffers = {_join(path, name): (owner, name) for path, owner in module._walk() for name, _ in owner._own_buffers()}
    own = {name: unboxed(getattr(*place)) for name, place in buffers.items()} | module._state()
    substitutes = _substitutes(own, arrays)
    swaps = _Swaps(substitutes)
    swaps.visit(module)
    # Under any interpreter, a compiled function takes its ordinary steps. A replay would read the module's own arrays.
    with Finally(swaps.undo), running(Interpreter() if mode.get() is EAGER else mode.get()):
        swaps.make()
        result = module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
        for name in buffers.keys() & arrays.keys():
            latest = getattr(*buffers[name])
            if unboxed(latest) is not substitutes[own[name]] and isinstance(arrays, MutableMapping):
                arrays[name] = latest
        return result


def _substitutes(own: Mapping[str, NdArray], arrays: Mapping[str, ArrayLike]) -> dict[NdArray, NdArray]:
    """What stands in for each of the module's arrays that is named."""
    if unknown := [name for name in arrays if name not in own]:
        raise ValueError(f"functional_call: the module has no {_some(unknown)}; it has {_some(list(own)) or 'none'}")
    first_names: dict[NdArray, str] = {}
    substitutes: dict[NdArray, NdArray] = {}
    for name, given in arrays.items():
        old, new = own[name], asarray(given)
        if isinstance(old, Unsized):
            old._refuse()
        if new.shape != old.shape:
            raise ValueError(f"functional_call: {name} has shape {new.shape}, but the module needs {old.shape}")
        if (first := first_names.setdefault(old, name)) != name:
            if not _are_interchangeable(*unboxed((arrays[first], given))):
                raise ValueError(
                    f"functional_call: {first} and {name} are tied, but were given different values; give only one of "
                    "them, as dict(module.named_parameters()) does"
                )
        elif isinstance(old, Parameter):  # a view, so that the caller's array keeps its class
            new = new if new.dtype.kind in "fc" else new.astype(old.dtype)
            substitutes[old] = as_instance(new.reshape(new.shape), Parameter)
        else:
            substitutes[old] = new
    return substitutes


def _are_interchangeable(a: Any, b: Any) -> bool:
    """Equal numbers are not enough where the tape or an interpreter may know more of an array, such as its tangent."""
    if any(isinstance(x, NdArray) and (x.requires_grad or mode.get() is not EAGER) for x in (a, b)):
        return a is b
    return np.array_equal(a, b, equal_nan=True)


class _Swaps:
    """The assignments that put substitutes wherever a Module looks for its arrays, and those that undo them."""

    def __init__(self, substitutes: Mapping[NdArray, NdArray]) -> None:
        self.substitutes = substitutes
        self.seen: set[int] = set()
        self.assignments: list[tuple[Callable[[Any, Any], object], Any, Any, Any]] = []

    def visit(self, value: Any) -> Any:
        """Plan the assignments inside `value`, and return what must take its own place."""
        if isinstance(value, NdArray):
            return self.substitutes.get(value, value)
        if isinstance(value, Box) and value._x in self.substitutes:
            substitute = copy.copy(value)
            substitute._x = self.substitutes[value._x]
            return substitute
        if isinstance(value, tuple):
            items = [*map(self.visit, value)]
            return value if all(map(operator.is_, items, value)) else tuple.__new__(type(value), items)
        if isinstance(value, Module):
            self.plan(value, partial(Module.__setattr__, value), vars(value).items())
            for cls in type(value).__mro__:
                if cls not in Module.__mro__:
                    self.plan(cls, partial(setattr, cls), vars(cls).items())
        elif isinstance(value, list | deque | dict):
            self.plan(value, value.__setitem__, value.items() if isinstance(value, dict) else enumerate(value))
        elif isinstance(value, SimpleNamespace) or (is_dataclass(value) and hasattr(value, "__dict__")):
            self.visit(vars(value))
        elif isinstance(value, np.ndarray) and value.dtype == object:
            self.plan(value, value.__setitem__, np.ndenumerate(value))
        return value

    def plan(self, holder: object, assign: Callable[[Any, Any], object], items: Iterable[tuple[Any, Any]]) -> None:
        if id(holder) not in self.seen:
            self.seen.add(id(holder))
            for key, old in items:
                if not isinstance(old, int | float | str) and (new := self.visit(old)) is not old:
                    self.assignments.append((assign, key, old, new))

    def make(self) -> None:
        for assign, key, _, new in self.assignments:
            assign(key, new)

    def undo(self) -> None:
        for assign, key, old, _ in self.assignments:
            assign(key, old)
