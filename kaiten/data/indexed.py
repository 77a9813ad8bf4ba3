"""`Dataset`, and the data sets that are made of arrays or of other data sets."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from ..core.array import NdArray
from ..core.random import Seed
from ..core.random import generator as source_of
from ..guards.arguments import integer, number
from ..support.types import ArrayLike

T = TypeVar("T", covariant=True)


class Dataset(Generic[T]):
    """Samples by index. A subclass writes `__getitem__` and `__len__`; a `DataLoader` takes anything that has those."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__ method")

    def __add__(self, other: Dataset[T]) -> ConcatDataset[T]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T]):
    """A stream of samples. A subclass writes `__iter__`.

    Each of a loader's workers runs through a copy of its own, so divide the work among them by `get_worker_info()`.
    """

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__ method")


class TensorDataset(Dataset[tuple[Any, ...]]):
    """The rows of arrays of one length, as tuples.

    >>> kt.data.TensorDataset([[1, 2], [3, 4]], [0.5, 1.5])[1]
    (array([3, 4]), np.float64(1.5))
    """

    def __init__(self, *tensors: ArrayLike) -> None:
        self.tensors = tuple(a if isinstance(a, NdArray) else np.asarray(a) for a in tensors)
        if len({a.shape[:1] for a in self.tensors}) != 1 or not self.tensors[0].ndim:
            raise ValueError(f"TensorDataset: needs arrays of one length, got shapes {[a.shape for a in self.tensors]}")

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple([a[index] for a in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[T]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        if getattr(indices, "dtype", None) == np.dtype(bool):
            raise TypeError("Subset: needs indices, but got a mask; pass np.flatnonzero(mask)")
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        return self.dataset[[self.indices[i] for i in index] if isinstance(index, list) else self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[T]):
    """The samples of several data sets, one set after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(each, IterableDataset) for each in self.datasets):
            kinds = [type(each).__name__ for each in self.datasets]
            raise ValueError(f"ConcatDataset: needs one or more data sets that have indices, got {kinds}")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Any:
        if not -len(self) <= (index := integer("ConcatDataset", "an index", index)) < len(self):
            raise IndexError(f"ConcatDataset: index {index} is out of range for {len(self)} samples")
        which = bisect.bisect_right(self.cumulative_sizes, index := index % len(self))
        return self.datasets[which][index - (self.cumulative_sizes[which - 1] if which else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def random_split(dataset: Any, lengths: Sequence[float], generator: Seed = None) -> list[Subset[Any]]:
    """Deal the samples out at random, into subsets of these `lengths`: counts, or fractions that add up to 1.

    >>> [len(part) for part in kt.data.random_split(range(10), [0.75, 0.25])]
    [8, 2]
    """
    op, total = "random_split", len(dataset)
    given = [number(op, "each length", length, 0) for length in lengths]
    if math.isclose(sum(given), 1):
        counts = [math.floor(total * share) for share in given]
        counts = [count + (i < total - sum(counts)) for i, count in enumerate(counts)]  # the first get what is left
        if 0 in counts:
            warnings.warn(f"{op}: part {counts.index(0)} gets none of the {total} samples", stacklevel=2)
    elif sum(given) == total and all(length.is_integer() for length in given):
        counts = list(map(int, given))
    else:
        raise ValueError(f"{op}: the lengths must add up to the {total} samples, or to 1, got {list(lengths)}")
    order = source_of(generator).permutation(total).tolist()
    return [Subset(dataset, order[end - count : end]) for count, end in zip(counts, itertools.accumulate(counts))]
