"""Modules that hold other modules, or parameters.

A plain list or dict does as well as all but `Sequential`. The others are here for ported code.
"""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, ClassVar, Self

import numpy as np

from ..core.array import NdArray
from .module import Module, Parameter, _search


class _Function(Module):
    """A plain function among the layers, as a module, so that whatever lists a model's parts lists it too."""

    def __init__(self, function: Callable[..., Any], training: bool) -> None:
        self.function, self.training = function, training

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def _members(self) -> Iterator[tuple[str, Any]]:
        return _search("", self.function, ())  # a callable dataclass may hold parameters

    def _get_name(self) -> str:
        function = getattr(self.function, "func", self.function)  # that of a `functools.partial`
        return str(getattr(function, "__name__", type(function).__name__))

    def extra_repr(self) -> str:
        return ""


def _as_given(layer: Any) -> Any:
    return layer.function if isinstance(layer, _Function) else layer


class _Layers(Module):
    """Keeps each layer as an attribute named "0", "1", ..., so that `state_dict` has PyTorch's keys."""

    def _layers(self) -> dict[str, Any]:
        return {name: layer for name, layer in vars(self).items() if name.isdecimal() or isinstance(layer, Module)}

    def _checked(self, layer: Any) -> Any:
        if not callable(layer) or isinstance(layer, type):
            hint = "; unpack a list with *" * isinstance(layer, list | tuple)
            raise TypeError(
                f"{type(self).__name__}: a layer must be a Module object or a function, got {layer!r}{hint}"
            )
        return layer if isinstance(layer, Module) else _Function(layer, self.training)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # A pickle may hold bare functions.
        vars(self).update({name: self._checked(layer) for name, layer in self._layers().items() if callable(layer)})

    def _renumber(self, layers: list[Any]) -> None:
        for name in self._layers():
            delattr(self, name)
        self.extend(layers)

    def insert(self, index: int, layer: Any) -> None:
        self._renumber([*list(self)[:index], self._checked(layer), *list(self)[index:]])

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[index]
        self._renumber(layers)

    def __iadd__(self, layers: Iterable[Any]) -> Self:
        return self.extend(list(layers))

    def append(self, layer: Any) -> Self:
        numbers = [int(name) for name in self._layers() if name.isdecimal()]
        setattr(self, str(max(len(self), max(numbers, default=-1) + 1)), self._checked(layer))
        return self

    def extend(self, layers: Iterable[Any]) -> Self:
        for layer in layers:
            self.append(layer)
        return self

    def __len__(self) -> int:
        return len(self._layers())

    def __iter__(self) -> Iterator[Any]:
        return map(_as_given, self._layers().values())

    def __getitem__(self, index: int | slice) -> Any:
        picked: Any = list(self._layers().items())[index]
        if not isinstance(index, slice):
            return _as_given(picked[1])
        if not isinstance(self, Sequential):
            return ModuleList(layer for _, layer in picked)
        part = Sequential()  # as in PyTorch, the layers keep their names
        vars(part).update(picked, training=self.training)
        return part

    def __setitem__(self, index: int, layer: Any) -> None:
        setattr(self, list(self._layers())[index], self._checked(layer))


class Sequential(_Layers):
    """Applies its layers in turn. They may be plain functions too, or one dict of named layers.

    Indexing and iterating give a function back as it was given, and `children()` gives it wrapped in a Module.

    >>> nn.Sequential(nn.Linear(4, 3), np.tanh, nn.Linear(3, 2))(np.zeros((5, 4))).shape
    (5, 2)
    """

    def __init__(self, *layers: Any) -> None:
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            for name, layer in layers[0].items():
                self.add_module(name, self._checked(layer))
        else:
            self.extend(layers)

    def forward(self, x: Any) -> Any:
        for layer in self._layers().values():
            x = layer(x)
        return x


class ModuleList(_Layers):
    """A list of modules."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self.extend(modules)


class _Entries(Module):
    """Keeps its items in `_entries`, and leaves that out of their names."""

    __hash__, __eq__ = Module.__hash__, Module.__eq__

    _entries: Any

    def _members(self) -> Iterator[tuple[str, Any]]:
        return ((name.removeprefix("_entries."), member) for name, member in super()._members())

    def __iter__(self) -> Iterator[Any]:
        entries: Iterable[Any] = self._entries
        return iter(entries)

    def __len__(self) -> int:
        return len(self._entries)


class _Named(_Entries, MutableMapping[str, Any]):
    _kind: ClassVar[type]  # what goes among the entries if it is assigned to an attribute

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, self._kind):
            self[name] = value
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in (entries := vars(self).get("_entries", {})):
            raise AttributeError(f"{type(self).__name__} has no {self._kind.__name__.lower()} {name!r}")
        return entries[name]

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __delitem__(self, name: str) -> None:
        del self._entries[name]


class ModuleDict(_Named):
    """A dict of modules, which can be read as attributes too."""

    _kind = Module

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] = ()) -> None:
        self._entries = {}
        self.update(modules)

    def __setitem__(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"the layer named {name!r} must be a Module, got {module!r}")
        self._entries[name] = module


def _as_parameter(value: Any) -> Any:
    return Parameter(value) if isinstance(value, NdArray | np.ndarray) and not isinstance(value, Parameter) else value


class ParameterDict(_Named):
    """A dict of parameters, which can be read as attributes too. Any other array that is put in is copied into one.

    As in PyTorch, the items of a plain dict go in in the order of their names.
    """

    _kind = Parameter

    def __init__(self, parameters: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None) -> None:
        self._entries = {}
        self.update(() if parameters is None else parameters)

    def update(self, parameters: Any = (), /, **named: Any) -> None:
        is_unordered = isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict | ParameterDict)
        super().update({name: parameters[name] for name in sorted(parameters)} if is_unordered else parameters, **named)

    def __setitem__(self, name: str, value: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(f"ParameterDict: a key must be a string, got {name!r}")
        self._entries[name] = _as_parameter(value)


class ParameterList(_Entries):
    """A list of parameters. Any other array that is put in is copied into one.

    >>> nn.ParameterList([np.zeros(2), np.ones(1)]).state_dict()
    {'0': array([0., 0.]), '1': array([1.])}
    """

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self._entries = []
        self.extend(() if values is None else values)

    def append(self, value: Any) -> Self:
        return self.extend([value])

    def extend(self, values: Iterable[Any]) -> Self:
        if isinstance(values, NdArray | np.ndarray):
            raise TypeError(f"ParameterList: needs a list of arrays, got one array of shape {values.shape}")
        self._entries += [*map(_as_parameter, values)]
        return self

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def __getitem__(self, index: int | slice) -> Any:
        return ParameterList(self._entries[index]) if isinstance(index, slice) else self._entries[index]

    def __setitem__(self, index: int, value: Any) -> None:
        self._entries[operator.index(index)] = _as_parameter(value)
