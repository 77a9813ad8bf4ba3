"""Putting samples together as a batch."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.array import NdArray


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack arrays and numbers along a new first axis, inside whatever dicts, tuples and lists each sample has.

    Strings stay as they are, and a plain tuple becomes a list. The arrays are ndarrays, unless a sample is an NdArray.

    >>> kt.data.default_collate([(np.zeros(2), {"label": 1}), (np.ones(2), {"label": 7})])[1]
    {'label': array([1, 7])}
    """
    if not len(batch):
        raise ValueError("default_collate: the batch is empty")
    return _collate(batch, "sample")


def _collate(items: Sequence[Any], path: str) -> Any:
    def agree(what: str, describe: Callable[[Any], Any], advice: str = "") -> None:
        if len(found := dict.fromkeys(map(describe, items))) > 1:
            a, b, *_ = (sorted(each, key=str) if isinstance(each, frozenset) else each for each in found)
            raise ValueError(f"default_collate: {path} has the {what} {a} in one sample and {b} in another{advice}")

    classes, first = dict.fromkeys(map(type, items)), items[0]
    kinds = {_kind(cls): cls for cls in classes}
    if None in kinds:
        advice = "end the transforms with ToTensor()" if hasattr(kinds[None], "getbands") else "pass a collate_fn"
        raise TypeError(f"default_collate: {path} is a {kinds[None].__name__}, which cannot be stacked; {advice}")
    if len(kinds) > 1:
        raise TypeError(
            f"default_collate: {path} is {' in one sample and '.join(map(str, list(kinds)[:2]))} in another"
        )
    if "a string" in kinds:
        return items
    if "an array" in kinds:
        agree("shape", lambda x: getattr(x, "shape", ()), "; resize them, or pad them in a collate_fn")
        return np.stack(items) if any(issubclass(cls, NdArray) for cls in classes) else np.array(items)
    if "a dict" in kinds:
        agree("keys", frozenset)
        return _like(first, {key: _collate([item[key] for item in items], f"{path}[{key!r}]") for key in first})
    agree("length", len, "; pad them in a collate_fn")
    return _like(first, [_collate(column, f"{path}[{i}]") for i, column in enumerate(zip(*items))])


def _kind(cls: type) -> str | None:
    kinds: dict[str, Any] = {
        "a string": (str, bytes),
        "an array": (np.ndarray, np.generic, NdArray, numbers.Number),
        "a dict": Mapping,
        "a sequence": Sequence,
    }
    return next((name for name, bases in kinds.items() if issubclass(cls, bases)), None)


def _like(model: Any, content: Any) -> Any:
    """A list or a dict in the class of `model`, if that is a named tuple or a kind of dict."""
    if isinstance(model, dict):
        (clone := copy.copy(model)).update(content)
        return clone
    return model._make(content) if hasattr(model, "_make") else content


def emptied(batch: Any) -> Any:
    """A batch of the same form, with no samples."""
    if isinstance(batch, Mapping):
        return _like(batch, {key: emptied(value) for key, value in batch.items()})
    if isinstance(batch, list | tuple):
        return batch[:0] if all(isinstance(x, str | bytes) for x in batch) else _like(batch, [*map(emptied, batch)])
    return batch[:0] if getattr(batch, "ndim", 0) else batch
