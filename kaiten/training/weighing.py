"""What a batch weighs. Parts, be they batches or ranks, add up to the loss that they would have as one batch."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..compiler.compiling import Compiled
from ..core.array import NdArray, plain
from ..functions import _ops
from ..guards.arguments import number
from ..guards.foreign import held
from ..support.interrupts import Setting
from ..support.types import Plain

Loss = Callable[[Any, Any], NdArray | tuple[NdArray, Any]]


class Part(NamedTuple):
    """Some samples, whose losses add up to `value * divisor`. The default is a part that has none."""

    samples: float = 0
    value: float = 0
    divisor: float = 0
    terms: float = 0  # what the part adds to the divisor of the whole, unless the loss is a sum
    is_sum: float = False
    is_counted: float = True  # false if nothing is known but the number of samples


def combine(parts: Plain) -> tuple[Part, Plain]:
    """The whole that these rows of `Part` make up, and the weight of each one's value in its total."""
    samples, values, divisors, terms, is_sum, is_counted = parts.T
    if not is_counted.all():
        divisors = terms = samples
    divisor = 1 if is_sum.any() else terms.sum()
    total = values[divisors > 0] @ divisors[divisors > 0]  # the mean of nothing may be NaN
    whole = Part(samples.sum(), total / (divisor or 1), divisor or 1, terms.sum(), is_sum.any(), is_counted.all())
    return whole, divisors


class Scales:
    """Calls the loss, and learns from kaiten's own losses inside it what a batch weighs and what was predicted."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        self.call = loss.__wrapped__ if isinstance(loss, Compiled) else loss  # a replay reports nothing
        self.has_guessed = self.is_in_doubt = self.has_warned = False
        self.densities: set[tuple[float, ...]] = set()  # the labels for each sample, in batches that were guessed at

    def weigh(self, output: Any, target: Any, samples: int) -> tuple[NdArray | None, Part, Plain | None]:
        """What to differentiate, its Part, and whether each label was predicted, if this is a classifier."""
        reports: list[_ops.reports.Report] = []
        with Setting(_ops.reports.listener, reports.append):
            result = held(self.call(output, target))
        if not reports:
            self.call = self.loss
        labelled = [report for report in reports if report.hits]
        hits = self._hits([report.hits() for report in reports if report.hits], output, target)
        if isinstance(result, tuple):
            result, terms = result[0], number("fit", "the loss's divisor", float(plain(result[1])), 0)
            return result if terms else None, Part(samples, result.item(), terms, terms), hits
        for report in reports:
            if report.result is result and report.reduction == "sum":
                return result, Part(samples, result.item(), 1, samples, is_sum=True), hits
            if report.result is result:
                terms = float(plain(report.terms))
                result = result if terms else report.total  # label smoothing costs something even at no weight
                return result, Part(samples, result.item(), terms or 1, terms), hits
        # A formula of the user's. If a mean over labels is in it, that is the likeliest to set its scale.
        counts = [float(plain(report.terms)) for report in labelled if report.reduction == "mean"]
        if samples and (telling := [report for report in reports if report.hits or report.reduction == "sum"]):
            self.densities.add(tuple(float(plain(report.terms)) / samples for report in telling))
        self.has_guessed = True
        self.is_in_doubt |= len(self.densities) > 1 or (not counts and _may_be_padded(target, output))
        terms = counts[0] * all(counts) if counts else samples
        return result, Part(samples, result.item(), terms, terms, is_counted=bool(counts)), hits

    def _hits(self, reported: list[Plain | None], output: Any, target: Any) -> Plain | None:
        own = self._hits_of_output(output, target)
        if len(reported) == 1 and reported[0] is not None and (own is None or reported[0].size <= own.size):
            return reported[0]  # it has more only if the labels were spread over a binary loss for each class
        return None if own is None or any(each is not None and each.size < own.size for each in reported) else own

    def _hits_of_output(self, output: Any, target: Any) -> Plain | None:
        if not isinstance(output, NdArray) or not isinstance(target, np.ndarray | NdArray | list) or output.ndim < 2:
            return None
        labels, classes = np.asarray(plain(target)), output.shape[1]
        if labels.dtype.kind not in "iu" or classes < 2 or labels.shape != output.shape[:1] + output.shape[2:]:
            return None
        if output.ndim > 2 and labels.shape == output.shape[:-1]:
            return None  # the classes could as well be on the last axis
        ignored = getattr(self.loss, "ignore_index", getattr(self.loss, "ignore_label", None))
        hits: Plain = (output.data.argmax(1) == labels)[(labels >= 0) & (labels < classes) & (labels != ignored)]
        return hits

    def warn(self, consequence: str) -> None:
        if not self.has_warned:
            self.has_warned = True
            warnings.warn(
                f"fit: cannot tell what the loss is a mean over, so {consequence}; let it return the pair "
                "(mean, divisor), such as (mean, len(target)) or (mean, mask.sum())",
                stacklevel=4,
            )


def mean_loss(parts: list[Part]) -> float:
    """A loss that is a sum grows with its batch, so those of batches are averaged like means over their samples."""
    parts = [Part(p.samples, p.value, p.samples, p.samples) if p.is_sum else p for p in parts]
    whole, _ = combine(np.array(parts, float))
    return float(whole.value) if whole.terms else math.nan


def _may_be_padded(target: Any, output: Any) -> bool:
    """Whether the target is of a sort that losses leave parts of out: sequences of labels, gaps, or one with a mask."""
    if isinstance(target, tuple | dict):
        return True
    if not isinstance(values := plain(target), np.ndarray):
        return False
    if values.dtype.kind in "iu":
        # Integers in the output's own shape are counts, or one-hot.
        is_sequence = math.prod(values.shape[1:]) > 1 and values.shape != getattr(output, "shape", None)
        return is_sequence or bool((values < 0).any() and (abs(values) != 1).any())  # ±1 are two classes
    return values.dtype.kind == "f" and bool(np.isnan(values).any())
