"""Connectionist temporal classification: the likelihood of a sequence of labels whose timing is not known.

A target is spelt out as *states*, with a blank before, between and after its labels. At each frame a path stays in its
state, moves to the next, or skips a blank that lies between two different labels. The likelihood is the sum over all
paths that reach the last label or the last blank.
"""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite
from kaiten.core.kinds import Local
from kaiten.core.tape import Call
from kaiten.guards.arguments import choice, in_single_precision, integer, real
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from .common import REDUCTIONS, reduce, unless


def _moved(x: Value, by: int, fill: float) -> Value:
    """`x` shifted along its last axis, to later states or with a negative `by` to earlier ones."""
    if not by:
        return x
    margin = np.full((*x.shape[:-1], abs(by)), fill)
    return np.concatenate([margin, x], -1)[..., :-by] if by > 0 else np.concatenate([x, margin], -1)[..., -by:]


def _predecessors(sums: Value, skips: Value) -> list[Value]:
    return [sums, _moved(sums, 1, -np.inf), np.where(skips, _moved(sums, 2, -np.inf), -np.inf)]


def path_sums(scores: Plain, skips: Plain) -> Any:
    sums = np.full((*scores.shape[:-2], scores.shape[-2] + 1, scores.shape[-1]), -np.inf)
    sums[..., 0, 0] = 0
    with errstate(invalid="ignore"):
        for t in range(scores.shape[-2]):
            arriving = np.logaddexp.reduce(_predecessors(sums[..., t, :], skips))
            sums[..., t + 1, :] = np.where(scores[..., t, :] == -np.inf, -np.inf, arriving + scores[..., t, :])
    return sums


def path_sums_gradient(scores: Value, skips: Value, sums: Value, grad: Value) -> Value:
    """From the last frame back, each state hands its gradient to its predecessors, by their shares of its sum."""
    is_reached = sums[..., 1:, :] != -np.inf
    arriving = np.where(is_reached, sums[..., 1:, :], 0) - np.where(is_reached, scores, 0)
    sources = _predecessors(sums[..., :-1, :], skips[..., None, :])
    shares = [np.exp(np.where(is_reached, source, -np.inf) - arriving) for source in sources]
    handed, frames = 0, []
    for t in reversed(range(scores.shape[-2])):
        frames.append(grad[..., t + 1, :] + handed)
        handed = sum(_moved(frames[-1] * share[..., t, :], -by, 0) for by, share in enumerate(shares))
    return np.where(is_reached, np.stack(frames[::-1], -2), 0)


class PathSums(Local):
    """The log of the total probability of the paths that are in each state after 0, 1, ... T frames.

    `scores` (..., T, S) are float64 log-probabilities, and `skips` (..., S) says which states a skip may land on.
    """

    name = "ctc_loss"
    keeps_inputs = keeps_output = True

    def forward(self, call: Call, scores: Plain, skips: Plain) -> Any:
        return kernel_for(path_sums, scores, 4 * scores.size, "d")(scores, skips)

    def backward(self, call: Call, grad: Value) -> Any:
        """each score gets g times the share of the paths that pass through its frame and state"""
        (scores, skips), sums = call.inputs, call.output
        return kernel_for(path_sums_gradient, grad, 4 * scores.size, "d")(scores, skips, sums, grad), None

    def usage(self, call: Call, used: Value) -> Any:
        return used.sum((-2, -1), keepdims=True), None


@batch_rule.register
def _as_more_sequences(op: PathSums, batch: Batch) -> Any:
    return op(*batch.wholes())


def _lengths(name: str, given: ArrayLike, count: int, most: int) -> Any:
    lengths: Any = asarray(given)
    if lengths.dtype.kind not in "iu" and lengths.size:
        raise TypeError(f"ctc_loss: {name} must be integers, got {lengths.dtype}")
    if lengths.size != count:
        raise ValueError(f"ctc_loss: a batch of {count} needs as many {name}, got shape {lengths.shape}")
    lengths = lengths.reshape(count).astype(np.intp)
    return unless((lengths < 0) | (lengths > most), lengths, f"ctc_loss: {name} must be between 0 and {most}")


