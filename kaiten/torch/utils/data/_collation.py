"""Putting samples together as a batch of Tensors."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from .... import data
from ....core.array import NdArray
from ..._tables import FUNCTIONS, reraise
from ..._tensor import Tensor, box


def default_collate(batch: Sequence[Any]) -> Any:
    first = batch[0]
    if isinstance(first, Tensor):
        return FUNCTIONS["stack"](list(batch))
    if isinstance(first, int | float) and not isinstance(first, np.generic):
        return FUNCTIONS["tensor"](list(batch), dtype=np.dtype(float) if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        return _like(first, {key: default_collate([sample[key] for sample in batch]) for key in first})
    if isinstance(first, Sequence) and not isinstance(first, str | bytes):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"default_collate: the samples have the lengths {sorted(lengths)}; pad them in a collate_fn"
            )
        return _like(first, [default_collate(column) for column in zip(*batch)])
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray) and first.dtype.kind not in "biufc":
        raise TypeError(f"default_collate: cannot make a tensor of an array of {first.dtype}; pass a collate_fn")
    try:
        return box(data.default_collate(batch))
    except ValueError as error:
        reraise(error)


def default_convert(data: Any) -> Any:
    """One sample, with Tensors for its arrays."""
    if isinstance(data, np.ndarray | np.generic | NdArray):
        return box(data) if data.dtype.kind in "biufc" else data
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(item) for key, item in data.items()})
    return _like(data, [*map(default_convert, data)]) if isinstance(data, list | tuple) else data


def _like(model: Any, content: Any) -> Any:
    if isinstance(model, MutableMapping):
        (clone := copy.copy(model)).update(content)
        return clone
    return model._make(content) if hasattr(model, "_make") else content
