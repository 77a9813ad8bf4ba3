"""What `fit` does to keep the ranks of a job together. For a process alone, each step here is trivial."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..core.views import protect
from ..distributed import DataParallel
from ..distributed.job import ALONE, checksum, current, describe
from ..nn import Module
from ..optimizers import Optimizer
from .resuming import layer_generators
from .weighing import Part, combine


class Team:
    NO_BATCH = object()

    def __init__(self, model: Module, optimizer: Optimizer) -> None:
        self.model, self.optimizer = model, optimizer
        self.job = optimizer._job if isinstance(optimizer, DataParallel) else ALONE
        self.parallel = optimizer if isinstance(optimizer, DataParallel) and self.job.size > 1 else None
        self.stopped = False  # whether the ranks have agreed to stop early
        self.trained = 0  # this rank's samples since the buffers were last averaged

    def start(self, plan: str) -> None:
        """Give every rank the whole of rank 0's model: the optimizer knows no buffers, and maybe no frozen layers."""
        if self.parallel:
            self.job.meet("starting fit", same=plan)
            self.parallel._copy_from_first([*self.model.parameters(), *self.model.buffers()])

    def part_generators(self) -> None:
        if self.parallel:
            self.job.part_generators(layer_generators(self.model).values())

    def in_step(self, batches: Iterable[Any], check_interrupt: Callable[[], object]) -> Iterator[Any]:
        """This rank's batches, and then `NO_BATCH` for as long as another rank has some."""
        shares = current().shares
        dealt, remaining = shares.dealt, iter(batches)
        while True:
            batch = next(remaining, self.NO_BATCH)
            if not self.parallel and shares.dealt != dealt:
                raise ValueError(
                    "fit: each rank gets only a part of each batch, but the optimizer does not average their "
                    "gradients; wrap it in DataParallel, or pass shard=False to Batches or the DataLoader"
                )
            if not self.parallel and batch is self.NO_BATCH:
                return
            if not self._any("fetching a batch", batch is not self.NO_BATCH, check_interrupt):
                return
            yield batch

    def finish(self, check_interrupt: Callable[[], object]) -> None:
        """No rank goes on before the checkpoint is written."""
        self._any("ending fit", False, check_interrupt)

    def _any(self, doing: str, flag: bool, check_interrupt: Callable[[], object]) -> bool:
        """Whether any rank's `flag` is set. Ctrl-C on any of them raises here on all."""
        if not self.parallel:
            check_interrupt()
            return flag
        pressed = False
        try:
            check_interrupt()
        except KeyboardInterrupt:
            pressed = True
        flags, presses = self.job.meet(doing, flag, pressed).T
        self.stopped = bool(presses.any())
        if self.stopped:
            raise KeyboardInterrupt
        return bool(flags.any())

    def combine(self, part: Part, training: bool) -> Part:
        """The whole batch, of which this rank has `part`. In `training`, the gradients become the whole batch's too."""
        if not self.parallel and part.terms:
            return part
        parts = self.job.meet("training" if training else "validating", *part)
        whole, weights = combine(parts)
        if training:
            self.trained += int(part.samples)
            # The ranks' mean is the gradient of the whole, unless the loss is a sum or a rank's labels weigh nothing.
            scale = float(weights.sum() / (whole.divisor if whole.terms else np.inf)) if weights.any() else 1
            for p in self.optimizer._parameters() if scale != 1 else ():
                p.grad = None if p.grad is None else p.grad * scale
            if self.parallel:
                self.parallel.average_gradients(weights[self.job.rank] if weights.any() else 1)
        return whole

    def step(self) -> None:
        """Update, with the gradients that `combine` has averaged."""
        # A subclass may have a step of its own. Without one, the search for changed gradients is saved.
        is_plain = self.parallel is not None and type(self.parallel) is DataParallel
        (self.parallel.optimizer if self.parallel and is_plain else self.optimizer).step()

    def average_buffers(self) -> None:
        """Make the buffers equal again, such as batch norm's statistics. Those that hold no floats become rank 0's."""
        if not self.parallel:
            return
        job, buffers = self.job, list(self.model.buffers())
        mine = self.trained, [checksum([b.data]) for b in buffers]
        counts, sums = zip(*job.gather("averaging buffers", mine, describe(buffers)))
        differing = [protect(b) for b, each in zip(buffers, zip(*sums)) if len(set(each)) > 1]
        floats = [b for b in differing if b.dtype.kind in "fc"]
        share = self.trained / sum(counts) if any(counts) else 1 / job.size
        for buffer, mean in zip(floats, job.add_up(floats, floats, share)):
            buffer[...] = mean
        job.copy_from_first("averaging buffers", [b for b in differing if b.dtype.kind not in "fc"])
        self.trained = 0
