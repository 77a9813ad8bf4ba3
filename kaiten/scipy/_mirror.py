"""Makes a module that stands for one of SciPy's. The rules are in its namesake in `functions/scipy_api/`."""

import functools
import importlib
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

import numpy as np

from ..core.interpreter import mode
from ..core.table import FUNCTIONS
from ..functions import _ops as ops
from ..functions.scipy_api.standing import has_ndarray
from ..support.extras import require
from ..support.submodules import share_submodules


def mirror(name: str, rules: str | None = None) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """`__getattr__`, `__dir__` and `__all__` for the module `name`.

    A module of `rules` enters them with `implements`. What cannot be told from its arguments to need one, such as a
    solver or a distribution, it lists by name in `STAND_INS`.
    """
    original = require(name.removeprefix("kaiten."), "scipy")
    stand_ins = getattr(rules and importlib.import_module(f"kaiten.functions.scipy_api.{rules}"), "STAND_INS", {})
    share_submodules(module := sys.modules[name], original)

    def attribute(key: str) -> Any:
        if key.startswith("__") and key != "__version__":
            raise AttributeError(f"module {name!r} has no attribute {key!r}")
        if PathFinder.find_spec(key, vars(module).get("__path__", [])):
            return importlib.import_module(f"{name}.{key}")
        thing = stand_ins[key] if key in stand_ins else getattr(original, key)
        if callable(thing) and not isinstance(thing, np.ufunc) and thing in FUNCTIONS:
            thing = _dispatching(thing, name, key)
        setattr(module, key, thing)
        return thing

    return attribute, lambda: dir(original), list(original.__all__)


def _dispatching(function: Any, module: str, name: str) -> Any:
    """`function`, which hands NdArrays to its rule as NumPy's own functions do."""

    @functools.wraps(function)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        if has_ndarray((args, kwargs)):
            return mode.get().call(dispatch, lambda *xs, **named: ops.apply_function(function, xs, named), args, kwargs)
        return function(*args, **kwargs)

    dispatch.__module__, dispatch.__qualname__ = module, name  # where pickle will look for it
    return dispatch
