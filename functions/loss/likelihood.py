"""Losses that ask how unlikely the target is, under the distribution that the prediction describes."""

import math
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.kinds import Elementwise
from kaiten.core.tape import Call
from kaiten.guards.arguments import in_single_precision, number, real
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Plain, Value

from ..extremes import weigh
from .common import broadcasts, paired, reduce, unless, weighted
from .reports import binary_hits

LEAST_LOG, LEAST_VARIANCE = -100, 1e-12  # PyTorch's floors, for a coin whose chance is 0 or 1


def _floored_logs(p: Value) -> list[Value]:
    """`log(p)` and `log(1 - p)`."""
    with errstate(divide="ignore"):
        return [np.where(log < LEAST_LOG, LEAST_LOG, log) for log in (np.log(p), np.log1p(-p))]


class BinaryCrossEntropy(Elementwise):
    keeps_inputs = True

    def forward(self, call: Call, p: Plain, target: Plain) -> Any:
        yes, no = _floored_logs(p)
        return (target - 1) * no - target * yes

    def backward(self, call: Call, grad: Value) -> Any:
        """p gets g * (p - target) / max(p * (1 - p), 1e-12)
        target gets g * (log(1 - p) - log(p))
        """
        (p, target), (need_p, need_target) = call.inputs, call.parents
        return (
            need_p and grad * (p - target) / np.maximum(p * (1 - p), LEAST_VARIANCE),
            need_target and -grad * np.subtract(*_floored_logs(p)),
        )


@in_single_precision
def binary_cross_entropy(
    x: ArrayLike, target: ArrayLike, weight: ArrayLike = None, *, reduction: str = "mean"
) -> NdArray:
    """`-target * log(x) - (1 - target) * log(1 - x)`, for probabilities. `weight` broadcasts to the shape of `x`.

    As in PyTorch, no log is less than -100, and the slope divides by no less than 1e-12, so both stay finite at 0 and
    1. `binary_cross_entropy_with_logits` needs neither floor.

    >>> print(F.binary_cross_entropy([0.0], [1.0]))
    100.0
    """
    op = "binary_cross_entropy"
    x, target = (
        unless(~((p >= 0) & (p <= 1)), p, f"{op}: the {name} must hold probabilities, between 0 and 1")
        for name, p in zip(("input", "target"), paired(op, x, target))
    )
    losses = weighted(op, BinaryCrossEntropy()(x, target), "weight", weight)
    return reduce(op, losses, reduction, hits=binary_hits(x, target, weight, 0.5))


@in_single_precision
def gaussian_nll_loss(
    x: ArrayLike, target: ArrayLike, var: ArrayLike, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> NdArray:
    """`(log(var) + (x - target)² / var) / 2`, for a predicted mean `x` and variance. `full` adds `log(2π) / 2`.

    `target` and `var` may have a length of 1 where `x` has more. `var` may also be one number, or lack the last axis.
    One under `eps` counts as `eps` and, as in PyTorch, gets the gradient that it would have there.
    """
    op = "gaussian_nll_loss"
    x, eps = real(op, x), number(op, "eps", eps, 0)
    target, var = (asarray(real(op, a), x.dtype) for a in (target, var))
    spread: Any = unless(var < 0, var, f"{op}: var must not be negative")
    spread = spread[..., None] if x.ndim and var.shape == x.shape[:-1] else spread
    for name, given, a in ("target", target, target), ("var", var, spread):
        if a.ndim not in (0, x.ndim) or not broadcasts(a.shape, x.shape):
            raise ValueError(f"{op}: {name} has shape {given.shape}, which does not fit the input's {x.shape}")
    small = np.where(spread < eps, spread, 0)
    spread = np.where(spread < eps, small - asarray(small).detach() + eps, spread)
    losses = (np.log(spread) + (x - target) ** 2 / spread) / 2
    return reduce(op, losses + math.log(2 * math.pi) / 2 if full else losses, reduction)


@in_single_precision
def poisson_nll_loss(
    x: ArrayLike,
    target: ArrayLike,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> NdArray:
    """`rate - target * log(rate)`, for counts. `x` is the log of the rate, or without `log_input` the rate itself.

    `eps` is added to a rate before its log is taken. `full` adds Stirling's `log(target!)` where `target > 1`.
    """
    op = "poisson_nll_loss"
    (x, target), eps = paired(op, x, target), number(op, "eps", eps, 0)
    with errstate(divide="ignore"):
        losses = np.exp(x) - weigh(target, x) if log_input else x - weigh(target, np.log(x + eps))
    if full:
        n = np.where(target > 1, target, 1)
        losses = losses + np.where(target > 1, (n + 0.5) * np.log(n) - n + math.log(2 * math.pi) / 2, 0)
    return reduce(op, losses, reduction)
