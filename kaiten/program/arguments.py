"""A compiled function's arguments: what a recording fixes about them, and the copies that it runs on."""

import itertools
from typing import Any

import numpy as np

from .. import trees
from ..core.array import NdArray, asarray
from .steps import is_array


class _ByIdentity:
    def __init__(self, setting: Any) -> None:
        self.setting = setting

    def __hash__(self) -> int:
        return id(self.setting)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.setting is self.setting


def signature(tree: Any, arrays: list[NdArray]) -> Any:
    """All that a recording fixes about the arguments. Their arrays are appended to `arrays`."""
    if isinstance(tree, NdArray):
        arrays.append(tree)
        return tree._array.shape, tree._array.strides, tree._array.dtype, tree.requires_grad, tree._scalar
    if isinstance(tree, (tuple, list)):
        return type(tree), *[signature(branch, arrays) for branch in tree]
    if is_array(tree):
        return signature(asarray(tree), arrays)
    if isinstance(tree, dict):
        return type(tree), *[(key, signature(branch, arrays)) for key, branch in tree.items()]
    return repr(tree) if isinstance(tree, int | float | complex | str | slice | range | None) else _ByIdentity(tree)


def overlap(arrays: list[NdArray]) -> bool:
    return any(np.may_share_memory(a._array, b._array) for a, b in itertools.combinations(arrays, 2))


def containers(tree: Any) -> list[Any]:
    if not isinstance(tree, list | tuple | dict):
        return []
    return [tree, *(inner for branch in _items(tree).values() for inner in containers(branch))]


def _items(container: Any) -> dict[Any, Any]:
    return dict(container if isinstance(container, dict) else enumerate(container))


class Arguments:
    """The copies of the arguments that a recording runs on."""

    def __init__(self, originals: Any, arrays: list[NdArray]) -> None:
        self.arrays = [x.copy("K") for x in arrays]
        remaining = iter(self.arrays)
        self.given = trees.map_leaves(lambda x: next(remaining) if is_array(x) else x, originals)
        self.pairs = [(a, b, _items(b)) for a, b in zip(containers(originals), containers(self.given))]
        self.originals = dict(zip(map(id, self.arrays), filter(is_array, trees.leaves(originals))))
        self.originals |= {id(copy): original for original, copy, _ in self.pairs}

    def pass_changes_on(self) -> str | None:
        """Do to the caller's lists and dicts what the function did to the copies, and say so if that is anything."""
        reason = None
        for original, copy, before in self.pairs:
            now = _items(copy)
            if now.keys() != before.keys() or any(now[key] is not before[key] for key in now):
                now = {key: self.originals.get(id(item), item) for key, item in now.items()}
                original.clear()
                original.update(now) if isinstance(original, dict) else original.extend(now.values())
                reason = "it changes a list or a dict that it is given"
        return reason
