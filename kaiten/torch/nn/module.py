"""`Module`: one of kaiten's, with PyTorch's rules for what it holds, and Tensors in all that it hands out."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from ... import nn
from ...core.array import NdArray
from .._tensor import Tensor, box
from .parameter import Parameter


class Module(nn.Module):
    """Each member is an ordinary attribute. `_roles` says which are registered, and as what, in their order."""

    _roles: dict[str, str] = {}  # noqa: RUF012  (never changed in place)

    def __init__(self) -> None:
        pass

    def _register(self, name: str, value: Any, role: str) -> None:
        roles = {key: old for key, old in self._roles.items() if key != name or old == role}
        vars(self).update({name: value, "_roles": roles | {name: role}})

    def __setattr__(self, name: str, value: Any) -> None:
        role = "parameter" if isinstance(value, Parameter) else "module" if isinstance(value, nn.Module) else None
        if role is not None:
            self._register(name, value, role)
        elif (role := self._roles.get(name)) and not isinstance(
            value, Tensor | None if role == "buffer" else type(None)
        ):
            raise TypeError(f"{self._get_name()}.{name} is a {role}, and cannot be set to a {type(value).__name__}")
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        vars(self)["_roles"] = {key: role for key, role in self._roles.items() if key != name}

    def _registered(self, *roles: str) -> Iterator[tuple[str, Any]]:
        own = vars(self)
        return ((name, own[name]) for name, role in self._roles.items() if role in roles and own[name] is not None)

    # What kaiten's own tools read. They see the NdArrays inside the Tensors.

    def _members(self) -> Iterator[tuple[str, Any]]:
        yield from ((name, tensor._x) for name, tensor in self._registered("parameter", "buffer"))
        yield from self._registered("module")

    def _own_parameters(self) -> Iterator[tuple[str, Any]]:
        return ((name, tensor._x) for name, tensor in self._registered("parameter"))

    def _own_buffers(self) -> Iterator[tuple[str, NdArray]]:
        return ((name, tensor._x) for name, tensor in self._registered("buffer"))

    # What a program reads.

    def _named(self, role: str, prefix: str, recurse: bool, remove_duplicate: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, tensor in module._registered(role):  # type: ignore[attr-defined]
                if not (remove_duplicate and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield f"{path}.{name}" if path else name, tensor

    def named_parameters(self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True) -> Any:
        return self._named("parameter", prefix, recurse, remove_duplicate)

    def named_buffers(self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True) -> Any:
        return self._named("buffer", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Any:
        return (p for _, p in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Any:
        return (b for _, b in self.named_buffers(recurse=recurse))

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._register(name, tensor, "buffer")
        self._buffer_names = {**self._buffer_names, name: persistent}

    def state_dict(self) -> Any:
        return OrderedDict((name, box(x.detach())) for name, x in Module._state(self).items())
