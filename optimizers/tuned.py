"""One pass over all parameters. Each public function has the signature of its namesake, the NumPy reference."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.views import protect
from kaiten.runtime import buffers
from kaiten.runtime.elementwise import assign
from kaiten.runtime.layout import contiguous, total
from kaiten.runtime.planning import Declined, PerPart, empty, launch, planned
from kaiten.support.types import Plain

from . import base, kernels
from .adam import Adam
from .base import Group, slot


@planned
def _sweep(kernel: Any, count: int, settings: Plain, *arrays: Plain) -> None:
    """There are `count` arrays for each parameter: itself, its gradient and its state."""
    for first in range(0, len(arrays), count):
        p, grad, *state = arrays[first : first + count]
        if (grad.shape, grad.dtype) != (p.shape, p.dtype):
            raise Declined
        flat = [a.reshape(-1) for a in (p, contiguous(grad), *state)]
        launch(kernel, p.size, count * p.size, *flat, settings, float(np.finfo(p.dtype).tiny))


def update_each(optimizer: Any, params: list[NdArray], group: Group) -> None:
    is_adam = isinstance(optimizer, Adam)
    names = ("exp_avg", "exp_avg_sq") if is_adam else ("momentum_buffer",) * bool(group["momentum"])
    if is_adam and group["amsgrad"]:
        raise Declined
    ages: dict[int, tuple[list[NdArray], list[Any]]] = {}  # by the number of updates so far
    for p in params:
        data, state = protect(p), optimizer.state.setdefault(p, {})
        if data.dtype.char in "fd" and data.flags.carray and (state or is_adam or not group["dampening"]):
            members, arrays = ages.setdefault(state.get("step", 0), ([], []))
            members.append(p)
            arrays += data, p.grad, *[slot(state, name, data) for name in names]
        else:
            base.update_each(optimizer, [p], group)
    for age, (members, arrays) in ages.items():
        if is_adam:
            kernel, settings = kernels.adam, optimizer._factors(group, age + 1)
        elif names:
            kernel, settings = kernels.momentum, [group[name] for name in _MOMENTUM]
        else:
            kernel, settings = kernels.descend, (group["lr"], group["weight_decay"])
        try:
            _sweep(kernel, 2 + len(names), np.array(settings, float), *arrays)
        except Declined:  # while it was planned, so nothing has changed
            base.update_each(optimizer, members, group)
            continue
        for p in members if is_adam else ():
            optimizer.state[p]["step"] = age + 1


_MOMENTUM = "lr", "momentum", "dampening", "weight_decay", "nesterov"


@planned
def _sums_of_squares(*grads: Plain) -> Plain:
    sums = empty([len(grads)], np.float64)
    for i, grad in enumerate(grads):
        if grad.dtype.char not in "fd" or not grad.size:
            raise Declined
        flat, parts = contiguous(grad.transpose(buffers.memory_order(grad))).reshape(-1), PerPart([1], np.float64)
        launch(kernels.sum_squares, flat.size, flat.size / 2, flat, parts)
        assign(sums[i : i + 1], total(parts, 0, 1))
    return sums


def joint_norm(grads: list[Plain], order: float) -> float:
    squares = float(_sums_of_squares(*grads).sum())
    if not 1e-20 < squares < np.inf:  # some may have left the range of their dtype
        raise Declined
    return float(squares**0.5)
