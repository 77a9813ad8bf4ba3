"""Where the modules of released versions have gone. A pickle names each class by the module that it was in."""

import importlib
import importlib.machinery
import importlib.util
import sys
from functools import partial
from typing import Any

MOVED = {
    "kaiten.checking": ["kaiten.transforms.checking"],
    "kaiten.core.arguments": ["kaiten.guards.arguments"],
    "kaiten.core.arithmetic": ["kaiten.functions.operators.arithmetic"],
    "kaiten.core.call": ["kaiten.core.tape"],
    "kaiten.core.debugging": ["kaiten.guards.debugging"],
    "kaiten.core.gradients": ["kaiten.transforms.derivatives"],
    "kaiten.core.indexing": ["kaiten.functions.operators.indexing"],
    "kaiten.core.matmul": ["kaiten.functions.operators.matmul"],
    "kaiten.core.mode": ["kaiten.core.recording"],
    "kaiten.core.primitive": ["kaiten.core.kinds", "kaiten.core.function"],
    "kaiten.core.shapes": ["kaiten.functions.operators.shapes"],
    "kaiten.core.tracing": ["kaiten.support.lines"],
    "kaiten.nn.attention": ["kaiten.nn.transformer"],
    "kaiten.program.compiling": ["kaiten.compiler.compiling"],
    "kaiten.program.steps": ["kaiten.functions.operators.indexing"],
    "kaiten.recomputation": ["kaiten.transforms.recomputation"],
    "kaiten.history": ["kaiten.training.history"],
    "kaiten.ranks": ["kaiten.distributed.job", "kaiten.distributed.shares"],
    "kaiten.transforms": ["kaiten.transforms.derivatives", "kaiten.transforms.jacobians"],
}
RENAMED = {"Primitive": "Op"}


def _find(old: str, name: str) -> Any:
    # Tools ask every module for names such as `__file__`, which is no reason to import anything.
    for module in map(importlib.import_module, () if name.startswith("__") else MOVED[old]):
        if (found := vars(module).get(RENAMED.get(name, name))) is not None:
            return found
    raise AttributeError(f"module {old!r} has no attribute {name!r}")


def install() -> None:
    """Make each old path look the names that it lacks up in the new ones. Where no module is left, put an empty one."""
    for old in MOVED:
        module = sys.modules.setdefault(old, importlib.util.module_from_spec(importlib.machinery.ModuleSpec(old, None)))
        vars(module)["__getattr__"] = partial(_find, old)
        package, _, name = old.rpartition(".")
        vars(importlib.import_module(package)).setdefault(name, module)
