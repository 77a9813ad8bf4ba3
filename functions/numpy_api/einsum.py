"""`np.einsum`, as diagonals, sums and matrix products."""

import math
import string
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kaiten.core.array import NdArray, asarray

from ..operators.dispatch import implements

LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of NumPy's integer labels

Label = str | int  # a letter, or for an axis under an ellipsis its distance from the last of those


class Term(NamedTuple):
    x: Any
    labels: list[Label]

    def arranged(self, *groups: list[Label]) -> Any:
        """The array with one axis for each group of labels."""
        order = [[self.labels.index(label) for label in group] for group in groups]
        moved = self.x.transpose([axis for axes in order for axis in axes])
        return moved.reshape([math.prod(self.x.shape[axis] for axis in axes) for axes in order])

    def keeping(self, wanted: set[Label]) -> "Term":
        """The sum over every other label."""
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in wanted)
        return (
            Term(self.x.sum(axes, self.x.dtype), [label for label in self.labels if label in wanted]) if axes else self
        )


def _spell(sublist: Any) -> str:
    return "".join("..." if label is Ellipsis else LETTERS[label] for label in sublist)


def _labels(subscripts: str, dots: int) -> list[Label]:
    before, ellipsis, after = subscripts.partition("...")
    if not set(before + after) <= set(LETTERS):
        raise ValueError(f"einsum: {subscripts!r} may hold only letters and one '...'")
    return [*before, *(range(dots - 1, -1, -1) if ellipsis else ()), *after]


def _parse(operands: tuple[Any, ...]) -> tuple[list[Term], list[Label]]:
    if isinstance(operands[0], str):
        subscripts, arrays = operands[0].replace(" ", ""), operands[1:]
    else:
        arrays, result = operands[: len(operands) // 2 * 2 : 2], operands[-1:] * (len(operands) % 2)
        subscripts = "->".join([",".join(map(_spell, operands[1::2])), *map(_spell, result)])
    inputs, arrow, output = subscripts.partition("->")
    parts, xs = inputs.split(","), [asarray(x) for x in arrays]
    terms = [Term(x, _labels(part, x.ndim + 3 - len(part))) for x, part in zip(xs, parts)]
    if len(parts) != len(xs) or any(len(term.labels) != term.x.ndim for term in terms):
        raise ValueError(f"einsum: {subscripts!r} does not fit the shapes {[x.shape for x in xs]}")
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        output = "..." + "".join(sorted(label for label, n in counts.items() if isinstance(label, str) and n == 1))
    dots = sum(isinstance(label, int) for label in counts)
    labels = _labels(output, dots)
    if len(set(labels)) < len(labels) or not set(labels) <= set(counts) or (dots and "..." not in output):
        raise ValueError(
            f"einsum: the output of {subscripts!r} must use labels of the inputs once each, and keep any '...'"
        )
    return terms, labels


def _simplified(term: Term, lengths: dict[Label, int]) -> Term:
    """`term` with a diagonal for each repeated label, and without the axes that only broadcast."""
    x, labels = term
    while repeated := [label for label in labels if labels.count(label) > 1]:
        i, j = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        if x.shape[i] != x.shape[j]:
            raise ValueError(f"einsum: the label {repeated[0]!r} stands for different lengths in shape {term.x.shape}")
        x, labels = (
            x.diagonal(0, i, j),
            [label for axis, label in enumerate(labels) if axis not in (i, j)] + repeated[:1],
        )
    for label, length in zip(labels, x.shape):
        if length not in (1, lengths[label]):
            raise ValueError(f"einsum: the label {label!r} stands for the lengths {length} and {lengths[label]}")
    return Term(x, labels).keeping({label for label, length in zip(labels, x.shape) if length == lengths[label]})


def _contract(a: Term, b: Term, wanted: set[Label], lengths: dict[Label, int]) -> Term:
    a, b = a.keeping(wanted | set(b.labels)), b.keeping(wanted | set(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch, summed = [label for label in shared if label in wanted], [label for label in shared if label not in wanted]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))
    left, right = a.arranged(batch, rows, summed), b.arranged(batch, summed, columns)
    labels = batch + rows + columns
    return Term((left @ right if summed else left * right).reshape([lengths[label] for label in labels]), labels)


@implements(np.einsum)
def einsum(*operands: Any, optimize: Any = False, dtype: DTypeLike | None = None, order: str = "K") -> NdArray:
    terms, output = _parse(operands)
    lengths: dict[Label, int] = {}
    for term in terms:
        for label, length in zip(term.labels, term.x.shape):
            if lengths.get(label, 1) == 1:
                lengths[label] = length
    common = np.result_type(*[term.x for term in terms]) if dtype is None else dtype
    terms = [_simplified(Term(asarray(x, common), labels), lengths) for x, labels in terms]

    def still_wanted(pair: tuple[int, int]) -> set[Label]:
        elsewhere = {label for k, term in enumerate(terms) if k not in pair for label in term.labels}
        return {label for k in pair for label in terms[k].labels} & (elsewhere | set(output))

    while len(terms) > 1:  # the pair with the smallest product goes first
        pairs = [(i, j) for j in range(len(terms)) for i in range(j)]
        i, j = min(pairs, key=lambda pair: math.prod(lengths[label] for label in still_wanted(pair)))
        terms[i] = _contract(terms[i], terms[j], still_wanted((i, j)), lengths)
        del terms[j]
    y: NdArray = terms[0].keeping(set(output)).arranged(*[[label] for label in output])
    return y if y.ndim else y[()]
