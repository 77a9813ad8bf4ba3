"""The containers of parameters that the transforms take and return: dicts, lists, tuples and dataclasses.

A dataclass's field is left as it is if it holds no array or number, is a bool, or has `metadata={"static": True}`.
"""

import copy
import dataclasses
import functools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any


def branches(tree: Any) -> dict[Any, Any] | None:
    """What a container holds, by key, or None for a leaf."""
    if isinstance(tree, dict):
        return tree
    if isinstance(tree, (list, tuple)):
        return dict(enumerate(tree))
    if not dataclasses.is_dataclass(tree) or isinstance(tree, type):
        return None
    fields = {f.name: getattr(tree, f.name) for f in dataclasses.fields(tree) if not f.metadata.get("static")}
    return {name: x for name, x in fields.items() if any(map(_is_numeric, leaves(x)))}


def _is_numeric(x: Any) -> bool:
    return (
        not isinstance(x, bool) and (isinstance(x, numbers.Number) or hasattr(x, "dtype")) and not isinstance(x, type)
    )


def leaves(tree: Any) -> list[Any]:
    """Everything in `tree` that is not a container or None, in order."""
    if (held := branches(tree)) is None:
        return [] if tree is None else [tree]
    return [leaf for branch in held.values() for leaf in leaves(branch)]


def rebuild(tree: Any, values: Iterable[Any]) -> Any:
    """A tree of the same form, with `values` for leaves."""
    remaining = iter(values)
    if (held := branches(tree)) is None:
        return None if tree is None else next(remaining)
    new = {key: rebuild(branch, remaining) for key, branch in held.items()}
    if isinstance(tree, dict):
        return new
    if isinstance(tree, list | tuple):
        return tree._make(new.values()) if hasattr(tree, "_make") else type(tree)(new.values())
    result = copy.copy(tree)  # its `__post_init__` need not hold for a gradient
    for name in getattr(tree, "__dict__", {}).keys() - {f.name for f in dataclasses.fields(tree)} if new else ():
        if isinstance(getattr(type(tree), name, None), functools.cached_property):
            del vars(result)[name]
        elif any(map(_is_numeric, leaves(getattr(tree, name)))):
            raise TypeError(
                f"{type(tree).__name__}.{name} is no field, so it would not follow the fields that it may be computed "
                'from; make it a property or, if it is a constant, a field with metadata={"static": True}'
            )
    for name, value in new.items():
        object.__setattr__(result, name, value)
    return result


def paired(tree: Any, other: Any) -> dict[Any, Any] | None:
    """The parts of `other` that stand where the container `tree` has its own, or None if it has another form."""
    held: Any = branches(tree)
    if isinstance(tree, dict):
        return {key: other[key] for key in tree} if isinstance(other, dict) and set(other) == set(tree) else None
    if isinstance(tree, list | tuple):
        fits = hasattr(other, "__len__") and not isinstance(other, dict) and len(other) == len(tree)
        return dict(enumerate(other)) if fits else None
    return {name: getattr(other, name) for name in held} if type(other) is type(tree) else None


def form_of(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"a dict with the keys {list(tree)}"
    return f"a sequence of length {len(tree)}" if isinstance(tree, list | tuple) else f"a {type(tree).__name__}"


def matching_leaves(tree: Any, other: Any, what: str) -> Iterator[Any]:
    """The parts of `other` that stand where `tree` has leaves."""
    if (held := branches(tree)) is None:
        yield from [other] * (tree is not None)
    elif (parts := paired(tree, other)) is None:
        raise ValueError(f"{what} must be {form_of(tree)}")
    else:
        for key, branch in held.items():
            yield from matching_leaves(branch, parts[key], what)
