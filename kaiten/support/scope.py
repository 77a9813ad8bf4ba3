"""Which module is running. Each call remembers that, so that a drawing can fold a layer's calls into one box."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any


class Scope:
    """One run of a module's `forward`. It holds the module weakly, since a module may hold its own result."""

    __slots__ = ("kind", "module", "outer")

    def __init__(self, module: Callable[[], Any], kind: str, outer: Scope | None) -> None:
        self.module, self.kind, self.outer = module, kind, outer

    def chain(self) -> list[Scope]:
        """The scopes from the outermost to this one."""
        return [*self.outer.chain(), self] if self.outer else [self]


current_scope: ContextVar[Scope | None] = ContextVar("current_scope", default=None)


class ScopeNames:
    """The dotted names that modules, and the parameters in them, have in the outermost modules around them."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}

    def path(self, scope: Scope) -> str:
        """Empty for an outermost module, and for one that no longer exists."""
        for outer in scope.chain():
            if (module := outer.module()) is not None and id(module) not in self.names:
                for name, member in [*module._walk(), *module._named_arrays()]:
                    self.names.setdefault(id(member), name)
        return self.names.get(id(scope.module()), "")

    def label(self, scope: Scope) -> str:
        return f"{path}: {scope.kind}" if (path := self.path(scope)) else scope.kind
