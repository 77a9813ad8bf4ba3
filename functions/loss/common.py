"""What the losses share."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.interpreter import composite
from kaiten.core.peeking import rarely
from kaiten.guards.arguments import choice, real
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Shape

from ..extremes import weigh
from .reports import Hits, reported

REDUCTIONS = ("mean", "sum", "none")


def reduce(op: str, losses: NdArray, reduction: str, count: ArrayLike = None, hits: Hits | None = None) -> NdArray:
    """Apply `reduction`. The mean is over `count`, by default all elements; as in PyTorch, that of nothing is NaN."""
    count = losses.size if count is None else count
    result = total = losses if choice(op, "reduction", reduction, REDUCTIONS) == "none" else losses.sum()
    if reduction == "mean":
        with errstate(invalid="ignore", divide="ignore"):
            result = total / count
    return reported(result, reduction, count, total, hits)


def paired(op: str, x: ArrayLike, target: ArrayLike) -> tuple[NdArray, NdArray]:
    """A prediction and its target, checked to have one shape. The target takes the prediction's dtype."""
    x, target = real(op, x), real(op, target)
    if x.shape != target.shape:
        raise ValueError(f"{op}: the input has shape {x.shape} and the target {target.shape}; a loss never broadcasts")
    return x, asarray(target, x.dtype)


def broadcasts(shape: Shape, to: Shape) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1]))


@composite
def unless(bad: Any, x: NdArray, complaint: str) -> NdArray:
    """`x`, or an error for its first element that is `bad`. The result is to be used, so that a replay checks too."""
    if rarely(bad):
        where = tuple(map(int, np.argwhere(plain(bad))[0]))
        raise ValueError(f"{complaint}, got {x.data[where]} at {where}")
    return x[...]  # a step's result must be a value of its own


def weighted(op: str, losses: NdArray, name: str, factors: ArrayLike) -> NdArray:
    if factors is None:
        return losses
    if not broadcasts((factors := asarray(factors, losses.dtype)).shape, losses.shape):
        raise ValueError(
            f"{op}: {name} has shape {factors.shape}, which does not broadcast to the input's {losses.shape}"
        )
    return asarray(weigh(factors, losses))
