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

from .core.arguments import integer
from .core.array import NdArray, asarray, plain
from .core.mode import recording
from .data import Batches
from .history import History
from .nn import Module
from .optimizers import LRScheduler, Optimizer, ReduceLROnPlateau
from .progress import Progress
from .resuming import TrainingState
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
    """
    epochs = integer("fit", "epochs", epochs, 0)
    train = _batches("train", train, epochs, shuffle=True)
    validation = None if validation is None else _batches("validation", validation, epochs, shuffle=False)
    if schedule is not None and schedule.optimizer is not optimizer:
        raise ValueError("fit: the schedule was made for another optimizer")
    loaders = dict(train=train, validation=validation)
    state = None if checkpoint is None else TrainingState(checkpoint, model, optimizer, schedule, loaders)
    frozen = [module for module in model.modules() if model.training and not module.training]
    history = History() if state is None else state.resume()
    done = min(len(history.get("loss", ())), epochs)
    steps = len(train) if isinstance(train, Sized) else None
    shown = Progress(history, steps and steps * epochs, done * (steps or 0), progress)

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
                metrics = _run_epoch(model, train, loss, optimizer, check_interrupt, after_step)
                if validation is not None:
                    measured = _run_epoch(model.eval(), validation, loss, None, check_interrupt, lambda: None)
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
            check_interrupt()
    except KeyboardInterrupt:
        history.interrupted = True
    model.eval()
    return history


def _is_array(item: Any) -> bool:
    if isinstance(item, list):
        return all(isinstance(leaf, int | float) for leaf in leaves(item))
    return isinstance(item, np.ndarray | NdArray)


def _batches(name: str, data: Iterable[Any], epochs: int, shuffle: bool) -> Iterable[Any]:
    # A list of batches and a tuple of arrays are told apart by what the first entry holds.
    if isinstance(data, tuple | list) and data and _is_array(data[0]):
        sizes = (size for size in itertools.count(64) if len(data[0]) % size != 1 or len(data[0]) == 1)
        return Batches(*data, batch_size=next(sizes), shuffle=shuffle)  # batch norm cannot train on a last batch of one
    if isinstance(data, Iterator) and epochs > 1:
        raise TypeError(f"fit: {name} is an iterator, which would be used up after one epoch; pass Batches or a list")
    return data


def _run_epoch(
    model: Module,
    batches: Iterable[Any],
    loss: Loss,
    optimizer: Optimizer | None,
    before: Callable[[], object],
    after: Callable[[], object],
) -> dict[str, float]:
    """One pass over `batches`, which trains if there is an optimizer. Returns the mean loss, and any accuracy."""
    samples = labelled = correct = 0
    total = 0.0
    for batch in batches:
        before()
        if not isinstance(batch, tuple | list) or len(batch) < 2:
            raise TypeError("fit: each batch must be a tuple (x, ..., target), as kt.data.Batches(x, y, ...) yields")
        *inputs, target = batch
        with recording(optimizer is not None):
            output = model(*inputs)
            value = loss(output, target)
        if optimizer is not None:
            optimizer.zero_grad()
            value.backward()
            if not samples and all(p.grad is None for group in optimizer.param_groups for p in group["params"]):
                raise ValueError("fit: no parameter of the optimizer got a gradient; was it made for another model?")
            optimizer.step()
        size = len(asarray(inputs[0] if _is_array(inputs[0]) else leaves(inputs)[0]))
        samples, total = samples + size, total + size * value.item()
        if (hits := _hits(output, target, loss)) is not None:
            labelled, correct = labelled + hits.size, correct + int(hits.sum())
        after()
    if not samples:
        raise ValueError(f"fit: there are no {'validation' if optimizer is None else 'training'} samples")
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
