"""`DataParallel`, the optimizer that steps on the mean of all ranks' gradients."""

from __future__ import annotations

import warnings
import weakref
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.access import set_grad
from ..core.array import NdArray
from ..core.interpreter import composite
from ..core.views import protect
from ..guards.arguments import number
from ..optimizers import LBFGS, Optimizer
from .job import checksum, describe, join


class DataParallel(Optimizer):
    """`optimizer`, starting from rank 0's parameters and state, and stepping on the mean of all ranks' gradients.

    Each rank counts for its share of the batch that `Batches` gave last, so a loss that is a mean over samples trains
    as in one process. The settings, the state and the `state_dict` are those of `optimizer`. Alone, it changes nothing.

    >>> w = kt.array([1.0], requires_grad=True)
    >>> optimizer = kt.distributed.DataParallel(optimizers.SGD([w], lr=0.25))
    >>> (w * w).sum().backward()
    >>> optimizer.step()
    >>> w.data
    array([0.5])
    """

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer) or isinstance(optimizer, DataParallel):
            raise TypeError(f"DataParallel: wraps an optimizer such as SGD or Adam, got {type(optimizer).__name__}")
        if isinstance(optimizer, LBFGS):
            raise TypeError(
                f"DataParallel: {type(optimizer).__name__} chooses its steps by the loss, which differs from rank to "
                "rank; run it in one process, or use an optimizer that needs only gradients, such as Adam"
            )
        self.optimizer = optimizer
        self._job = job = join()
        self._averaged: list[weakref.ref[Any]] = []  # the gradients that the last mean left
        self._probed = 0
        if job.size > 1:
            self._copy_from_first(self._parameters())
            state = job.broadcast("sharing an optimizer's state", optimizer.state_dict() if not job.rank else {})
            if job.rank and (state["state"] or optimizer.state):
                optimizer.load_state_dict(state)
            job.part_generators()
            job.shares.enrol(self)

    def __getattr__(self, name: str) -> Any:
        if name == "optimizer":  # while being copied
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def _copy_from_first(self, arrays: Sequence[NdArray]) -> None:
        filled = [protect(a) for a in arrays if a.size]  # a lazy layer, whose weights would differ by rank, refuses
        self._job.copy_from_first("sharing the starting weights", filled)

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        self.optimizer.add_param_group(group)
        self._copy_from_first(self.param_groups[-1]["params"])

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def state_dict(self) -> dict[str, Any]:
        return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.optimizer.load_state_dict(state_dict)

    @composite
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Average the gradients, unless that has been done, and update. What `closure` returns is this rank's own."""
        if closure is None:
            self.average_gradients()
            return self.optimizer.step()

        def averaging() -> Any:
            loss = closure()
            self.average_gradients()
            return loss

        return self.optimizer.step(averaging)

    @composite
    def average_gradients(self, weight: float | None = None) -> None:
        """Make each `.grad` the mean over the ranks now, and not in `step`: to read it, say. Clipping calls this.

        `weight` is how much this rank counts, such as the number of samples or tokens that its loss is the mean of. By
        default it is the rank's share of the present batch. A gradient that no rank has stays None.
        """
        weight = None if weight is None else number("average_gradients", "weight", weight, 0, np.finfo(float).max)
        if self._job.size == 1:
            return
        if weight is None and self._has_new_gradients() and (doubt := self._job.shares.doubt()):
            _warn(doubt, 8)
        self._average(weight)

    def _has_new_gradients(self) -> bool:
        known = {id(reference()) for reference in self._averaged}
        return any(p.grad is not None and id(p.grad) not in known for p in self._parameters())

    def _average(self, weight: float | None) -> None:
        job, parameters = self._job, self._parameters()
        density = job.shares.density() if weight is None else np.nan
        job.shares.note_averaging()
        weight = job.shares.present[job.rank] if weight is None else weight
        grads = [p.grad for p in parameters]
        used = np.array([g is not None and weight > 0 for g in grads])
        # Gradients that were averaged need no second trip, unless the ranks have since changed them in different ways.
        content = np.nan if self._has_new_gradients() else checksum(g for g in grads if g is not None)
        rates = ", ".join(f"{group.get('lr', 0):.6g}" for group in self.param_groups)
        weights, patterns, contents, probes, densities = job.meet(
            "averaging gradients",
            *(weight, zlib.crc32(used.tobytes()), content, self._probe(parameters), density),
            same=f"the learning rates [{rates}] for {describe(parameters)}",
        ).T
        self._probed += 1
        if (1 - 1e-3) * probes.max() > probes.min() + 1e-6:
            raise RuntimeError(
                "DataParallel: the ranks no longer hold the same parameters. Whatever changes them outside step, such "
                "as load_state_dict, must do the same on every rank"
            )
        if (contents == content).all():
            return
        known = densities[~np.isnan(densities)]
        if known.size and (known.max() == np.inf or known.min() < (1 - 1e-6) * known.max()):
            _warn("a loss is a sum, or a mean over labels that are ignored or weighted", 9)
        if not weights.any():
            raise ValueError("average_gradients: the weight is 0 on every rank")
        if (patterns != patterns[0]).any():
            used = np.any(job.gather("listing the used parameters", used), 0)
        chosen = np.flatnonzero(used).tolist()
        share = float(weight / weights.sum())
        means = job.add_up([grads[i] for i in chosen], [parameters[i].data for i in chosen], share)
        found = dict(zip(chosen, means))
        for i, p in enumerate(parameters):
            set_grad(p, found.get(i))
        self._averaged = [weakref.ref(mean) for mean in means]

    def _probe(self, parameters: Sequence[NdArray]) -> float:
        """A few numbers from each parameter in turn, to see cheaply whether the ranks still agree."""
        p = parameters[self._probed % len(parameters)].data
        return float(np.abs(p.flat[:: p.size // 16 + 1]).sum(dtype=float))


def _warn(doubt: str, stacklevel: int) -> None:
    warnings.warn(
        f"DataParallel: {doubt}, so the ranks may be weighted wrongly; after each backward pass, call "
        "average_gradients(n) with the n that the loss is a mean over, such as len(x)",
        stacklevel=stacklevel,
    )


def _unwrapped(optimizer: Optimizer) -> Optimizer:
    return optimizer.optimizer if isinstance(optimizer, DataParallel) else optimizer
