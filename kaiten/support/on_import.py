"""Runs a function once an optional library has been imported, without importing it."""

import copy
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[ModuleType], None]


class _Finder:
    """Leaves the finding to the other finders, and follows the loading with the action."""

    def __init__(self) -> None:
        self.actions: dict[str, Action] = {}

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.actions:
            return None
        others = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None:
            return None
        loader = spec.loader

        def exec_module(module: ModuleType) -> None:
            loader.exec_module(module)
            self.actions[name](module)

        spec.loader = copy.copy(loader)  # one loader may serve many modules
        spec.loader.exec_module = exec_module
        return spec  # type: ignore[no-any-return]


_FINDER = _Finder()


def on_import(name: str) -> Callable[[Action], Action]:
    """Call the decorated function with the module `name`: now if it has been imported, or else when it is."""

    def register(action: Action) -> Action:
        if sys.modules.get(name) is not None:
            action(sys.modules[name])
            return action
        _FINDER.actions[name] = action
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        return action

    return register