def _padded(targets: NdArray, lengths: NdArray) -> Any:
    """Targets that lie end to end, as a row for each. The width of those depends on the numbers in `lengths`."""
    counts = lengths.data
    if counts.sum() != len(targets):
        raise ValueError(f"ctc_loss: target_lengths add up to {counts.sum()}, but there are {len(targets)} targets")
    places = (counts.cumsum() - counts)[:, None] + np.arange(counts.max(initial=0))
    return targets[np.minimum(places, len(targets) - 1)]


def _states(targets: Any, lengths: Any, blank: int, classes: int) -> Any:
    """The class of each state. What lies beyond a target's length may be anything, and becomes blanks."""
    if targets.dtype.kind not in "iu" and targets.size:
        raise TypeError(f"ctc_loss: targets must be integers, got {targets.dtype}; convert them with .astype(int)")
    targets, (count, width) = targets.astype(np.intp), targets.shape
    counts = np.arange(width) < lengths[:, None]
    is_bad = counts & ((targets < 0) | (targets >= classes) | (targets == blank))
    complaint = f"ctc_loss: each target must be a class from 0 to {classes - 1} other than the blank, {blank}"
    labels = np.where(counts, unless(is_bad, targets, complaint), blank)
    pairs = np.stack([np.full(labels.shape, blank), labels], 2).reshape(count, 2 * width)
    return np.concatenate([pairs, np.full((count, 1), blank)], 1)


@composite
@in_single_precision
def ctc_loss(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> NdArray:
    """`-log` of the chance that frames `log_probs` (T, N, C) spell `targets`, once repeats are merged and blanks go.

    `targets` are padded to (N, S), or lie end to end. One sequence may also be (T, C). The mean divides each loss by
    its target's length first. A target that cannot fit costs infinity, or 0 with `zero_infinity`, and has no gradient.

    The gradient is the true one in `log_probs`. PyTorch's differs, by a term that a `log_softmax` before it cancels.

    >>> halves = np.log(np.full((2, 2), 0.5))  # three of the four paths spell a single 1
    >>> print(np.exp(-F.ctc_loss(halves, [1], 2, 1)).round(2))
    0.75
    """
    op = "ctc_loss"
    choice(op, "reduction", reduction, REDUCTIONS)
    x, targets = real(op, log_probs), asarray(targets)
    if x.ndim not in (2, 3) or not len(x):
        raise ValueError(f"{op}: needs log_probs shaped (T, N, C) or (T, C), with at least one frame, got {x.shape}")
    frames, count, classes = x.shape if x.ndim == 3 else (len(x), 1, x.shape[1])
    if not 0 <= (blank := integer(op, "blank", blank)) < classes:
        raise ValueError(f"{op}: blank {blank} is not one of the {classes} classes of log_probs {x.shape}")
    if targets.ndim not in (1, 2) or targets.shape[:-1] not in ((), (count,)):
        raise ValueError(
            f"{op}: log_probs {x.shape} need targets shaped ({count}, S) or end to end, got {targets.shape}"
        )
    times = _lengths("input_lengths", input_lengths, count, frames)
    lengths = _lengths("target_lengths", target_lengths, count, targets.shape[-1])
    states = _states(targets if targets.ndim == 2 else _padded(targets, lengths), lengths, blank, classes)

    rows, numbers = np.arange(count), np.arange(states.shape[1])
    scores: Any = x.reshape(frames, count * classes).T[rows[:, None] * classes + states].mT
    is_inside = (np.arange(frames)[:, None] < times[:, None, None]) & (numbers <= 2 * lengths[:, None, None])
    scores = np.where(is_inside, scores, -np.inf).astype(np.float64)  # sums grow with T, and float32 would blur them
    sums = PathSums()(scores, states != states[:, np.maximum(numbers - 2, 0)])
    on_blank, on_label = sums[rows, times, 2 * lengths], sums[rows, times, 2 * lengths - 1]
    with errstate(invalid="ignore"):
        losses: Any = -np.logaddexp(on_blank, np.where(lengths > 0, on_label, -np.inf)).astype(x.dtype)
    losses = np.where(losses == np.inf, 0, losses) if zero_infinity else losses
    if reduction == "mean":
        losses = losses / np.maximum(lengths, 1).astype(x.dtype)
    return reduce(op, losses.reshape(x.shape[1:-1]), reduction)
