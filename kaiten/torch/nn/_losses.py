"""The losses of `functional` that kaiten lacks, or is stricter about. They work on NdArrays."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np

from ... import functions as F
from ...guards.arguments import choice
from .._dtypes import promoted
from .._tensor import box, unbox


def broadcasting(loss: Any, warns: bool = True) -> Any:
    """`loss`, for an input and a target that need only broadcast."""

    @functools.wraps(loss)
    def stretched(x: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        if x.shape != target.shape:
            if warns:
                warnings.warn(
                    f"{loss.__name__}: the target {target.shape} is broadcast with the input {x.shape}, which is "
                    "seldom what is meant; give them the same shape",
                    stacklevel=2,
                )
            x, target = np.broadcast_arrays(x, target)
        if x.dtype != target.dtype:
            x, target = promoted(x, target, floating=True)
        return loss(x, target, *args, **kwargs)

    return stretched


def gaussian_nll_loss(
    input: Any, target: Any, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Any:
    if np.ndim(var) and np.shape(var) == input.shape[:-1]:
        var = var[..., None]
    if target.shape != input.shape:
        input, target = np.broadcast_arrays(input, target)
        var = var.reshape(*[1] * (input.ndim - var.ndim), *var.shape) if np.ndim(var) else var
    return F.gaussian_nll_loss(input, target, var, full, eps, reduction)


def triplet_margin_with_distance_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    distance_function: Any = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Any:
    distance = None if distance_function is None else lambda *pair: unbox(distance_function(*box(pair)))
    return F.triplet_margin_with_distance_loss(
        anchor, positive, negative, distance_function=distance, margin=margin, swap=swap, reduction=reduction
    )


def _reduced(op: str, losses: Any, reduction: str) -> Any:
    choice(op, "reduction", reduction, ("none", "mean", "sum"))
    return losses if reduction == "none" else getattr(losses, reduction)()


def _hinge(x: Any) -> Any:
    """A ReLU whose slope at 0 is 1."""
    return np.where(x < 0, 0, x)


def hinge_embedding_loss(input: Any, target: Any, margin: float = 1.0, reduction: str = "mean") -> Any:
    losses = np.where(target != 1, _hinge(margin - input), 0) + np.where(target != -1, input, 0)
    return _reduced("hinge_embedding_loss", losses, reduction)


def soft_margin_loss(input: Any, target: Any, reduction: str = "mean") -> Any:
    return _reduced("soft_margin_loss", -F.logsigmoid(input * target.astype(input.dtype)), reduction)


def multilabel_soft_margin_loss(input: Any, target: Any, weight: Any = None, reduction: str = "mean") -> Any:
    losses = F.binary_cross_entropy_with_logits(input, target, weight, reduction="none")
    return _reduced("multilabel_soft_margin_loss", losses.mean(-1), reduction)


def multi_margin_loss(
    input: Any, target: Any, p: int = 1, margin: float = 1.0, weight: Any = None, reduction: str = "mean"
) -> Any:
    op, x, labels = "multi_margin_loss", np.atleast_2d(input), target.reshape(-1)
    if p not in (1, 2) or x.ndim != 2 or labels.shape != x.shape[:1]:
        raise ValueError(f"{op}: needs p of 1 or 2, scores (N, C) and N labels; got {p}, {input.shape}, {target.shape}")
    is_label = F.one_hot(labels, x.shape[1]) > 0
    excess = F.relu(margin - np.take_along_axis(x, labels[:, None], 1) + x) ** p
    losses = np.where(is_label, 0, excess).mean(1) * (1 if weight is None else weight[labels])
    return _reduced(op, losses.reshape(target.shape), reduction)


def multilabel_margin_loss(input: Any, target: Any, reduction: str = "mean") -> Any:
    """Each row of `target` lists labels, up to the first -1."""
    op, x, labels = "multilabel_margin_loss", np.atleast_2d(input), np.atleast_2d(target)
    if x.ndim != 2 or x.shape != labels.shape:
        raise ValueError(f"{op}: needs scores and labels of one shape, (N, C); got {input.shape} and {target.shape}")
    listed = np.cumsum(labels < 0, 1) == 0
    counts = (F.one_hot(labels * listed, x.shape[1]) * listed[..., None]).sum(1).astype(x.dtype)
    excess = F.relu(1 - x[:, :, None] + x[:, None]) * counts[:, :, None] * (counts == 0)[:, None]
    return _reduced(op, excess.sum(1).mean(1).reshape(input.shape[:-1]), reduction)
