"""A compiled function's arguments: what a recording fixes about them, and the copies that it runs on."""

import itertools
from collections import OrderedDict
from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np

from ..core.access import is_scalar, set_grad, unwrap
from ..core.array import NdArray, asarray
from ..core.interpreter import EAGER, under
from ..core.recording import recording
from ..core.views import protect
from ..program.steps import is_array
from ..support import trees
from . import trust

_COPIED = {tuple, list, dict, OrderedDict, np.ndarray, np.memmap}


def signature(tree: Any, arrays: list[NdArray]) -> Any:
    """All that a recording fixes about the arguments. Their arrays are appended to `arrays`."""
    if isinstance(tree, NdArray):
        arrays.append(tree)
        a = unwrap(tree)
        return a.shape, a.strides, a.dtype, tree.requires_grad, is_scalar(tree)
    if isinstance(tree, trees.Box):
        return type(tree), bool(vars(tree)), signature(tree._x, arrays)
    if isinstance(tree, (tuple, list)):
        return type(tree), *[signature(branch, arrays) for branch in tree]
    if is_array(tree) and (type(tree) in _COPIED or isinstance(tree, np.generic)):
        return signature(asarray(tree), arrays)
    if isinstance(tree, dict):
        return type(tree), *[(_setting(key), signature(branch, arrays)) for key, branch in tree.items()]
    return type(tree) if is_array(tree) else _setting(tree)


def _setting(x: Any) -> Any:
    """A plain value stands for itself, with 1, 1.0 and True kept apart. Any other object is known by its identity."""
    kind = type(x)
    if kind in (str, int, bool, bytes, NoneType):
        return kind, x
    if kind in (float, complex, range) or isinstance(x, np.number | np.bool_):
        return kind, repr(x)
    if kind in (tuple, slice):
        return kind, *map(_setting, x if kind is tuple else (x.start, x.stop, x.step))
    return kind, id(x)  # the watch keeps it alive, and looks inside


def settings_in(tree: Any) -> list[Any]:
    """The objects among the arguments that are not copied: settings, keys, and the classes of named tuples."""
    found = [leaf for leaf in trees.leaves(tree) if not is_array(leaf)]
    found += [key for x in containers(tree) if isinstance(x, dict) for key in x]
    return found + [type(x) for x in containers(tree) if type(x) not in _COPIED]


def uncopyable(tree: Any) -> type | None:
    """The class of a container or an array among the arguments whose copy would lose something, if there is one."""
    for x in *containers(tree), *filter(is_array, trees.leaves(tree)):
        is_named_tuple = isinstance(x, tuple) and hasattr(x, "_make") and not getattr(x, "__dict__", None)
        if not (type(x) in _COPIED or is_named_tuple or isinstance(x, NdArray | np.generic)):
            return type(x)
    return next((type(x) for x in _boxes(tree) if vars(x) or not trust.is_library(type(x))), None)


def _boxes(tree: Any) -> list[Any]:
    return [x for container in containers(tree) for x in _items(container).values() if isinstance(x, trees.Box)]


def overlap(arrays: list[NdArray]) -> bool:
    return any(np.may_share_memory(unwrap(a), unwrap(b)) for a, b in itertools.combinations(arrays, 2))


def containers(tree: Any) -> list[Any]:
    if not isinstance(tree, list | tuple | dict):
        return []
    return [tree, *(inner for branch in _items(tree).values() for inner in containers(branch))]


def _items(container: Any) -> dict[Any, Any]:
    return dict(container if isinstance(container, dict) else enumerate(container))


class Arguments:
    """The copies of the arguments that a recording runs on."""

    def __init__(self, originals: Any, arrays: list[NdArray]) -> None:
        with recording():  # the function may turn it on
            self.arrays = [x.copy("K") for x in arrays]
        self.twins = list(zip(arrays, self.arrays))
        self.take_gradients()
        remaining = iter(self.arrays)
        self.given = trees.map_leaves(lambda x: next(remaining) if is_array(x) else x, originals)
        self.pairs = [(a, b, _items(b)) for a, b in zip(containers(originals), containers(self.given))]
        self.originals = dict(zip(map(id, self.arrays), filter(is_array, trees.leaves(originals))))
        self.boxes = [(a, b, b._x) for a, b in zip(_boxes(originals), _boxes(self.given))]
        self.originals |= {id(copy): original for original, copy, _ in self.boxes}
        self.originals |= {id(copy): original for original, copy, _ in self.pairs}

    def take_gradients(self) -> None:
        """Each copy shares the `.grad` of its original, which is the array that an optimizer knows."""
        self.grads = [under(EAGER, getattr, original, "grad") for original, _ in self.twins]
        for (_, copy), grad in zip(self.twins, self.grads):
            set_grad(copy, grad)

    def give_gradients(self) -> None:
        for (original, copy), before in zip(self.twins, self.grads):
            is_behind = under(EAGER, getattr, original, "grad") is before  # else a walk has reached it, and its hooks
            if is_behind and (grad := under(EAGER, getattr, copy, "grad")) is not before:
                set_grad(original, grad)

    def take_numbers(self, changed: Sequence[NdArray]) -> list[NdArray]:
        """Bring up to date the copies of the arguments that share memory with these arrays, and return them."""
        stale = [(x, copy) for x, copy in self.twins if any(np.may_share_memory(unwrap(x), unwrap(p)) for p in changed)]
        for original, copy in stale:
            under(EAGER, protect, copy)[...] = unwrap(original)
        return [copy for _, copy in stale]

    def pass_changes_on(self) -> str | None:
        """Do to the caller's containers what the function did to the copies, and say so if that is anything."""
        reason = None
        for original, copy, before in self.boxes:
            if copy._x is not before:
                original._x, reason = copy._x, "it changes the shape or the history of a tensor that it is given"
        for original, copy, before in self.pairs:
            now = _items(copy)
            if now.keys() != before.keys() or any(now[key] is not before[key] for key in now):
                now = {key: self.originals.get(id(item), item) for key, item in now.items()}
                original.clear()
                original.update(now) if isinstance(original, dict) else original.extend(now.values())
                reason = "it changes a list or a dict that it is given"
        return reason
