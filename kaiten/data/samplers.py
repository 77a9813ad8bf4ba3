"""The orders in which a `DataLoader` can take samples. A `generator` is a NumPy one, a seed, or None for kaiten's."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from ..core.array import asarray
from ..core.random import Seed, generator
from ..distributed.job import join
from ..guards.arguments import integer
from ..support.types import ArrayLike
from .seeding import own_generator

T = TypeVar("T", covariant=True)

DRAWS_AT_ONCE = 4096  # so that `num_samples` can stand for "without end"


class Sampler(Generic[T]):
    """A subclass writes `__iter__`, which yields an epoch's indices, and `__len__` if it knows how many."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__ method")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices at random. Without `replacement`, none comes again until all have come."""

    def __init__(
        self, data_source: Sized, replacement: bool = False, num_samples: int | None = None, generator: Seed = None
    ) -> None:
        self.data_source, self.replacement = data_source, _flag("RandomSampler", "replacement", replacement)
        self._num_samples = None if num_samples is None else integer("RandomSampler", "num_samples", num_samples, 1)
        self.generator = own_generator("RandomSampler", generator)
        if not len(data_source):
            raise ValueError("RandomSampler: the data set is empty")

    @property
    def num_samples(self) -> int:
        return self._num_samples or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        rng, total, left = generator(self.generator), len(self.data_source), self.num_samples
        while left and total:
            drawn = rng.integers(total, size=min(left, DRAWS_AT_ONCE)) if self.replacement else rng.permutation(total)
            yield from drawn[:left].tolist()
            left = max(left - len(drawn), 0)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """These `indices`, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Seed = None) -> None:
        self.indices, self.generator = indices, own_generator("SubsetRandomSampler", generator)

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in generator(self.generator).permutation(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each with a chance in proportion to its weight. There is one weight for each sample.

    >>> list(kt.data.WeightedRandomSampler([0, 5, 0], 2))
    [1, 1]
    """

    def __init__(self, weights: ArrayLike, num_samples: int, replacement: bool = True, generator: Seed = None) -> None:
        op = "WeightedRandomSampler"
        self.weights = w = asarray(weights).data.astype(float)
        self.num_samples = integer(op, "num_samples", num_samples, 1)
        self.replacement, self.generator = _flag(op, "replacement", replacement), own_generator(op, generator)
        if w.ndim != 1 or not np.isfinite(w).all() or (w < 0).any() or not w.any():
            raise ValueError(f"{op}: needs a row of finite weights, none negative and not all 0, got {w}")
        if not replacement and num_samples > (count := np.count_nonzero(w)):
            raise ValueError(f"{op}: cannot draw {num_samples} without replacement from {count} weights that are not 0")

    def __iter__(self) -> Iterator[int]:
        chances = self.weights / self.weights.sum()
        yield from generator(self.generator).choice(len(chances), len(self), self.replacement, chances).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """What `sampler` yields, in lists of `batch_size`.

    >>> list(kt.data.BatchSampler(range(5), 2, drop_last=False))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler: Any = sampler
        self.batch_size = integer("BatchSampler", "batch_size", batch_size, 1)
        self.drop_last = _flag("BatchSampler", "drop_last", drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        remaining, least = iter(self.sampler), self.batch_size if self.drop_last else 1
        while len(batch := list(itertools.islice(remaining, self.batch_size))) >= least:
            yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + bool(rest and not self.drop_last)


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index from `rank` on, of an order that only `seed` and `set_epoch` decide.

    So that the ranks get equally many, the first indices come again at the end or, with `drop_last`, the last are left
    out. A `DataLoader` shards without this sampler too, and then neither repeats nor drops a sample.

    >>> list(kt.data.DistributedSampler(range(5), num_replicas=2, rank=1, shuffle=False))
    [1, 3, 0]
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        op = "DistributedSampler"
        self.num_replicas = join().size if num_replicas is None else integer(op, "num_replicas", num_replicas, 1)
        self.rank = join().rank if rank is None else integer(op, "rank", rank, 0)
        if self.rank >= self.num_replicas:
            raise ValueError(f"{op}: rank must be below num_replicas, {self.num_replicas}, got {self.rank}")
        self.dataset, self.shuffle, self.drop_last = dataset, shuffle, drop_last
        self.seed, self.epoch = integer(op, "seed", seed, 0), 0
        self.num_samples = (len(dataset) + (0 if drop_last else self.num_replicas - 1)) // self.num_replicas
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Call this before each epoch, or all will have the same order. `kt.fit` does."""
        self.epoch = integer("set_epoch", "epoch", epoch, 0)

    def __iter__(self) -> Iterator[int]:
        total = len(self.dataset)
        order = generator(self.seed + self.epoch).permutation(total) if self.shuffle else np.arange(total)
        yield from np.resize(order, self.total_size)[self.rank :: self.num_replicas].tolist()

    def __len__(self) -> int:
        return self.num_samples


def _flag(op: str, name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{op}: {name} must be True or False, got {value!r}")
    return bool(value)
