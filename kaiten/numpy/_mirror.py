"""Makes a module that stands for one of NumPy's. NumPy finds an NdArray that is an argument, but not one in a list."""

import functools
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from ..core.access import unwrap
from ..core.array import NdArray, asarray
from ..functions.operators.conversion import holds_ndarray
from ..functions.operators.flat import Flat
from ..support.submodules import share_submodules
from ..support.trees import map_leaves

# These have an argument that is a list of arrays, which may differ in shape.
_JOINING = "choose column_stack concatenate dstack hstack lexsort multi_dot select stack vstack"
# These look into lists themselves, or give them a meaning of their own.
_AS_THEY_ARE = "block histogram2d histogramdd ravel_multi_index savez savez_compressed"
# NumPy does not look at these keywords, so an NdArray there must be announced by the first argument.
_UNSEEN = {"constant_values", "end_values", "initial", "left", "right"}


def has_ndarray(x: Any) -> bool:
    return isinstance(x, NdArray | Flat) or (isinstance(x, list | tuple) and holds_ndarray(x))


def numbers(tree: Any) -> Any:
    """Plain arrays for the NdArrays, to learn a result's shape and dtype from. No interpreter hears of this."""
    return map_leaves(lambda x: unwrap(x) if isinstance(x, NdArray) else x, tree) if has_ndarray(tree) else tree


def _stacked(x: Any) -> Any:
    return asarray(x) if isinstance(x, list | tuple) and holds_ndarray(x) else x


def _each_stacked(x: Any) -> Any:
    return [*map(_stacked, x)] if isinstance(x, list | tuple) and holds_ndarray(x) else x


def taking_lists(function: Any) -> Any:
    convert = _each_stacked if function.__name__ in _JOINING.split() else _stacked

    @functools.wraps(function)
    def converting(*args: Any, **kwargs: Any) -> Any:
        if kwargs and args and has_ndarray([kwargs[name] for name in _UNSEEN & kwargs.keys()]):
            args = asarray(args[0]), *args[1:]
        return function(*map(convert, args), **{name: convert(value) for name, value in kwargs.items()})

    return converting


def mirror(
    name: str, original: ModuleType, stand_ins: Mapping[str, Any] = {}
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Fill the module `name` from `original`, and return its `__getattr__`, `__dir__` and `__all__`."""
    names = vars(sys.modules[name])
    share_submodules(sys.modules[name], original)
    for key, thing in {**vars(original), **stand_ins}.items():
        if key.startswith("_") or key in names:
            continue
        if type(thing) is type(np.sum) and key not in _AS_THEY_ARE.split():
            thing = taking_lists(thing)
        if hasattr(thing, "__wrapped__") and thing is not getattr(original, key, None):
            thing.__module__, thing.__qualname__ = name, key  # where pickle will look for it
        names[key] = thing

    def attribute(key: str) -> Any:  # for what NumPy loads late, and for its advice on names that it has dropped
        if key.startswith("__") and key not in original.__all__:
            raise AttributeError(f"module {name!r} has no attribute {key!r}")
        return getattr(original, key)

    return attribute, lambda: dir(original), list(original.__all__)
