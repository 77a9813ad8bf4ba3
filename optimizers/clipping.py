"""Gradient clipping."""

import math
from collections.abc import Iterable

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite
from kaiten.guards.arguments import number
from kaiten.support.interrupts import errstate
from kaiten.support.types import Plain

from .base import Optimizer


def _gradients(parameters: NdArray | Iterable[NdArray]) -> list[Plain]:
    distinct = dict.fromkeys([parameters] if isinstance(parameters, NdArray) else parameters)
    for prepare in Optimizer._before_clipping:
        prepare(distinct)
    return [p.grad for p in distinct if p.grad is not None]


def _norm(x: Plain, order: float) -> float:
    """The gradients that need clipping are the ones whose powers overflow, so those are taken again on a safe scale."""
    sizes = np.abs(x, dtype=np.float64).ravel("K")
    with errstate(over="ignore"):
        norm = float(np.linalg.vector_norm(sizes, ord=order, axis=0)) if x.size else 0.0
    if 1e-200 ** (1 / max(order, 1)) < norm < math.inf or not 0 < (unit := float(sizes.max(initial=0))) < math.inf:
        return norm
    return unit * float(np.linalg.vector_norm(sizes / unit, ord=order))


def joint_norm(grads: list[Plain], order: float) -> float:
    return _norm(np.array([_norm(g, order) for g in grads]), order)


@composite
def clip_grad_norm(
    parameters: NdArray | Iterable[NdArray], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> float:
    """Scale all gradients in place, so that their norm as one vector is at most `max_norm`. Returns the norm before.

    >>> w = kt.array([0.0, 0.0], requires_grad=True)
    >>> w.grad = [3.0, 4.0]
    >>> optimizers.clip_grad_norm([w], 1.0), w.grad.round(3)
    (5.0, array([0.6, 0.8]))
    """
    max_norm, order = (
        number("clip_grad_norm", "max_norm", max_norm, 0),
        number("clip_grad_norm", "norm_type", norm_type),
    )
    if order <= 0:
        raise ValueError(f"clip_grad_norm: norm_type must be positive, got {norm_type}")
    grads = _gradients(parameters)
    total = kernel_for(joint_norm, next(iter(grads), None), (order == 2) * sum(g.size for g in grads))(grads, order)
    if error_if_nonfinite and not math.isfinite(total):
        raise FloatingPointError(f"clip_grad_norm: the norm of the gradients is {total}")
    if not (factor := max_norm / (total + 1e-6)) >= 1:
        for grad in grads:
            grad *= factor if factor > np.finfo(grad.dtype).tiny else np.float64(factor)
    return total


@composite
def clip_grad_value(parameters: NdArray | Iterable[NdArray], clip_value: float) -> None:
    """Clamp each element of each gradient, in place, to within `±clip_value`."""
    limit = number("clip_grad_value", "clip_value", clip_value, 0)
    for grad in _gradients(parameters):
        np.clip(grad, -limit, limit, out=grad)
