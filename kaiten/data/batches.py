"""`Batches`."""

from collections.abc import Iterator

from ..core.array import asarray
from ..core.random import Seed, generator
from ..distributed.job import Job, current
from ..guards.arguments import integer
from ..support.types import ArrayLike, Plain
from .ranks import start_together, unsharded


class Batches:
    """Cuts arrays of one length into batches, as tuples. Each loop over it is one epoch, shuffled afresh if `shuffle`.

    In a program that uses `kaiten.distributed`, the ranks loop together, and each gets its part of every batch of
    `batch_size`. The parts differ by at most one sample, and some are empty if there are more ranks than samples. With
    `shard=False` a rank loops by itself, over whole batches.

    >>> list(kt.data.Batches([1, 2, 3], [4, 5, 6], batch_size=2))
    [(array([1, 2]), array([4, 5])), (array([3]), array([6]))]
    """

    def __init__(
        self,
        *arrays: ArrayLike,
        batch_size: int,
        shuffle: bool = False,
        drop_last: bool = False,
        rng: Seed = None,
        shard: bool = True,
    ) -> None:
        self.arrays = [asarray(a).data for a in arrays]
        if len({a.shape[:1] for a in self.arrays}) != 1 or not self.arrays[0].ndim:
            raise ValueError(f"Batches: needs arrays of one length, got shapes {[a.shape for a in self.arrays]}")
        self.batch_size = integer("Batches", "batch_size", batch_size, 1)
        self.shuffle, self.drop_last, self.shard = shuffle, drop_last, shard
        self.rng = None if rng is None else generator(rng)

    def __len__(self) -> int:
        whole, rest = divmod(len(self.arrays[0]), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[tuple[Plain, ...]]:
        if (job := current()).size > 1 and self.shard:
            yield from self._parts(job)
        else:
            order = self._order()
            yield from unsharded(job, (self._take(order, start, count) for start, count in self._spans()))

    def _order(self) -> Plain | None:
        return generator(self.rng).permutation(len(self.arrays[0])) if self.shuffle else None

    def _spans(self) -> Iterator[tuple[int, int]]:
        starts = range(0, len(self) * self.batch_size, self.batch_size)
        return ((start, min(self.batch_size, len(self.arrays[0]) - start)) for start in starts)

    def _take(self, order: Plain | None, start: int, count: int) -> tuple[Plain, ...]:
        rows = slice(start, start + count)
        # A batch is always a copy, so that changing it in place cannot change the data set.
        return tuple(a[rows].copy() if order is None else a[order[rows]] for a in self.arrays)

    def _parts(self, job: Job) -> Iterator[tuple[Plain, ...]]:
        plan = f"{len(self.arrays[0])} samples in {len(self)} batches of {self.batch_size}"
        start_together(job, "Batches", f"{plan} with shuffle={bool(self.shuffle)}", self.arrays)
        order = job.broadcast("shuffling", None if job.rank else self._order())
        for start, count in job.shares.deal(self._spans()):
            yield self._take(order, start, count)
