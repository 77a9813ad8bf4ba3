"""Which part of the present batch each rank holds, and whether the gradients at hand can be trusted to come from it."""

from __future__ import annotations

import dataclasses
import math
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..core.array import NdArray, plain
from ..functions import _ops
from ..optimizers import Optimizer

Split = tuple[float, ...]  # each rank's share of a batch


@dataclasses.dataclass(eq=False)
class Loop:
    """One pass over `Batches` or a `DataLoader`."""

    split: Split = ()  # of its latest batch
    splits: set[Split] = dataclasses.field(default_factory=set)
    lags: bool = False  # true once a batch has gone by without a gradient, and so may be used later


class Shares:
    """`Batches` and `DataLoader` deal through this, and `DataParallel` weights gradients by it.

    Gradients that pile up over batches with different shares would have no one right weight. So they are averaged just
    before the shares change: what all ranks then hold in common passes unchanged through any later weighted mean.
    """

    def __init__(self, rank: int, size: int, gather: Callable[[str, Any], list[Any]]) -> None:
        self.rank, self.size, self._gather = rank, size, gather
        self.even = self.present = (1 / size,) * size
        self.dealt = 0
        self.loops: list[Loop] = []  # the unfinished ones
        self.whole_loops: weakref.WeakSet[Loop] = weakref.WeakSet()  # and those that are not sharded
        self._stored: set[Split] = set()  # of all batches that went by without a gradient
        self._unused: Loop | None = None  # the loop of the latest batch, until gradients are averaged
        self._losses: list[tuple[Any, float]] = []  # since then: what each loss was a mean over, and this rank's share
        self._optimizers: list[weakref.ref[Any]] = []

    def watch(self) -> None:
        """From now on, hear of losses, clipping and steps."""
        _ops.reports.listener.set(self._note_loss)
        Optimizer._before_clipping.append(self._average_for_clipping)
        Optimizer._before_step.append(self._check_step)

    def enrol(self, optimizer: Any) -> None:
        self._optimizers.append(weakref.ref(optimizer))

    def optimizers(self) -> list[Any]:
        """The `DataParallel` optimizers that are alive, oldest first."""
        return [optimizer for reference in self._optimizers if (optimizer := reference()) is not None]

    def _common_optimizers(self) -> list[Any]:
        """Those that are alive on every rank. One that was dropped in a cycle is collected sooner on some."""
        mine = [reference() for reference in self._optimizers]
        lists = self._gather("averaging gradients", [each is not None for each in mine]) if mine else []
        common = [optimizer for optimizer, *alive in zip(mine, *lists) if all(alive)]
        self._optimizers = [*map(weakref.ref, common)]
        return common

    def _counts(self, count: int) -> list[int]:
        return [count // self.size + (rank < count % self.size) for rank in range(self.size)]

    def part(self, count: int) -> range:
        """This rank's places in a batch of `count`. A loader that fetches ahead needs them before it deals."""
        counts = self._counts(count)
        return range(start := sum(counts[: self.rank]), start + counts[self.rank])

    def deal(self, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """This rank's part of each batch. Both are given by their start and their length."""
        loop = Loop()
        try:
            for start, count in spans:
                self._move_on(tuple(each / count for each in self._counts(count)))
                self.loops = [*(other for other in self.loops if other is not loop), loop]
                loop.split, self._unused = self.present, loop
                loop.splits.add(loop.split)
                self.dealt += 1
                yield start + (mine := self.part(count)).start, len(mine)
            self._move_on([self.even, *(other.split for other in self.loops if other is not loop)][-1])
        finally:
            self.loops = [other for other in self.loops if other is not loop]

    def _move_on(self, split: Split) -> None:
        loop, self._unused = self._unused, None
        if loop and loop.split[self.rank] and not any(each._has_new_gradients() for each in self.optimizers()):
            loop.lags = True
            self._stored.add(loop.split)
        if split != self.present:
            for optimizer in self._common_optimizers():
                optimizer.average_gradients()
            self.present = split

    def doubt(self) -> str | None:
        """Why new gradients may come from a batch with other shares than the present ones."""
        if any(loop.split != self.present for loop in self.loops):
            return "two loops over Batches have been drawn from, and split their batches differently"
        if any(loop.lags and len(loop.splits) > 1 for loop in self.loops):
            return "an earlier batch, which was split differently, may be still in use"
        if not self.loops and self._stored - {self.present}:
            return "batches that are split unevenly may have been stored before their use"
        return None

    def density(self) -> float:
        """The terms in the recent losses, for a whole share. It is the same on all ranks for means over samples."""
        return sum(float(plain(terms)) / share for terms, share in self._losses) if self._losses else math.nan

    def note_averaging(self) -> None:
        self._unused, self._losses = None, []

    def _note_loss(self, report: _ops.reports.Report) -> None:
        if report.result.requires_grad and report.reduction != "none" and self.present[self.rank] and self.optimizers():
            self._losses.append((math.inf if report.reduction == "sum" else report.terms, self.present[self.rank]))

    def _average_for_clipping(self, parameters: Iterable[NdArray]) -> None:
        clipped = set(parameters)
        owners = [each for each in self.optimizers() if not clipped.isdisjoint(each._parameters())]
        for optimizer in self._common_optimizers() if owners and len(self._optimizers) > 1 else owners:
            if optimizer in owners:
                optimizer.average_gradients()

    def _check_step(self, optimizer: Optimizer) -> None:
        if not self.loops and (not self.dealt or self.whole_loops):
            return
        averaged = {id(reference()) for each in self.optimizers() for reference in each._averaged}
        if any(p.grad is not None and id(p.grad) not in averaged for p in optimizer._parameters()):
            warnings.warn(
                f"{type(optimizer).__name__}: Batches gives each rank only a part of each batch, but this step is not "
                "on the mean of their gradients; wrap it in DataParallel and step that, or pass shard=False to Batches",
                stacklevel=5,
            )
