"""What a classifier predicts."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.array import asarray
from ..core.recording import no_grad
from ..guards.arguments import class_labels
from ..nn import Module
from ..support.interrupts import guarded
from ..support.trees import boxed_like
from ..support.types import ArrayLike, Plain
from .figures import axes, literal, span

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@guarded
def _evaluating(model: Any) -> Generator[None, None, None]:
    with no_grad(), model._in_eval_mode() if isinstance(model, Module) else contextlib.nullcontext():
        yield


def _classes(scores: Plain) -> Plain:
    """A single score is that of class 1: a chance if all lie within [0, 1], and otherwise a logit."""
    if scores.shape[-1] > 1:
        return np.asarray(scores.argmax(-1))
    return np.asarray(scores[..., 0] > (0.5 if scores.min() >= 0 and scores.max() <= 1 else 0), int)


def decision_boundary(model: Callable[..., Any], x: ArrayLike, labels: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The class that `model` gives each place around the points `x` (N, 2)."""
    from matplotlib import colormaps

    points = asarray(x).data
    if points.ndim != 2 or points.shape[1] != 2 or not len(points) or np.shape(labels) != points.shape[:1]:
        raise ValueError(f"decision_boundary: needs points (N, 2) and N labels, got {points.shape}, {np.shape(labels)}")
    across, up = span(points[:, 0], 240), span(points[:, 1], 240)
    grid = np.stack(np.meshgrid(across, up), -1).reshape(-1, 2).astype(np.result_type(points.dtype, 1.0))
    with _evaluating(model):
        scores = asarray(model(boxed_like(x, grid))).data.reshape(len(up), len(across), -1)
    guesses = _classes(scores)
    classes = class_labels("decision_boundary", asarray(labels).data.astype(int), max(scores.shape[-1], 2))
    ax, colours = axes(ax, 4.6, 4), colormaps["tab10" if scores.shape[-1] <= 10 else "tab20"]
    extent = across[0], across[-1], up[0], up[-1]
    ax.imshow(colours(guesses % colours.N), extent=extent, origin="lower", aspect="auto", alpha=0.3)
    for label in np.unique(classes):
        style: dict[str, Any] = dict(color=colours(label % colours.N), edgecolor="white", linewidth=0.5, s=22)
        ax.scatter(*points[classes == label].T, label=str(label), **style)
    ax.legend(title="class", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def confusion_matrix(
    predictions: ArrayLike, labels: ArrayLike, *, names: Sequence[object] | None = None, ax: Axes | None = None
) -> Axes:
    """How often each true class (a row) was taken for each class (a column). `predictions` are labels or scores."""
    guesses, truth = asarray(predictions).data, asarray(labels).data
    count = (
        max(guesses.shape[1], 2) if guesses.ndim == 2 else int(max(guesses.max(initial=0), truth.max(initial=0))) + 1
    )
    guesses, count = _classes(guesses) if guesses.ndim == 2 else guesses, count if names is None else len(names)
    if guesses.ndim != 1 or guesses.shape != truth.shape:
        raise ValueError(f"confusion_matrix: predictions {np.shape(predictions)} do not fit labels {truth.shape}")
    counts = np.zeros((count, count), int)
    np.add.at(counts, tuple(class_labels("confusion_matrix", a, count) for a in (truth, guesses)), 1)
    ax = axes(ax, *[min(2 + 0.3 * max(count, 6), 8)] * 2)
    ax.imshow(counts, cmap="Blues", vmin=0)
    if count <= 20:
        texts = [literal(name) for name in (range(count) if names is None else names)]
        slant: dict[str, Any] = dict(rotation=45, ha="right", rotation_mode="anchor")
        ax.set_xticks(range(count), texts, **slant if max(map(len, texts)) > 2 else {})
        ax.set_yticks(range(count), texts)
        for row, column in np.argwhere(counts):
            ink = "white" if counts[row, column] > counts.max() / 2 else "black"
            ax.text(column, row, str(counts[row, column]), ha="center", va="center", color=ink, fontsize=8)
    ax.set(xlabel="predicted class", ylabel="true class", title=f"{np.trace(counts)} of {len(truth)} right")
    return ax
