"""Modules that hold other modules, or parameters."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from .._tensor import Tensor
from ._registry import check_kind, register
from .module import Module, outline
from .parameter import Parameter


class _Listed(Module):
    """Keeps its items under the names "0", "1", ..."""

    def _items(self) -> dict[str, Any]:
        own = vars(self)
        return {name: own[name] for name, role in self._member_roles.items() if role == "module"}

    def _put(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def _renumber(self, items: list[Any]) -> None:
        for name in self._items():
            delattr(self, name)
        self.extend(items)

    def __len__(self) -> int:
        return len(self._items())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items().values())

    def __getitem__(self, index: Any) -> Any:
        picked = list(self._items().values())[index]
        return type(self)(picked) if isinstance(index, slice) else picked  # type: ignore[call-arg]

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(list(self._items())[operator.index(index)], item)

    def __delitem__(self, index: int | slice) -> None:
        self.pop(index)

    def pop(self, key: int | slice) -> Any:
        items, taken = list(self._items().values()), self[key]
        del items[key]
        self._renumber(items)
        return taken

    def insert(self, index: int, module: Any) -> Self:
        check_kind(self, str(index), module, "module")
        items = list(self._items().values())
        self._renumber([*items[:index], module, *items[index:]])
        return self

    def append(self, module: Any) -> Self:
        return self.extend([module])

    def extend(self, modules: Iterable[Any]) -> Self:
        for index, item in enumerate(list(modules), len(self._items())):
            self._put(str(index), item)
        return self

    def __iadd__(self, modules: Iterable[Any]) -> Self:
        return self.extend(modules)


class Sequential(_Listed):
    """Applies its modules in turn. One OrderedDict gives them names."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in args[0].items() if is_named else enumerate(args):
            self.add_module(str(name), module)

    def __getitem__(self, index: Any) -> Any:
        picked = list(self._items().items())[index]
        return type(self)(OrderedDict(picked)) if isinstance(index, slice) else picked[1]

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    def __mul__(self, count: int) -> Sequential:
        return Sequential(*list(self) * count)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_Listed):
    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def __repr__(self) -> str:
        entries, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            entries.append(f"({start}-{start + count - 1}): {count} x {text}" if count > 1 else f"({start}): {text}")
            start += count
        return outline(self, entries)


def _keep(holder: Module, name: str, value: Any) -> None:
    """Any tensor that is put among parameters becomes one. A module stays a module."""
    if isinstance(value, Module):
        return register(holder, name, value, "module")
    is_plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
    if not isinstance(value, Tensor | None):
        raise TypeError(f"{holder._get_name()}: needs tensors or modules, got {type(value).__name__}")
    register(holder, name, Parameter(value) if is_plain else value, "parameter")


def _described(name: object, item: Any, kind: Callable[[Any], object]) -> str:
    if not isinstance(item, Tensor):
        return f"  ({name}): Object of type: {type(item).__name__}"
    return f"  ({name}): Parameter containing: [{kind(item)} of size {'x'.join(map(str, item.shape))}]"


class ParameterList(_Listed):
    _put = _keep  # type: ignore[assignment]

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def _items(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in sorted(filter(str.isdecimal, self._member_roles), key=int)}

    def extra_repr(self) -> str:
        return "\n".join(_described(i, item, lambda p: p.dtype) for i, item in enumerate(self))


class _Keyed(Module):
    """Has a dict's methods, but is equal only to itself, and can be hashed."""

    _table: str

    keys, values, items, get = Mapping.keys, Mapping.values, Mapping.items, Mapping.get
    pop, popitem, clear = MutableMapping.pop, MutableMapping.popitem, MutableMapping.clear
    setdefault, __contains__ = MutableMapping.setdefault, Mapping.__contains__
    _MutableMapping__marker = MutableMapping._MutableMapping__marker  # type: ignore[attr-defined]

    def __getitem__(self, key: str) -> Any:
        return getattr(self, self._table)[key]

    def __delitem__(self, key: str) -> None:
        self[key]  # a KeyError, as a dict's
        delattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(list(getattr(self, self._table)))

    def __len__(self) -> int:
        return len(getattr(self, self._table))


class ModuleDict(_Keyed):
    _table = "_modules"

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def update(self, modules: Any) -> None:
        for key, module in dict(modules).items():
            self[key] = module


class ParameterDict(_Keyed):
    """The items of a plain dict go in in the order of their names."""

    _table = "_held"

    @property
    def _held(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name, role in self._member_roles.items() if role != "buffer"}

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self._member_roles:
            self.register_parameter(key, None)  # which checks the name
        _keep(self, key, value)

    def update(self, parameters: Any) -> None:
        is_unordered, given = (
            isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict),
            dict(parameters),
        )
        for key in sorted(given) if is_unordered else given:
            self[key] = given[key]

    def copy(self) -> ParameterDict:
        return ParameterDict(list(self._held.items()))

    def extra_repr(self) -> str:
        return "\n".join(_described(key, item, lambda p: p.type()) for key, item in self._held.items())


class DataParallel(Module):
    """With no GPU to share the batch among, it only calls `module`."""

    def __init__(self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0) -> None:
        super().__init__()
        self.module, self.device_ids = module, list[int]()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)
