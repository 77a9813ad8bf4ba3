"""Nested dicts, lists and tuples of arrays, which the transforms take and return."""

from collections.abc import Callable, Iterable
from typing import Any


class Box:
    """Another library's spelling of one NdArray, which it holds as `_x`."""

    __slots__ = ("_x",)

    _x: Any

    @classmethod
    def _around(cls, x: Any) -> Any:
        """A box of this kind for another array."""
        raise NotImplementedError


def leaves(tree: Any) -> list[Any]:
    """Everything in `tree` that is not a container or None, in order."""
    if isinstance(tree, dict | list | tuple):
        return [leaf for branch in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(branch)]
    return [] if tree is None else [tree]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same form, with `function` applied to each leaf."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        branches = [map_leaves(function, branch) for branch in tree]
        return tree._make(branches) if hasattr(tree, "_make") else type(tree)(branches)
    return None if tree is None else function(tree)


def rebuild(tree: Any, values: Iterable[Any]) -> Any:
    """A tree of the same form, with `values` for leaves."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), tree)
