"""Weights that are derived: computed from other parameters each time that they are used.

Such a module is given a subclass of its class, which looks the weight up in its `_derived`. So others pay nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from ...core.array import NdArray, asarray
from ...core.recording import no_grad
from ...support.interrupts import Setting
from ..containers import ModuleDict, ModuleList
from ..module import Module, Parameter

__all__ = ["is_parametrized", "register_parametrization", "remove_parametrizations"]

Recipe = Callable[[Any, str], NdArray]  # of a module, and the name of its weight

# The module that is being called, with the weights that it has asked for.
_call: ContextVar[tuple[Module | None, dict[str, NdArray]]] = ContextVar("call", default=(None, {}))


def is_running(module: Module) -> bool:
    return _call.get()[0] is module


class Deriving(Module):
    _derived: Mapping[str, Recipe]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with Setting(_call, (self, {})):  # a weight is computed once in a call, however often it is read
            return super().__call__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if (recipe := vars(self).get("_derived", {}).get(name)) is None:
            return getattr(super(), "__getattr__", self.__getattribute__)(name)
        known = _call.get()[1] if is_running(self) else {}
        if name not in known:
            known[name] = recipe(self, name)
        return known[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._derived:
            raise TypeError(f"{type(self).__name__}.{name} is computed from other parameters; assign to those")
        super().__setattr__(name, value)

    def __reduce__(self) -> Any:
        return _blank, (type(self).__bases__[1],), vars(self)


@functools.cache
def _deriving(kind: Any) -> type[Module]:
    return type(kind.__name__, (Deriving, kind), {"__module__": kind.__module__, "__doc__": kind.__doc__})


def _blank(kind: type) -> Module:
    """Pickles call this by name."""
    return object.__new__(_deriving(kind))


def real_module(op: str, module: Module) -> Any:
    if not isinstance(module, Module):
        raise TypeError(f"{op}: needs a Module, got {type(module).__name__}")
    return next(module._walk())[1]  # a compiled module stands for another


def parameter_of(op: str, module: Module, name: str) -> Parameter:
    if name in getattr(module, "_derived", ()):
        raise ValueError(f"{op}: {type(module).__name__}.{name} is already computed from other parameters")
    if not isinstance(weight := vars(module).get(name), Parameter) or not weight.size:
        raise ValueError(f"{op}: {type(module).__name__} has no parameter named {name!r}, or it is empty")
    return weight


def derive(module: Any, name: str, recipe: Recipe) -> None:
    """Have `recipe` stand in for the parameter `name`."""
    del vars(module)[name]
    vars(module)["_derived"] = {**vars(module).get("_derived", {}), name: recipe}
    if not isinstance(module, Deriving):
        module.__class__ = _deriving(module.__class__)


def settle(module: Any, name: str, weight: Parameter) -> None:
    """Undo `derive`."""
    module._derived = {other: recipe for other, recipe in module._derived.items() if other != name}
    if not module._derived:
        module.__class__ = type(module).__bases__[1]
        del module._derived
    setattr(module, name, weight)


class ParametrizationList(ModuleList):
    """The modules that make a weight, in order, with what they make it of: `original`, or `original0` and so on."""

    def __init__(self, first: Any, weight: Parameter) -> None:
        super().__init__([first])
        with no_grad():
            start = first.right_inverse(weight) if hasattr(first, "right_inverse") else weight
        if isinstance(start, tuple | list):
            self._originals = {f"original{i}": Parameter(x, weight.requires_grad) for i, x in enumerate(start)}
        else:  # the same object, so that an optimizer which has it goes on working
            weight.data = asarray(start).data.copy()
            self._originals = {"original": weight}
        vars(self).update(self._originals, _originals=tuple(self._originals))

    def forward(self) -> Any:
        xs = [getattr(self, name) for name in self._originals]
        for parametrization in self:
            xs = [parametrization(*xs)]
        return xs[0]


def _from_list(module: Any, name: str) -> Any:
    return module.parametrizations[name]()


def register_parametrization(module: Module, tensor_name: str, parametrization: Module) -> Any:
    """Have the parameter `tensor_name` be `parametrization(original)` from now on. Returns `module`.

    If the first one has a `right_inverse`, that gives the original, or several, from the present weight.

    >>> class Symmetric(nn.Module):
    ...     def forward(self, w):
    ...         return np.triu(w) + np.triu(w, 1).T
    >>> layer = nn.utils.parametrize.register_parametrization(nn.Linear(2, 2), "weight", Symmetric())
    >>> list(layer.state_dict())
    ['bias', 'parametrizations.weight.original']
    """
    op = "register_parametrization"
    owner = real_module(op, module)
    if not isinstance(parametrization, Module):
        raise TypeError(f"{op}: the parametrization must be a Module, got {type(parametrization).__name__}")
    parametrization.train(owner.training)
    if is_parametrized(owner, tensor_name):
        owner.parametrizations[tensor_name].append(parametrization)
        return module
    chain = ParametrizationList(parametrization, weight := parameter_of(op, owner, tensor_name))
    with no_grad(), chain._in_eval_mode():
        if (shape := chain().shape) != weight.shape:
            raise ValueError(f"{op}: {tensor_name} has shape {weight.shape}, but the parametrization gives {shape}")
    vars(owner).setdefault("parametrizations", ModuleDict())[tensor_name] = chain
    derive(owner, tensor_name, _from_list)
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether `register_parametrization` has been applied to this parameter or, with no name, to any."""
    derived = vars(real_module("is_parametrized", module)).get("_derived", {})
    return any(recipe is _from_list and tensor_name in (None, name) for name, recipe in derived.items())


def remove_parametrizations(module: Module, tensor_name: str, leave_parametrized: bool = True) -> Any:
    """Make it an ordinary parameter again, with its present value or else with the original's. Returns `module`."""
    op = "remove_parametrizations"
    if not is_parametrized(owner := real_module(op, module), tensor_name):
        raise ValueError(f"{op}: {type(module).__name__}.{tensor_name} has no parametrization")
    chain = owner.parametrizations[tensor_name]
    weight = vars(chain).get("original")
    if weight is None and not leave_parametrized:
        raise ValueError(f"{op}: {tensor_name} is made of several originals, so leave_parametrized must be True")
    if weight is None:
        weight = Parameter(chain(), any(p.requires_grad for p in chain.parameters()))
    elif leave_parametrized:
        weight.data = chain()
    del owner.parametrizations[tensor_name]
    if not owner.parametrizations:
        del owner.parametrizations
    settle(owner, tensor_name, weight)
    return module
