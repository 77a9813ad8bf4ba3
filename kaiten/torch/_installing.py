"""Makes `import torch` give the mirror."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ..support.on_import import on_import

_HOMES = {"torch": "kaiten.torch", "torchvision": "kaiten.torch.vision"}


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Each module gets a second name, so that there is one Tensor class however it is imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, dot, rest = name.partition(".")
        if package not in _HOMES:
            return None
        try:
            module = importlib.import_module(home := f"{_HOMES[package]}{dot}{rest}")
        except ModuleNotFoundError as error:
            if error.name != home:
                raise
            raise ModuleNotFoundError(f"kaiten.torch has no module {name!r}", name=name) from None
        return ModuleSpec(name, self, loader_state=module, is_package=hasattr(module, "__path__"))

    def exec_module(self, module: ModuleType) -> None:
        home = sys.modules[module.__name__] = module.__spec__.loader_state  # type: ignore[union-attr]
        # Were Python to load such a child, it would put it in the place of its parent's function of the same name.
        for name, member in [*vars(home).items()]:
            if (child := sys.modules.get(f"{home.__name__}.{name}")) is not None and child is not member:
                sys.modules[f"{module.__name__}.{name}"] = child


_FINDER = _Finder()


def install() -> None:
    """From now on in this process, `import torch` and `import torchvision` give kaiten's."""
    for name, home in _HOMES.items():
        if (present := sys.modules.get(name)) is not None and present.__name__ != home:
            raise RuntimeError(f"install: the real {name} is already imported; call this first, in a new process")
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
        on_import("multiprocessing.spawn")(_pass_on)


class _Installs:
    def __reduce__(self) -> Any:
        return install, ()


def _pass_on(spawn: Any) -> None:
    """A worker that `multiprocessing` spawns imports the script again. First it unpickles these data."""
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: prepare(name) | {"kaiten.torch": _Installs()}
