"""What `fit` does to keep the ranks of a job together. For a process alone, each step here is trivial."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from . import functions as F
from . import ranks
from .core.array import NdArray, plain
from .core.views import protect
from .distributed import DataParallel
from .nn import Module
from .nn.common import Stateless
from .optimizers import Optimizer
from .resuming import layer_generators


class Team:
    NO_BATCH = object()

    def __init__(self, model: Module, optimizer: Optimizer, loss: Callable[..., Any]) -> None:
        self.model, self.optimizer = model, optimizer
        self.job = optimizer._job if isinstance(optimizer, DataParallel) else ranks.ALONE
        self.parallel = optimizer if isinstance(optimizer, DataParallel) and self.job.size > 1 else None
        self.function, self.settings = _opened(loss) if self.parallel else (loss, {})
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
        shares = ranks.current().shares
        dealt, remaining = shares.dealt, iter(batches)
        while True:
            batch = next(remaining, self.NO_BATCH)
            if not self.parallel and shares.dealt != dealt:
                raise ValueError(
                    "fit: each rank gets only a part of each batch, but the optimizer does not average their "
                    "gradients; wrap it in DataParallel, or pass shard=False to Batches"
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

    def weight(self, target: Any, size: int) -> float:
        """What this rank's loss is a mean over: its samples or, for kaiten's losses on labels, those that count."""
        settings, is_caffe = self.settings, self.function is F.softmax_loss
        if not self.parallel or not (is_caffe or self.function in (F.cross_entropy, F.nll_loss)):
            return size
        labels = np.asarray(plain(target))
        if labels.dtype.kind not in "iu" or settings.get("normalization", "valid") != "valid":
            return size
        labels = labels[labels != (settings.get("ignore_label") if is_caffe else settings.get("ignore_index", -100))]
        classes = settings.get("weight")
        return labels.size if classes is None else float(np.asarray(plain(classes))[labels].sum())

    def combine(self, size: int, weight: float, value: NdArray | None, training: bool) -> tuple[int, float]:
        """The size and the loss of the whole batch. In `training`, the gradients become the whole batch's too."""
        own = 0.0 if value is None else value.item()
        if not self.parallel:
            return size, own
        sizes, weights, values = self.job.meet("training" if training else "validating", size, weight, own).T
        is_sum = self.settings.get("reduction") == "sum" or self.settings.get("normalization") == "none"
        if is_sum or not weights.any():
            weights = np.ones(self.job.size)
        if training:
            self.trained += size
            for p in self.parallel._parameters() if is_sum else ():
                p.grad = None if p.grad is None else p.grad * self.job.size
            self.parallel.average_gradients(weights[self.job.rank])
        counted = weights > 0  # the mean of nothing is NaN
        return int(sizes.sum()), float(values[counted] @ weights[counted] / (1 if is_sum else weights.sum()))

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
        mine = self.trained, [ranks.checksum([b.data]) for b in buffers]
        counts, sums = zip(*job.gather("averaging buffers", mine, ranks.describe(buffers)))
        differing = [protect(b) for b, each in zip(buffers, zip(*sums)) if len(set(each)) > 1]
        floats = [b for b in differing if b.dtype.kind in "fc"]
        share = self.trained / sum(counts) if any(counts) else 1 / job.size
        for buffer, mean in zip(floats, job.add_up(floats, floats, share)):
            buffer[...] = mean
        job.copy_from_first("averaging buffers", [b for b in differing if b.dtype.kind not in "fc"])
        self.trained = 0


def _opened(loss: Callable[..., Any]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The function behind a loss, and its settings, as far as they can be seen."""
    if isinstance(loss, Stateless) and type(loss).forward is Stateless.forward:
        return type(loss).function, {name: getattr(loss, name) for name in loss.settings}
    return (loss.func, loss.keywords) if isinstance(loss, functools.partial) else (loss, {})
