"""Where the modules of released versions have gone. A pickle names each class by the module that it was in."""

import importlib
import importlib.machinery
import importlib.util
import sys
from functools import partial
from typing import Any

MOVED = {
    "kaiten.history": ["kaiten.training.history"],
    "kaiten.ranks": ["kaiten.distributed.job", "kaiten.distributed.shares"],
}


def _find(old: str, name: str) -> Any:
    # Tools ask every module for names such as `__file__`, which is no reason to import anything.
    for module in map(importlib.import_module, () if name.startswith("__") else MOVED[old]):
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module {old!r} has no attribute {name!r}")


def install() -> None:
    """Put a module at each old path, which looks names up in the new ones when it is asked."""
    for old in MOVED:
        sys.modules[old] = module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(old, None))
        vars(module)["__getattr__"] = partial(_find, old)
        package, _, name = old.rpartition(".")
        vars(importlib.import_module(package)).setdefault(name, module)
