"""The data sets and samplers that hold Tensors, or take a `Generator`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from .... import data
from ..._tensor import Tensor, unbox

T = TypeVar("T", covariant=True)


class TensorDataset(data.Dataset[tuple[Any, ...]]):
    def __init__(self, *tensors: Tensor) -> None:
        if len(lengths := {tensor.size(0) for tensor in tensors}) > 1:
            raise AssertionError(f"TensorDataset: needs tensors of one length, got {sorted(lengths)}")
        self.tensors: tuple[Any, ...] = tensors

    __getitem__ = data.TensorDataset.__getitem__
    __len__ = data.TensorDataset.__len__


class Subset(data.Subset[T]):
    def __init__(self, dataset: Any, indices: Any) -> None:
        super().__init__(dataset, unbox(indices) if isinstance(indices, Tensor) else indices)
        self.indices = indices


class ChainDataset(data.IterableDataset[T]):
    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[T]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


def random_split(dataset: Any, lengths: Sequence[float], generator: Any = None) -> list[Subset[Any]]:
    return [Subset(dataset, part.indices) for part in data.random_split(dataset, unbox(lengths), unbox(generator))]


class Sampler(data.Sampler[T]):
    def __init__(self, data_source: Any = None) -> None:
        """Older subclasses pass their data set on, which PyTorch never used."""


class SequentialSampler(data.SequentialSampler, Sampler[int]):
    pass


class BatchSampler(data.BatchSampler, Sampler[list[Any]]):
    pass


class DistributedSampler(data.DistributedSampler, Sampler[int]):
    pass


class RandomSampler(data.RandomSampler, Sampler[int]):
    def __init__(
        self, data_source: Any, replacement: bool = False, num_samples: int | None = None, generator: Any = None
    ) -> None:
        super().__init__(data_source, replacement, num_samples, unbox(generator))


class SubsetRandomSampler(data.SubsetRandomSampler, Sampler[int]):
    def __init__(self, indices: Sequence[int], generator: Any = None) -> None:
        super().__init__(indices, unbox(generator))


class WeightedRandomSampler(data.WeightedRandomSampler, Sampler[int]):
    def __init__(self, weights: Any, num_samples: int, replacement: bool = True, generator: Any = None) -> None:
        super().__init__(unbox(weights), num_samples, replacement, unbox(generator))
