"""What the losses share."""

from kaiten.core.array import NdArray, asarray
from kaiten.guards.arguments import choice, real
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike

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
