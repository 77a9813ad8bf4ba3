"""Counting into bins. A count is a step function of the samples, but is linear in the weights.

Edges that NumPy chooses move with the least and the greatest sample, and a density moves with the edges.
"""

import functools
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.peeking import constant
from kaiten.support.trees import map_leaves
from kaiten.support.types import ArrayLike, Plain

from ..operators.dispatch import RAGGED, NoRuleError, implements
from .calculus import linspace


@implements(np.bincount)
def bincount(x: ArrayLike, weights: ArrayLike = None, minlength: int = 0) -> Any:
    if weights is None:
        raise NoRuleError("kaiten has no derivative without weights")
    bins, w = np.asarray(plain(x)), asarray(weights)
    if w.shape != bins.shape or w.dtype.kind == "c":
        raise ValueError(f"bincount: needs real weights of shape {bins.shape}, got {w.dtype} of shape {w.shape}")
    totals = np.zeros_like(w, float, shape=len(np.bincount(bins, minlength=minlength)))
    np.add.at(totals, bins, w)
    return totals


def _moving(edges: Plain, samples: NdArray, bins: Any, limits: Any) -> Any:
    """NumPy's `edges`, with the derivative of what they were chosen from."""
    if isinstance(bins, list | tuple) or np.ndim(bins):
        return asarray(bins)
    if limits is None and not samples.size:
        return asarray(edges)
    low, high = (samples.min(), samples.max()) if limits is None else map(asarray, limits)
    line = asarray(linspace(low, high, len(edges)), edges.dtype)
    return edges + (line - constant(line))


def _counts(columns: list[NdArray], edges: list[Any], counts: Plain, density: Any, weights: ArrayLike) -> Any:
    """Given the `counts` of the samples, their weights or their density."""
    y: Any = counts
    if weights is not None:
        places = [
            np.searchsorted(e.data, x.data, "right") - 1 - (x.data == e.data[-1])  # the last bin has both its ends
            for e, x in zip(edges, columns)
        ]
        inside = np.all([(i >= 0) & (i < n) for i, n in zip(places, counts.shape)], 0)
        y = np.zeros_like(w := asarray(weights).ravel(), shape=counts.shape)
        np.add.at(y, tuple(i[inside] for i in places), w[inside])
    if not density:
        return y
    return y / functools.reduce(np.multiply.outer, [np.diff(e).astype(float) for e in edges]) / y.sum()


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None) -> Any:
    return _moving(np.histogram_bin_edges(*map_leaves(plain, (a, bins, range, weights))), asarray(a), bins, range)


@implements(np.histogram)
def histogram(a: ArrayLike, bins: Any = 10, range: Any = None, density: Any = None, weights: ArrayLike = None) -> Any:
    edges, x = histogram_bin_edges(a, bins, range, weights), asarray(a).ravel()
    return _counts([x], [edges], np.histogram(x.data, edges.data)[0], density, weights), edges


@implements(np.histogramdd)
def histogramdd(sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    x = asarray(sample)
    columns = [*(x.T if x.ndim == 2 and not isinstance(sample, list | tuple) else np.atleast_2d(x))]
    counts, found = np.histogramdd([c.data for c in columns], *map_leaves(plain, (bins, range)))
    if weights is not None and asarray(weights).shape != columns[0].shape:
        raise ValueError(f"histogramdd: {len(columns[0])} samples need as many weights, got {asarray(weights).shape}")
    each = [bins] * len(columns) if isinstance(bins, int | np.integer) else bins
    edges = [*map(_moving, found, columns, each, [None] * len(columns) if range is None else range)]
    return asarray(_counts(columns, edges, counts, density, weights), float), edges


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    is_shared = not isinstance(bins, int | np.integer) and len(bins) > 2
    counts, edges = histogramdd([x, y], [bins, bins] if is_shared else bins, range, density, weights)
    return counts, *edges


RAGGED.update([np.bincount, np.histogram, np.histogram_bin_edges])
