"""`fit`, the usual training loop."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

import numpy as np

from . import ranks
from .core.arguments import integer
from .core.array import NdArray, asarray, plain
from .core.mode import recording
from .data import Batches
from .distributed import _unwrapped
from .history import History
from .nn import BatchNorm1d, BatchNorm2d, Module
from .optimizers import LRScheduler, Optimizer, ReduceLROnPlateau
from .progress import Progress
from .resuming import TrainingState
from .teamwork import Team
from .trees import leaves

Loss = Callable[[Any, Any], NdArray]


def fit(
    model: Module,
    optimizer: Optimizer,
    train: Iterable[Any],
    *,
    loss: Loss,
    epochs: int,
    validation: Iterable[Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    schedule: LRScheduler | None = None,
    progress: bool = True,
) -> History:
    """Train `model` for `epochs` passes over `train`, and return the history of loss and accuracy.

    `train` and `validation` yield batches `(x, ..., target)`, as `kt.data.Batches` does; a tuple of whole arrays is cut
    into batches of about 64. Each step minimises `loss(model(x, ...), target)`. A layer that was put in eval mode by
    itself stays so, and at the end the whole model is.

    The `schedule` steps after each epoch, or after each batch if it is a `OneCycleLR`. A `ReduceLROnPlateau` watches
    the loss or, in mode "max", the accuracy: that of the validation if there is one.

    With a `checkpoint` path, everything is saved there after each epoch. If the file is there at the start, the
    training goes on from it until `epochs` are done in all, and ends with exactly the weights of a run that never
    stopped.

    In a notebook the curves are drawn as they grow. Ctrl-C stops the training after the present step, and the history
    so far is returned.

    With a `DataParallel` optimizer the ranks train together. All return the same model and history, which covers every
    rank's samples, and only rank 0 shows progress and touches the checkpoint.
    """
    epochs = integer("fit", "epochs", epochs, 0)
    team = Team(model, optimizer, loss)
    job = team.job
    has_norm = any(isinstance(module, BatchNorm1d | BatchNorm2d) for module in model.modules())
    train = _batches("train", train, epochs, job, shuffle=True, least=2 * job.size if has_norm else 2)
    validation = None if validation is None else _batches("validation", validation, epochs, job, shuffle=False)
    if schedule is not None and _unwrapped(schedule.optimizer) is not _unwrapped(optimizer):
        raise ValueError("fit: the schedule was made for another optimizer")
    loaders = dict(train=train, validation=validation)
    state = None if checkpoint is None else TrainingState(checkpoint, model, optimizer, schedule, loaders, job)
    frozen = [module for module in model.modules() if model.training and not module.training]
    team.start(f"{epochs} epochs, validation={validation is not None}, checkpoint={state is not None}")
    history = History() if state is None else state.resume()
    done = min(len(history.get("loss", ())), epochs)
    steps = len(train) if isinstance(train, Sized) else None
    shown = Progress(history, steps and steps * epochs, done * (steps or 0), progress and not job.rank)

    def after_step() -> None:
        if schedule is not None and schedule.per_batch:
            schedule.step()
        shown.bar.update()

    try:
        with contextlib.closing(shown), _deferred_interrupt() as check_interrupt:
            for epoch in range(done, epochs):
                shown.bar.set_description(f"epoch {epoch + 1}/{epochs}", refresh=False)
                model.train()
                for module in frozen:
                    module.training = False
                team.part_generators()
                metrics = _run_epoch(team, model, train, loss, optimizer, check_interrupt, after_step)
                team.average_buffers()
                if validation is not None:
                    measured = _run_epoch(team, model.eval(), validation, loss, None, check_interrupt, lambda: None)
                    metrics |= {f"val_{name}": value for name, value in measured.items()}
                if isinstance(schedule, ReduceLROnPlateau):
                    watched = "accuracy" if schedule.mode == "max" else "loss"
                    if watched not in metrics:
                        raise ValueError("fit: a ReduceLROnPlateau in mode 'max' needs an accuracy, so class labels")
                    schedule.step(metrics.get(f"val_{watched}", metrics[watched]))
                elif schedule is not None and not schedule.per_batch:
                    schedule.step()
                for name, value in metrics.items():
                    history.setdefault(name, [np.nan] * epoch).append(value)
                if state is not None:
                    state.save(history)
                shown.end_epoch(metrics)
            team.finish(check_interrupt)
    except KeyboardInterrupt:
        if job.size > 1 and not team.stopped:  # the other ranks may be anywhere in a step
            raise
        history.interrupted = True
        team.average_buffers()
    model.eval()
    return history


def _is_array(item: Any) -> bool:
    if isinstance(item, list):
        return all(isinstance(leaf, int | float) for leaf in leaves(item))
    return isinstance(item, np.ndarray | NdArray)


def _batches(
    name: str, data: Iterable[Any], epochs: int, job: ranks.Job, shuffle: bool, least: int = 2
) -> Iterable[Any]:
    # A list of batches and a tuple of arrays are told apart by what the first entry holds.
    if isinstance(data, tuple | list) and data and _is_array(data[0]):
        # Batch norm cannot train on one sample, so the last batch gets at least `least`.
        length = len(data[0])
        sizes = (size for size in itertools.count(max(64, least)) if not 0 < length % size < least or size >= length)
        return Batches(*data, batch_size=next(sizes), shuffle=shuffle, shard=job.size > 1)
    if isinstance(data, Iterator) and epochs > 1:
        raise TypeError(f"fit: {name} is an iterator, which would be used up after one epoch; pass Batches or a list")
    return data


def _run_epoch(
    team: Team,
    model: Module,
    batches: Iterable[Any],
    loss: Loss,
    optimizer: Optimizer | None,
    check_interrupt: Callable[[], object],
    after: Callable[[], object],
) -> dict[str, float]:
    """One pass over `batches`, which trains if there is an optimizer. Returns the mean loss, and any accuracy."""
    samples = labelled = correct = 0
    total = 0.0
    for batch in team.in_step(batches, check_interrupt):
        size, weight, value = 0, 0.0, None
        if batch is not team.NO_BATCH:
            if not isinstance(batch, tuple | list) or len(batch) < 2:
                raise TypeError(
                    "fit: each batch must be a tuple (x, ..., target), as kt.data.Batches(x, y, ...) yields"
                )
            *inputs, target = batch
            size = len(asarray(inputs[0] if _is_array(inputs[0]) else leaves(inputs)[0]))
        if size or team.job.size == 1:
            with recording(optimizer is not None):
                output = model(*inputs)
                value = loss(output, target)
            weight = team.weight(target, size)
            if (hits := _hits(output, target, loss)) is not None:
                labelled, correct = labelled + hits.size, correct + int(hits.sum())
        if optimizer is not None:
            optimizer.zero_grad()
            if value is not None:
                value.backward()
        size, mean = team.combine(size, weight, value, optimizer is not None)
        if optimizer is not None:
            if not samples and all(p.grad is None for group in optimizer.param_groups for p in group["params"]):
                raise ValueError("fit: no parameter of the optimizer got a gradient; was it made for another model?")
            team.step()
        samples, total = samples + size, total + size * mean
        after()
    if not samples:
        raise ValueError(f"fit: there are no {'validation' if optimizer is None else 'training'} samples")
    labelled, correct = team.job.meet("ending an epoch", labelled, correct).sum(0).tolist()
    return {"loss": total / samples} | ({"accuracy": correct / labelled} if labelled else {})


def _hits(output: Any, target: Any, loss: Loss) -> Any:
    """Whether each label has the highest score, if the output is class scores for these labels."""
    if not isinstance(output, NdArray) or not isinstance(target, np.ndarray | NdArray | list) or output.ndim < 2:
        return None
    labels = np.asarray(plain(target))
    if labels.dtype.kind not in "iu" or output.shape[1] < 2 or labels.shape != output.shape[:1] + output.shape[2:]:
        return None
    if output.ndim > 2 and labels.shape == output.shape[:-1]:
        return None  # the classes could as well be on the last axis
    ignored = getattr(loss, "ignore_index", getattr(loss, "ignore_label", None))
    return (output.argmax(1) == labels)[(labels >= 0) & (labels < output.shape[1]) & (labels != ignored)]


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[Callable[[], None]]:
    """Hold Ctrl-C back until the function that this yields is called, so that no update is left half made."""
    pressed: list[int] = []

    def check() -> None:
        if pressed:
            raise KeyboardInterrupt

    def remember(number: int, frame: object) -> None:
        check()  # a second Ctrl-C does not wait
        pressed.append(number)

    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if ours:
        signal.signal(signal.SIGINT, remember)
    try:
        yield check
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
