"""Modules that hold other modules.

A plain list or dict does as well as the last two, which are here for ported code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from .module import Module, _search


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


class ModuleDict(Module, MutableMapping[str, Module]):
    """A dict of modules, which can be read as attributes too."""

    __hash__, __eq__ = Module.__hash__, Module.__eq__

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] = ()) -> None:
        self._entries: dict[str, Module] = {}
        self.update(modules)

    def _members(self) -> Iterator[tuple[str, Any]]:
        return ((name.removeprefix("_entries."), member) for name, member in super()._members())

    def __setitem__(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"the layer named {name!r} must be a Module, got {module!r}")
        self._entries[name] = module

    def __getitem__(self, name: str) -> Module:
        return self._entries[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Module):
            self[name] = value
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Module:
        entries: dict[str, Module] = vars(self).get("_entries", {})
        if name not in entries:
            raise AttributeError(f"ModuleDict has no module {name!r}")
        return entries[name]

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
