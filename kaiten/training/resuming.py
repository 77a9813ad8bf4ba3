"""The checkpoint that `fit` keeps: all that it takes to go on exactly as if there had been no stop."""

import itertools
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.array import NdArray
from ..core.random import generator
from ..data.seeding import held_generators
from ..distributed.data_parallel import _unwrapped
from ..distributed.job import Job
from ..formats.checkpoint import load, save
from ..nn import Module
from ..optimizers import LRScheduler, Optimizer
from .history import History

# In a schedule's state, all but these are settings.
_PROGRESS = ("last_epoch", "group_lrs", "best", "num_bad_epochs", "cooldown_counter")


def layer_generators(model: Module) -> dict[str, np.random.Generator]:
    found = (held_generators(f"model.{name}".rstrip("."), module) for name, module in model.named_modules())
    return dict(itertools.chain.from_iterable(found))


class _Outside(Module):
    """What the optimizer trains beside the model, such as a parameter of the loss."""

    def __init__(self, model: Module, optimizer: Optimizer) -> None:
        inside = set(model.parameters())
        self._arrays = [p for p in optimizer._parameters() if p not in inside]

    def _state(self) -> dict[str, NdArray]:
        return {str(i): p for i, p in enumerate(self._arrays)}


class TrainingState:
    """`data` names the loaders, whose generators are kept too. Only rank 0 of the `job` touches the file."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: Module,
        optimizer: Optimizer,
        schedule: LRScheduler | None,
        data: Mapping[str, Any],
        job: Job,
    ) -> None:
        if not job.rank and not os.path.isdir(folder := os.path.dirname(os.path.abspath(path))):
            raise FileNotFoundError(f"fit: cannot keep a checkpoint at {path}: there is no folder {folder}")
        self.path, self.job, optimizer = path, job, _unwrapped(optimizer)
        self.parts: dict[str, Any] = dict(model=model, outside=_Outside(model, optimizer), optimizer=optimizer)
        self.setup = {"optimizer": type(optimizer).__name__, "schedule": None, "settings": dict(optimizer.defaults)}
        if schedule is not None:
            self.parts["schedule"], self.setup["schedule"] = schedule, type(schedule).__name__
        self.generators = {"kaiten": generator()}
        for name, holder in data.items():
            self.generators.update(held_generators(name, holder))
        self.generators |= layer_generators(model)

    def random_state(self) -> dict[str, Any]:
        return {_of_rank(self.job.rank, name): rng.bit_generator.state for name, rng in self.generators.items()}

    def capture(self) -> dict[str, Any]:
        random = self.random_state()
        return {name: part.state_dict() for name, part in self.parts.items()} | {"random": random, "setup": self.setup}

    def save(self, history: History) -> None:
        randoms = self.job.gather("saving a checkpoint", self.random_state())
        if self.job.rank:
            return
        state = self.capture() | {"random": {name: value for random in randoms for name, value in random.items()}}
        if not np.isfinite(history["loss"][-1]) or any(np.isnan(a).any() for a in state["model"].values()):
            warnings.warn(f"fit: the training has diverged, so {self.path} is left as it was", stacklevel=3)
        else:
            save(self.path, state | {"history": history})

    def resume(self) -> History:
        """Load the checkpoint, if there is one. If any part of it does not fit, nothing is changed."""
        if not self.job.broadcast("looking for a checkpoint", os.path.exists(self.path)):
            return History()
        saved: Any = self.job.broadcast("reading a checkpoint", None if self.job.rank else load(self.path))
        before = self.capture()
        keys = set(saved) if isinstance(saved, dict) else set()
        if keys != {*before, "history"}:
            raise ValueError(
                f"{self.path}: this training needs a checkpoint of {sorted({*before, 'history'})}, but the file holds "
                f"{sorted(map(str, keys))[:8]}"
            )
        try:
            self.compare(saved, before)
            self.restore(saved)
            return History(saved["history"])
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            self.restore(before)
            raise ValueError(f"{self.path}: does not fit this training: {error}") from None
        except KeyboardInterrupt:
            self.restore(before)
            raise

    def compare(self, saved: Mapping[str, Any], present: Mapping[str, Any]) -> None:
        for part in ("optimizer", "schedule"):
            if saved["setup"][part] != self.setup[part]:
                raise ValueError(f"it is for another kind of {part}: {saved['setup'][part]}, not {self.setup[part]}")
        old, new = (state["setup"]["settings"] | state.get("schedule", {}) for state in (saved, present))
        changed = [name for name in new if name not in _PROGRESS and repr(old.get(name)) != repr(new[name])]
        if changed and not self.job.rank:
            kept = ", ".join(f"{name}={old.get(name)!r}" for name in changed)
            warnings.warn(
                f"fit: resuming from {self.path} with its own settings, not the new ones: {kept}", stacklevel=4
            )

    def restore(self, state: Mapping[str, Any]) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
        for name, rng in self.generators.items():
            # A rank that the saved run lacked starts from rank 0's generators.
            if (saved := state["random"].get(_of_rank(self.job.rank, name), state["random"].get(name))) is not None:
                rng.bit_generator.state = saved


def _of_rank(rank: int, name: str) -> str:
    return f"rank{rank}.{name}" if rank else name
