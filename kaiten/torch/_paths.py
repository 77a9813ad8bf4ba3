"""Import paths that have no file of their own, such as `torch.nn.modules.linear`, and attributes that load modules."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def missing(module: str, like: str | None = None) -> Callable[[str], Any]:
    """A `__getattr__` for one of the mirror's modules. It tries a submodule, then the module `like`, then says no."""

    def find(name: str) -> Any:
        if not name.startswith("__") and name.isidentifier():
            try:
                return importlib.import_module(full := f"{module}.{name}")
            except ModuleNotFoundError as error:
                if error.name != full:
                    raise
        if like and (name == "__all__" or not name.startswith("__")) and hasattr(sys.modules[like], name):
            return getattr(sys.modules[like], name)
        raise AttributeError(f"{module} has no {name!r}: kaiten mirrors only a part of PyTorch", name=name)

    return find


def alias(paths: str, like: str | None = None, /, **members: Any) -> None:
    """Make each of `paths`, written as after `torch.`, a module with `members` and all that the module `like` has.

    A path is made by the package above it, or by a file which that imports. List a parent before its children.
    """
    for path in paths.split():
        name = f"{__package__}.{path}"
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members, __getattr__=missing(name, like), __path__=[])
        module.__spec__ = ModuleSpec(name, None, is_package=True)
        parent, _, last = name.rpartition(".")
        vars(importlib.import_module(parent)).setdefault(last, module)  # a function of the same name stays
