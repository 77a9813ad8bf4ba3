"""Nested dicts, lists and tuples of arrays, which the transforms take and return."""

from collections.abc import Callable, Iterable
from typing import Any


class Box:
    """Another library's spelling of one NdArray, which it holds as `_x`. In a tree, it is a container of that."""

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
    return [] if tree is None else [tree._x if isinstance(tree, Box) else tree]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same form, with `function` applied to each leaf."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return _like(tree, [map_leaves(function, branch) for branch in tree])
    if isinstance(tree, Box):
        return tree._around(function(tree._x))
    return None if tree is None else function(tree)


def unboxed(tree: Any) -> Any:
    """A tree of the same form, with its array in place of each box."""
    if isinstance(tree, dict):
        return {key: unboxed(branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return _like(tree, [*map(unboxed, tree)])
    return tree._x if isinstance(tree, Box) else tree


def boxed_like(example: Any, x: Any) -> Any:
    """`x` for a function that takes what `example` is: in a box, if that is one."""
    return example._around(x) if isinstance(example, Box) else x


def _like(sequence: Any, items: list[Any]) -> Any:
    return sequence._make(items) if hasattr(sequence, "_make") else type(sequence)(items)


def rebuild(tree: Any, values: Iterable[Any]) -> Any:
    """A tree of the same form, with `values` for leaves."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), tree)
