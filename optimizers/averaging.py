"""Weight averaging: the plain mean of Izmailov and others, or an exponential one."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, plain
from kaiten.core.interpreter import mode
from kaiten.core.recording import no_grad
from kaiten.core.views import protect
from kaiten.guards.arguments import number
from kaiten.nn.module import Module
from kaiten.support.interrupts import Finally, finish

Average = Callable[[Any, Any, int], Any]


def running_mean(average: Any, new: Any, count: int) -> Any:
    return average + (new - average) / (count + 1)


class _Exponential:
    def __init__(self, decay: float) -> None:
        self.decay = decay

    def __call__(self, average: Any, new: Any, count: int) -> Any:
        return average + (new - average) * (1 - self.decay)


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """The `avg_fn` of an exponential moving average."""
    return _Exponential(number("get_ema_avg_fn", "decay", decay, 0, 1))


class AveragedModel(Module):
    """A copy of `model`, as `.module`, whose parameters are the mean of those shown to `update_parameters`.

    `avg_fn(average, new, count)` replaces the mean. Buffers are copied, or with `use_buffers` averaged too.

    >>> model = nn.Linear(1, 1, bias=False)
    >>> averaged = optimizers.AveragedModel(model)
    >>> for weight in (1.0, 2.0, 6.0):
    ...     model.weight.data = [[weight]]
    ...     averaged.update_parameters(model)
    >>> averaged.module.weight.item()
    3.0
    """

    n_averaged: NdArray

    def __init__(self, model: Module, *, avg_fn: Average | None = None, use_buffers: bool = False) -> None:
        self.register_buffer("n_averaged", np.int64(0))
        self.module, self.avg_fn, self.use_buffers = copy.deepcopy(model), avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Take the present weights of `model` into the average."""
        mode.get().effect("weights are averaged")
        mine, theirs = ([*each.parameters(), *each.buffers()] for each in (self.module, model))
        if [x.shape for x in mine] != [x.shape for x in theirs]:
            raise ValueError(f"AveragedModel: the arrays of this {type(model).__name__} are not those that it averages")
        count, averaged = self.n_averaged.item(), len(mine if self.use_buffers else [*model.parameters()])
        values = [
            plain((self.avg_fn or running_mean)(old.data, new.data, count)) if count and i < averaged else new.data
            for i, (old, new) in enumerate(zip(mine, theirs))
        ]

        def store() -> None:
            for x, value in zip([*mine, self.n_averaged], [*values, count + 1]):
                protect(x)[...] = value

        finish(store)


@no_grad
def update_bn(loader: Iterable[Any], model: Module) -> None:
    """Measure the batch norms' running statistics anew. A batch is an input, or a tuple that starts with one.

    After an error or Ctrl-C, they are as they were.
    """
    # By name, since kaiten.torch has a base class of its own. An instance norm never counts its batches.
    found: Any = (m for m in model.modules() if "_BatchNorm" in [cls.__name__ for cls in type(m).__mro__])
    norms = {norm: norm.momentum for norm in found}
    modes = {module: module.training for module in model.modules()}
    earlier = {norm: copy.deepcopy(norm.state_dict()) for norm in norms}

    def restore() -> None:
        for module, training in modes.items():
            module.training = training
        for norm, momentum in norms.items():
            norm.momentum = momentum
        for norm, state in earlier.items():
            norm.load_state_dict(state)

    with Finally(restore):
        for module in modes:
            module.training = True
        for norm in norms:
            norm.momentum = None  # a plain mean
            norm.reset_running_stats()
        is_measured = not norms
        for batch in loader if norms else ():
            model(batch[0] if isinstance(batch, list | tuple) else batch)
            is_measured = True
        if not is_measured:
            raise ValueError("update_bn: the loader gave no batches; an iterator can be looped over only once")
        earlier.clear()
