"""Lets a mirror's name import the submodules that it does not replace: `kaiten.scipy.constants` is SciPy's own."""

import importlib
import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Each gets a second name, and is not loaded again."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent = name.rpartition(".")[0]
        if not name.startswith(("kaiten.numpy.", "kaiten.scipy.")):
            return None
        if sys.modules[parent].__name__ == parent and PathFinder.find_spec(name, path):
            return None
        return ModuleSpec(name, self) if importlib.util.find_spec(name.removeprefix("kaiten.")) else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__name__.removeprefix("kaiten."))


_FINDER = _Finder()


def share_submodules(mirror: ModuleType, original: ModuleType) -> None:
    if hasattr(original, "__path__"):
        vars(mirror).setdefault("__path__", [])
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
