"""`fit`, the usual training loop."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..compiler import compiling
from ..core.array import NdArray, asarray
from ..core.recording import recording
from ..data import Batches, DataLoader, Dataset, IterableDataset
from ..distributed.data_parallel import _unwrapped
from ..distributed.job import Job
from ..guards.arguments import integer
from ..nn import BatchNorm1d, BatchNorm2d, BatchNorm3d, Module
from ..optimizers import LRScheduler, Optimizer, ReduceLROnPlateau
from ..support.interrupts import Finally, finish
from ..support.trees import leaves
from .across_ranks import Team
from .history import History
from .modes import Modes
from .progress import Progress
from .resuming import TrainingState
from .stopping import DeferredInterrupt
from .weighing import Loss, Part, Scales, mean_loss


def fit(
    model: Module,
    optimizer: Optimizer,
    train: Iterable[Any] | Dataset[Any],
    *,
    loss: Loss,
    epochs: int,
    validation: Iterable[Any] | Dataset[Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    schedule: LRScheduler | None = None,
    progress: bool = True,
    compile: bool = False,
) -> History:
    """Train `model` for `epochs` passes over `train`, and return the history of loss and accuracy.

    `train` and `validation` yield batches `(x, ..., target)`, as `Batches` and `DataLoader` do; a `Dataset` or a tuple
    of whole arrays is cut into batches of about 64. Each step minimises `loss(model(x, ...), target)`. A layer that was
    put in eval mode by itself stays so, in later calls too. At the end the whole model is in eval mode, until it is
    trained again.

    An epoch's loss is the mean that its batches would have as one, so ignored labels and class weights count.
    kaiten's losses say what they are a mean over, and one of your own can, by returning `(mean, divisor)`.

    The `schedule` steps after each epoch, or after each batch if it is a `OneCycleLR` or a `CyclicLR`.
    A `ReduceLROnPlateau` watches
    the loss or, in mode "max", the accuracy: that of the validation if there is one.

    With a `checkpoint` path, everything is saved there after each epoch. If the file is there at the start, the
    training goes on from it until `epochs` are done in all, and ends with exactly the weights of a run that never
    stopped.

    With `compile`, the model's forward and backward passes run through `kt.compile`.

    In a notebook the curves are drawn as they grow. Ctrl-C stops the training after the present step, and the history
    so far is returned.

    With a `DataParallel` optimizer the ranks train together. All return the same model and history, which covers every
    rank's samples, and only rank 0 shows progress and touches the checkpoint.
    """
    epochs = integer("fit", "epochs", epochs, 0)
    team = Team(model, optimizer)
    job, forward = team.job, compiling.compile(model) if compile else model
    has_norm = any(isinstance(module, BatchNorm1d | BatchNorm2d | BatchNorm3d) for module in model.modules())
    train = _batches("train", train, epochs, job, shuffle=True, least=2 * job.size if has_norm else 2)
    validation = None if validation is None else _batches("validation", validation, epochs, job, shuffle=False)
    if schedule is not None and _unwrapped(schedule.optimizer) is not _unwrapped(optimizer):
        raise ValueError("fit: the schedule was made for another optimizer")
    loaders = dict(train=train, validation=validation)
    state = None if checkpoint is None else TrainingState(checkpoint, model, optimizer, schedule, loaders, job)
    team.start(f"{epochs} epochs, validation={validation is not None}, checkpoint={state is not None}")
    history = History() if state is None else state.resume()
    done = min(len(history.get("loss", ())), epochs)
    steps = operator.length_hint(train) or None  # a loader has a length only if its data set has
    modes, scales, interrupt = Modes(model), Scales(loss), DeferredInterrupt()
    shown = Progress(history, steps and steps * epochs, done * (steps or 0), progress and not job.rank)

    def after_step() -> None:
        if schedule is not None and schedule.per_batch:
            schedule.step()
        shown.bar.update()

    with interrupt, Finally(shown.close):
        try:
            for epoch in range(done, epochs):
                shown.bar.set_description(f"epoch {epoch + 1}/{epochs}", refresh=False)
                modes.train()
                team.part_generators()
                for _, sampler in train._epoch_samplers() if isinstance(train, DataLoader) else ():
                    sampler.set_epoch(epoch)
                metrics = _run_epoch(team, forward, train, scales, optimizer, interrupt.check, after_step)
                team.average_buffers()
                if validation is not None:
                    modes.rest()
                    measured = _run_epoch(team, forward, validation, scales, None, interrupt.check, lambda: None)
                    metrics |= {f"val_{name}": value for name, value in measured.items()}
                _step_after_epoch(schedule, metrics)
                history._add_epoch(metrics)
                if state is not None:
                    state.save(history)
                shown.end_epoch(metrics)
            team.finish(interrupt.check)
            modes.rest()
        except KeyboardInterrupt:
            history.interrupted = True
            finish(modes.rest)
            if job.size > 1 and not team.stopped:  # the other ranks may be anywhere in a step
                raise
            team.average_buffers()
        except Exception:
            finish(modes.train)  # wherever it failed, the model is left ready for another try
            raise
    return history


def _step_after_epoch(schedule: LRScheduler | None, metrics: dict[str, float]) -> None:
    if isinstance(schedule, ReduceLROnPlateau):
        watched = "accuracy" if schedule.mode == "max" else "loss"
        if watched not in metrics:
            raise ValueError("fit: a ReduceLROnPlateau in mode 'max' needs an accuracy, so class labels")
        schedule.step(metrics.get(f"val_{watched}", metrics[watched]))
    elif schedule is not None and not schedule.per_batch:
        schedule.step()


def _is_array(item: Any) -> bool:
    if isinstance(item, list):
        return all(isinstance(leaf, int | float) for leaf in leaves(item))
    return isinstance(item, np.ndarray | NdArray)


def _batches(name: str, data: Any, epochs: int, job: Job, shuffle: bool, least: int = 2) -> Iterable[Any]:
    def size_for(length: int) -> int:
        """Batch norm cannot train on one sample, so the last batch gets at least `least`."""
        return next(size for size in itertools.count(max(64, least)) if not 0 < length % size < least or size >= length)

    # A list of batches and a tuple of arrays are told apart by what the first entry holds.
    if isinstance(data, tuple | list) and data and _is_array(data[0]):
        return Batches(*data, batch_size=size_for(len(data[0])), shuffle=shuffle, shard=job.size > 1)
    if isinstance(data, IterableDataset):
        raise TypeError(f"fit: {name} is a stream; pass DataLoader(stream, batch_size), with None if it yields batches")
    if isinstance(data, Dataset):
        return DataLoader(data, size_for(operator.length_hint(data)), shuffle, shard=job.size > 1)
    if isinstance(data, Iterator) and epochs > 1:
        raise TypeError(f"fit: {name} is an iterator, which would be used up after one epoch; pass Batches or a list")
    return data  # type: ignore[no-any-return]


def _run_epoch(
    team: Team,
    forward: Callable[..., Any],
    batches: Iterable[Any],
    scales: Scales,
    optimizer: Optimizer | None,
    check_interrupt: Callable[[], object],
    after: Callable[[], object],
) -> dict[str, float]:
    """One pass over `batches`, which trains if there is an optimizer. Returns the loss, and any accuracy."""
    parts: list[Part] = []
    labelled = correct = unjudged = 0
    for batch in team.in_step(batches, check_interrupt):
        size, part, value = 0, Part(), None
        if batch is not team.NO_BATCH:
            if not isinstance(batch, tuple | list) or len(batch) < 2:
                raise TypeError(
                    "fit: each batch must be a tuple (x, ..., target), as kt.data.Batches(x, y, ...) yields"
                )
            *inputs, target = batch
            size = len(asarray(inputs[0] if _is_array(inputs[0]) else leaves(inputs)[0]))
        if size or team.job.size == 1:
            with recording(optimizer is not None):
                value, part, hits = scales.weigh(forward(*inputs), target, size)
            if hits is None:
                unjudged += size
            else:
                labelled, correct = labelled + hits.size, correct + int(hits.sum())
        if scales.has_guessed and team.job.size > 1:
            scales.warn("the ranks may train differently from one process")
        if optimizer is not None:
            optimizer.zero_grad()
            if value is not None:
                value.backward()
        parts.append(team.combine(part, optimizer is not None))
        if optimizer is not None:
            if len(parts) == 1 and parts[0].terms and all(p.grad is None for p in optimizer._parameters()):
                raise ValueError("fit: no parameter of the optimizer got a gradient; was it made for another model?")
            team.step()
        after()
    if not any(part.samples for part in parts):
        raise ValueError(f"fit: there are no {'validation' if optimizer is None else 'training'} samples")
    if scales.is_in_doubt and len(parts) > 1:
        scales.warn("the history may weigh the batches wrongly, and count padding")
    labelled, correct, unjudged = team.job.meet("ending an epoch", labelled, correct, unjudged).sum(0).tolist()
    return {"loss": mean_loss(parts)} | ({"accuracy": correct / labelled} if labelled and not unjudged else {})
