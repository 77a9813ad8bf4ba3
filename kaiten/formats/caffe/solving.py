"""Caffe's solvers, whose formulas differ from PyTorch's in where the rate and the epsilon go."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.array import NdArray
from ...core.recording import recording
from ...core.views import protect
from ...guards.arguments import choice
from ...nn import Parameter
from ...optimizers import Optimizer
from ...support.types import Plain
from .. import files
from . import text
from .net import Net
from .schema import Options

TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
POLICIES: dict[str, Callable[[Options, int], float]] = {
    "fixed": lambda s, t: 1.0,
    "step": lambda s, t: s.gamma ** (t // s.stepsize),
    "multistep": lambda s, t: s.gamma ** sum(value <= t for value in s.stepvalue),
    "exp": lambda s, t: s.gamma**t,
    "inv": lambda s, t: (1 + s.gamma * t) ** -s.power,
    "poly": lambda s, t: max(1 - t / s.max_iter, 0) ** s.power,
    "sigmoid": lambda s, t: (1 + math.tanh(s.gamma * (t - s.stepsize) / 2)) / 2,
}
SCHEMA = {
    **dict.fromkeys(("base_lr", "gamma", "power", "momentum", "weight_decay"), 0.0),
    **dict(type="SGD", solver_type=tuple(map(str.upper, TYPES)), lr_policy="", regularization_type="L2"),
    **dict(max_iter=0, iter_size=1, stepsize=0, stepvalue=[0]),
    **dict(clip_gradients=-1.0, delta=1e-8, momentum2=0.999, rms_decay=0.99),
}
# These say which nets to run, and when to test, print and save.
_FOR_THE_LOOP = """
    net net_param train_net test_net train_net_param test_net_param train_state test_state test_iter test_interval
    test_compute_loss test_initialization display average_loss snapshot snapshot_prefix snapshot_diff snapshot_format
    snapshot_after_train solver_mode device_id random_seed debug_info layer_wise_reduce weights eval_type ap_version
    show_per_class_result
"""


def solver(path: files.PathLike, net: Net) -> Solver:
    """An optimizer for `net`, with the formula and the rates of a solver file, and each blob's multipliers."""
    if not isinstance(net, Net):
        raise TypeError(f"solver: needs the net that caffe.load returns, got {type(net).__name__}")
    with files.blaming(path):
        return Solver(read_settings(path), net)


def read_settings(path: files.PathLike) -> Options:
    fields = text.outline(path)
    if any(field.name in ("layer", "layers") for field in fields):
        raise ValueError("this is a net, and not a solver file")
    settings = text.parse([field for field in fields if field.name not in _FOR_THE_LOOP.split()], SCHEMA)
    if "solver_type" in settings:
        if "type" in settings:
            raise ValueError("give type or the older solver_type, but not both")
        settings.type = next(kind for kind in TYPES if kind.upper() == settings.solver_type)
    for name, options in dict(type=TYPES, lr_policy=POLICIES, regularization_type=("L1", "L2")).items():
        choice("solver", name, getattr(settings, name), options)
    for name in ("base_lr", "iter_size", *{"step": ["stepsize"], "poly": ["max_iter"]}.get(settings.lr_policy, ())):
        if not (getattr(settings, name) > 0 or (name == "base_lr" and name in settings)):
            raise ValueError(f"{name} must be given, and be positive")
    for name in ("momentum", "momentum2", "rms_decay"):
        if not 0 <= getattr(settings, name) < 1:
            raise ValueError(f"{name} must be in [0, 1), got {getattr(settings, name)}")
    if settings.stepvalue != sorted(set(settings.stepvalue)):
        raise ValueError(f"each stepvalue must be larger than the one before, got {settings.stepvalue}")
    if settings.momentum and settings.type in ("AdaGrad", "RMSProp"):
        raise ValueError(f"{settings.type} takes no momentum")
    return settings


