"""Weight averaging."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from ... import optimizers
from ...core.recording import no_grad
from ...optimizers import get_ema_avg_fn
from ...optimizers.averaging import running_mean
from .._devices import check_device
from .._paths import missing
from .._tensor import box
from ..nn import Module
from .lr_scheduler import mirrored

SWALR = mirrored("SWALR", __name__)


class _ForEach:
    """An `avg_fn` as a `multi_avg_fn`, which changes a list of averages in place."""

    def __init__(self, average: Any) -> None:
        self.average = average

    def __call__(self, averages: list[Any], news: list[Any], count: Any) -> None:
        for old, new in zip(averages, news, strict=True):
            old.detach().copy_(self.average(old.detach(), new.detach(), count))


def get_swa_avg_fn() -> Any:
    return running_mean


def get_swa_multi_avg_fn() -> Any:
    return _ForEach(running_mean)


def get_ema_multi_avg_fn(decay: float = 0.999) -> Any:
    return _ForEach(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """See `kaiten.optimizers.AveragedModel`."""

    n_averaged: Any

    def __init__(
        self, model: Any, device: Any = None, avg_fn: Any = None, multi_avg_fn: Any = None, use_buffers: bool = False
    ) -> None:
        super().__init__()
        check_device(device)
        if avg_fn and multi_avg_fn:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, not both")
        self.module, self.use_buffers = copy.deepcopy(model), use_buffers
        self.avg_fn, self.multi_avg_fn = avg_fn, multi_avg_fn
        self.register_buffer("n_averaged", box(np.zeros((), np.int64)))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad
    def update_parameters(self, model: Any) -> None:
        mine, theirs = ([x.detach() for x in (*each.parameters(), *each.buffers())] for each in (self.module, model))
        averaged = len(mine if self.use_buffers else [*model.parameters()]) if self.n_averaged else 0
        average = self.multi_avg_fn or _ForEach(self.avg_fn or running_mean)
        if averaged:
            average(mine[:averaged], theirs[:averaged], self.n_averaged)
        for old, new in zip(mine[averaged:], theirs[averaged:], strict=True):
            old.copy_(new)
        self.n_averaged += 1


def update_bn(loader: Iterable[Any], model: Any, device: Any = None) -> None:
    check_device(device)
    optimizers.update_bn(loader, model)


__all__ = ["SWALR", "AveragedModel", "update_bn"]
__all__ += ["get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn", "get_swa_multi_avg_fn"]
__getattr__ = missing(__name__)
