"""Nested dicts, lists and tuples of arrays, which the transforms take and return."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any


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


def matching_leaves(tree: Any, other: Any, what: str) -> Iterator[Any]:
    """The parts of `other` that stand where `tree` has leaves. Dicts are matched by key."""
    if isinstance(tree, dict):
        if not isinstance(other, dict) or set(other) != set(tree):
            raise ValueError(f"{what} must be a dict with the keys {list(tree)}")
        for key, branch in tree.items():
            yield from matching_leaves(branch, other[key], what)
    elif isinstance(tree, list | tuple):
        if isinstance(other, dict) or not hasattr(other, "__len__") or len(other) != len(tree):
            raise ValueError(f"{what} must be a sequence of length {len(tree)}")
        for branch, other_branch in zip(tree, other):
            yield from matching_leaves(branch, other_branch, what)
    elif tree is not None:
        yield other