class Solver(Optimizer):
    """What `solver` returns. It follows its rate policy by itself, and so needs no schedule.

    A group's `lr` is `base_lr * lr_mult`. `settings` has the file's values, such as `max_iter`. With an `iter_size`,
    `step` saves the gradients up, and updates with their mean at every so many calls.
    """

    def __init__(self, settings: Options, net: Net) -> None:
        self.settings = settings
        multipliers: dict[NdArray, dict[str, float]] = {}
        for layer in net.layers.values():
            for index, blob in enumerate(layer.blobs):
                given = multipliers.setdefault(blob, {})
                for param in layer.description.param[index : index + 1]:
                    given |= {name: getattr(param, name) for name in ("lr_mult", "decay_mult") if name in param}
        groups: dict[tuple[float, float], list[NdArray]] = {}
        for blob, given in multipliers.items():
            if isinstance(blob, Parameter) and given.get("lr_mult", 1):
                groups.setdefault((given.get("lr_mult", 1), given.get("decay_mult", 1)), []).append(blob)
        rate, decay = settings.base_lr, settings.weight_decay
        super().__init__(
            [dict(params=blobs, lr=rate * lr, weight_decay=decay * wd) for (lr, wd), blobs in groups.items()],
            dict(lr=rate, weight_decay=decay, calls=0),
        )

    @property
    def iteration(self) -> int:
        """How many updates have been made."""
        return int(self.param_groups[0]["calls"] // self.settings.iter_size)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with recording():
            loss = None if closure is None else closure()
        settings, grads = self.settings, {}
        is_last = (self.param_groups[0]["calls"] + 1) % settings.iter_size == 0
        for p in filter(lambda p: p.requires_grad, self._parameters()):
            state = self.state.setdefault(p, {})
            grads[p] = np.zeros_like(p.data) if p.grad is None else p.grad  # as in Caffe, it still decays
            if settings.iter_size > 1:
                grads[p] = grads[p] + state.pop("saved_up", 0)
                state |= {} if is_last else {"saved_up": np.asarray(grads[p])}
        scale = 1 / settings.iter_size
        if settings.clip_gradients >= 0:
            norm = math.sqrt(sum(np.square(grad, dtype=float).sum() for grad in grads.values()))
            scale *= 1 if norm <= settings.clip_gradients else settings.clip_gradients / norm
        for group in self.param_groups if is_last else ():
            for p in filter(grads.__contains__, group["params"]):
                self._update(protect(p), grads[p] if scale == 1 else np.asarray(grads[p] * scale), self.state[p], group)
        for group in self.param_groups:
            group["calls"] += 1
        return loss

    def _state_names(self, group: dict[str, Any]) -> set[str]:
        return set()

    def update(self, p: Plain, grad: Plain, state: dict[str, Any], group: dict[str, Any]) -> None:
        s, t = self.settings, self.iteration
        lr, momentum = group["lr"] * POLICIES[s.lr_policy](s, t), s.momentum
        g = grad + group["weight_decay"] * (p if s.regularization_type == "L2" else np.sign(p))
        h, v = state.get("history", 0), state.get("squares", 0)
        if s.type in ("SGD", "Nesterov"):
            h = momentum * h + lr * g
            p -= h if s.type == "SGD" else momentum * h + lr * g
        elif s.type in ("AdaGrad", "RMSProp"):
            v = v + g * g if s.type == "AdaGrad" else s.rms_decay * v + (1 - s.rms_decay) * g * g
            p -= lr * g / (np.sqrt(v) + s.delta)
        elif s.type == "AdaDelta":
            v = momentum * v + (1 - momentum) * g * g
            change = g * np.sqrt((h + s.delta) / (v + s.delta))
            h = momentum * h + (1 - momentum) * change * change
            p -= lr * change
        else:
            h, v = momentum * h + (1 - momentum) * g, s.momentum2 * v + (1 - s.momentum2) * g * g
            p -= lr * math.sqrt(1 - s.momentum2 ** (t + 1)) / (1 - momentum ** (t + 1)) * h / (np.sqrt(v) + s.delta)
        state |= {name: np.asarray(a) for name, a in dict(history=h, squares=v).items() if not isinstance(a, int)}
