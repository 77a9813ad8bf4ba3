"""What a Module has registered. Each member is an ordinary attribute, and `_member_roles` lists those that count.

These are functions and not methods, so that no attribute of a program's own can hide them.
"""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import Any

from ... import nn
from .._tensor import Tensor, box
from .parameter import Parameter

_KINDS: dict[str, type] = dict(parameter=Parameter, buffer=Tensor, module=nn.Module)


def register(module: Any, name: str, value: Any, role: str) -> None:
    """A name that has this role already keeps its place in the order."""
    if module._member_roles.get(name) != role:
        unregister(module, name)
        vars(module)["_member_roles"] = module._member_roles | {name: role}
    vars(module)[name] = value
    if role == "buffer" and name not in module._buffer_names:
        vars(module)["_buffer_names"] = {**module._buffer_names, name: True}


def unregister(module: Any, name: str) -> None:
    for table in "_member_roles", "_buffer_names":
        if name in getattr(module, table):
            vars(module)[table] = {key: value for key, value in getattr(module, table).items() if key != name}


def check_kind(module: Any, name: str, value: Any, role: str) -> None:
    if value is not None and not isinstance(value, _KINDS[role]):
        raise TypeError(
            f"cannot assign a {type(value).__name__} to {module._get_name()}.{name}: a {role} must be a "
            f"{_KINDS[role].__name__} or None"
        )


def register_new(module: Any, name: str, value: Any, role: str) -> None:
    """`register`, for a name and a value that come from a program."""
    if not isinstance(name, str):
        raise TypeError(f"the name of a {role} must be a string, got {name!r}")
    check_kind(module, name, value, role)
    if not name or "." in name:
        raise KeyError(f"the name of a {role} must not be empty or hold a dot, got {name!r}")
    if module._member_roles.get(name) != role and hasattr(module, name):
        raise KeyError(f"attribute {name!r} already exists")
    register(module, name, value, role)


def registered(module: Any, role: str) -> list[tuple[str, Any]]:
    """The members in this role that are not None. One of kaiten's own modules has its arrays boxed."""
    own, roles = vars(module), getattr(module, "_member_roles", None)
    if roles is not None:
        return [(name, own[name]) for name, its in roles.items() if its == role and own[name] is not None]
    if role == "module":
        return [(name, member) for name, member in module._members() if isinstance(member, nn.Module)]
    if role == "buffer":
        return [(name, box(x)) for name, x in module._own_buffers()]
    return [(name, as_kind(box(x), Parameter)) for name, x in module._own_parameters()]


def as_kind(tensor: Tensor, kind: type[Tensor]) -> Any:
    tensor.__class__ = kind
    return tensor


class Members(MutableMapping[str, Any]):
    """`_modules`, `_parameters` or `_buffers`: a live mapping, through which anything may be given that role."""

    def __init__(self, module: Any, role: str) -> None:
        self.module, self.role = module, role

    def __getitem__(self, name: str) -> Any:
        if self.module._member_roles.get(name) != self.role:
            raise KeyError(name)
        return vars(self.module)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        register(self.module, name, value, self.role)

    def __delitem__(self, name: str) -> None:
        self[name]
        unregister(self.module, name)
        del vars(self.module)[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, role in self.module._member_roles.items() if role == self.role)

    def __len__(self) -> int:
        return len([*iter(self)])

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def keys(self) -> Any:  # a dict's views can be reversed
        return dict.fromkeys(self).keys()

    def values(self) -> Any:
        return self.copy().values()

    def items(self) -> Any:
        return self.copy().items()

    def __repr__(self) -> str:
        return repr(dict(self))


class Hooks(MutableMapping[int, Any]):
    """`_forward_hooks` and its like: the functions of one kind, which programs list and delete."""

    def __init__(self, module: Any, kind: str) -> None:
        self.module, self.kind = module, kind

    def _handles(self) -> dict[int, Any]:
        return {id(hook): hook for hook in self.module._registered_module_hooks if hook.kind == self.kind}

    def __getitem__(self, key: int) -> Any:
        return getattr(function := self._handles()[key].function, "hook", function)

    def __setitem__(self, key: int, hook: Any) -> None:
        getattr(self.module, f"register_{self.kind}_hook")(hook)

    def __delitem__(self, key: int) -> None:
        self._handles()[key].remove()

    def __iter__(self) -> Iterator[int]:
        return iter(self._handles())

    def __len__(self) -> int:
        return len(self._handles())


def live(mapping: type[Members | Hooks], role: str) -> Any:
    """The property that gives such a mapping."""

    def replace(module: Any, new: Any) -> None:
        new, present = dict(new), mapping(module, role)
        present.clear()
        present.update(new)

    return property(lambda module: mapping(module, role), replace)
