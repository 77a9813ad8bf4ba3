"""The losses on the Numba kernels. Each function has the signature of its namesake, the NumPy reference."""

from typing import Any

import numpy as np

from kaiten.runtime.elementwise import converted
from kaiten.runtime.layout import contiguous, total
from kaiten.runtime.planning import Declined, PerPart, empty, launch, planned
from kaiten.support.types import Plain

from . import kernels


def _cost(x: Plain) -> float:
    return 3 * x.size + 50 * len(x)


@planned
def _surprise(x: Plain, labels: Plain, divisor: int) -> tuple[Plain, Plain]:
    logs, sums, labels = empty(x.shape, x.dtype), PerPart([1], np.float64), contiguous(converted(labels, np.int64))
    launch(kernels.surprise, len(x), _cost(x), contiguous(x), labels, float(divisor), logs, sums)
    return converted(total(sums, 0, 1), x.dtype).reshape(()), logs


def surprise(x: Plain, labels: Plain, divisor: int) -> tuple[Any, Plain]:
    loss, logs = _surprise(x, labels, divisor)
    return loss[()], logs


@planned
def surprise_gradient(logs: Plain, labels: Plain, grad: Plain, divisor: int) -> Plain:
    result, labels = empty(logs.shape, logs.dtype), contiguous(converted(labels, np.int64))
    launch(
        kernels.surprise_gradient, len(logs), _cost(logs), contiguous(logs), labels, grad.reshape(1), divisor, result
    )
    return result


def _on_sequences(kernel: Any, scores: Plain, skips: Plain, *sums: Plain) -> Plain:
    """Gives the sums or, from those and their gradient, the gradient of the scores."""
    *others, frames, states = scores.shape
    shape = (*others, frames + 1, states)
    if [(a.shape, a.dtype.char) for a in (skips, *sums)] != [((*others, states), "?")] + [(shape, "d")] * len(sums):
        raise Declined
    y = empty(scores.shape if sums else shape, np.float64)
    first, *rest = (contiguous(a).reshape(-1, *a.shape[-2:]) for a in (scores, *sums, y))
    launch(kernel, len(first), 40 * scores.size, first, contiguous(skips).reshape(len(first), -1), *rest)
    return y


@planned
def path_sums(scores: Plain, skips: Plain) -> Plain:
    return _on_sequences(kernels.path_sums, scores, skips)


@planned
def path_sums_gradient(scores: Plain, skips: Plain, sums: Plain, grad: Plain) -> Plain:
    return _on_sequences(kernels.path_sums_gradient, scores, skips, sums, grad)
