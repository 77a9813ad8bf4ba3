"""Plots of training, gradients, filters and pooling. Each draws on `ax`, or on a new figure, and returns the Axes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .core.access import maker
from .core.array import asarray
from .core.gradients import history as calls_behind
from .core.recording import no_grad, recording
from .functions import _ops
from .guards.arguments import choice, class_labels, integer
from .nn import Module
from .support.interrupts import errstate, guarded
from .support.markup import printable
from .support.trees import boxed_like, unboxed
from .support.types import ArrayLike, Plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "confusion_matrix",
    "curves",
    "decision_boundary",
    "feature_maps",
    "filters",
    "gradient_flow",
    "optimizer_paths",
    "pooling_regions",
]


def _axes(ax: Axes | None, width: float = 4.8, height: float = 3.6) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    return ax


def _literal(text: object) -> str:
    return printable(text).replace("$", r"\$")  # or matplotlib would typeset it


def _legend(ax: Axes, handles: Sequence[Any], labels: Sequence[object]) -> None:
    legend = ax.legend(handles, ["-"] * len(handles))  # matplotlib would drop a label that starts with an underscore
    for text, label in zip(legend.get_texts(), labels):
        text.set_text(_literal(label))


def curves(history: Mapping[str, Sequence[float]], metric: str = "loss", *, ax: Axes | None = None) -> Axes:
    """`history[metric]` and any `history["val_" + metric]`, against the epoch."""
    from matplotlib.ticker import MaxNLocator

    if not isinstance(history, Mapping):
        raise TypeError(f'curves: needs a history such as {{"loss": [...]}}, got {type(history).__name__}')
    if history:
        choice("curves", "metric", metric, history)
    ax = _axes(ax, 4.5, 3.2)
    for label, key in [("training", metric), ("validation", f"val_{metric}")]:
        if len(values := history.get(key, ())):
            ax.plot(range(1, len(values) + 1), values, marker="o" * (len(values) <= 40), markersize=3, label=label)
            if (lost := np.flatnonzero(~np.isfinite(values)) + 1).size:
                where: dict[str, Any] = dict(transform=ax.get_xaxis_transform(), label=f"{label}: not finite")
                ax.plot(lost, np.full(lost.size, 0.95), "x", color="tab:red", **where)
    ax.set(xlabel="epoch", ylabel=_literal(metric))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.grid(alpha=0.3)
    if ax.lines:
        ax.legend()
    return ax


def gradient_flow(model: Module, *, ax: Axes | None = None) -> Axes:
    """The root mean square of each layer's gradient after backward, on a log scale, from the first layer down.

    A layer whose gradient is missing, zero or not finite says so in place of its bar.
    """
    if not isinstance(model, Module):
        raise TypeError(f"gradient_flow: needs an nn.Module, got {type(model).__name__}")
    layers: dict[str, list[Any]] = {}
    for name, parameter in model.named_parameters():
        layers.setdefault(name.rpartition(".")[0] or name, []).append(asarray(parameter).grad)
    if all(grad is None for grads in layers.values() for grad in grads):
        raise ValueError("gradient_flow: no parameter has a gradient; call it after backward and before zero_grad")
    ax = _axes(ax, 6, 1.1 + 0.2 * max(len(layers), 5))
    sizes = np.zeros(len(layers))
    for row, grads in enumerate(layers.values()):
        parts = [np.abs(grad).astype(float).ravel() for grad in grads if grad is not None]
        size = np.hypot.reduce(joined) / joined.size**0.5 if parts and (joined := np.concatenate(parts)).size else None
        if size is not None and 0 < size < np.inf:
            sizes[row] = size
        else:
            note = "no gradient" if size is None else "zero" if size == 0 else "not finite"
            ax.text(0.01, row, note, color="tab:red", va="center", transform=ax.get_yaxis_transform())
    low, high = (sizes[sizes > 0].min(), sizes.max()) if sizes.any() else (1, 1)
    ax.set(xscale="log", xlim=(low / 10, high * 3), ylim=(len(layers) - 0.4, -0.6))
    ax.barh(np.arange(len(layers)), sizes)
    ax.set_yticks(range(len(layers)), [_literal(name) for name in layers], fontsize=9)
    ax.set(xlabel="root mean square of the gradient", ylabel="layer")
    ax.set_axisbelow(True)
    ax.grid(axis="x", alpha=0.3)
    return ax


def _mosaic(tiles: Plain, total: int, noun: str, ax: Axes | None, colour_bar: bool = True) -> Axes:
    """Tiles (N, H, W), or (N, H, W, 3) in colour, in rows."""
    from matplotlib import colormaps
    from matplotlib.patches import Rectangle

    count, height, width = tiles.shape[:3]
    ideal = min(math.sqrt(count * 1.9 * height / width), count)
    columns = min(range(1, count + 1), key=lambda n: abs(math.log(n / ideal)) + 0.5 * bool(count % n))  # full rows
    rows, gap = -(-count // columns), max(height, width) / 8
    ax = _axes(ax, 7, min(0.5 + 6 * rows * (height + gap) / (columns * (width + gap)), 8))
    finite = tiles[np.isfinite(tiles)]
    largest, signed = np.abs(finite).max(initial=0) or 1, bool((finite < 0).any())
    scale: dict[str, Any] = dict(
        cmap=colormaps["RdBu_r" if signed else "viridis"].with_extremes(bad="magenta"),
        vmin=-largest * signed,
        vmax=largest,
    )
    for i, tile in enumerate(tiles):
        left, top = i % columns * (width + gap), i // columns * (height + gap)
        if tile.ndim == 3:
            tile, scale = np.nan_to_num(0.5 + tile / (2 * np.abs(tile).max() or 1)), {}
        image = ax.imshow(tile, extent=(left, left + width, top + height, top), interpolation="nearest", **scale)
        ax.add_patch(Rectangle((left, top), width, height, fill=False, color="gray", linewidth=0.5, clip_on=False))
    if scale and colour_bar:
        ax.figure.colorbar(image, ax=ax, shrink=0.8, aspect=12)
    ax.set(xlim=(0, columns * (width + gap) - gap), ylim=(rows * (height + gap) - gap, 0))
    ax.set_title(f"{count} {noun}" if count == total else f"The first {count} of {total} {noun}", fontsize=10)
    ax.set_axis_off()
    return ax


def filters(weight: ArrayLike | Module, *, channel: int | None = None, most: int = 64, ax: Axes | None = None) -> Axes:
    """The filters (F, C, kh, kw) of a layer or its weight: in colour if C is 3, or else on one input `channel`."""
    w = asarray(getattr(weight, "weight", weight)).data.astype(float)
    if w.ndim != 4 or not w.size:
        raise ValueError(f"filters: needs a weight shaped (filters, channels, height, width), got {w.shape}")
    shown = w[: integer("filters", "most", most, 1)]
    if channel is None and w.shape[1] == 3:
        return _mosaic(shown.transpose(0, 2, 3, 1), len(w), "filters", ax)
    noun = "filters" + f", on input channel {channel or 0}" * (w.shape[1] > 1)
    return _mosaic(shown[:, channel or 0], len(w), noun, ax)


def feature_maps(y: ArrayLike, *, sample: int = 0, most: int = 32, ax: Axes | None = None) -> Axes:
    """The channels of one `sample` of images (N, C, H, W), or of one image (C, H, W), each on its own scale."""
    maps = asarray(y).data.astype(float)
    if maps.ndim not in (3, 4) or not maps.size:
        raise ValueError(f"feature_maps: needs images shaped (N, C, H, W) or (C, H, W), got {maps.shape}")
    maps = maps[sample] if maps.ndim == 4 else maps
    shown = maps[: integer("feature_maps", "most", most, 1)]
    largest = np.abs(np.where(np.isfinite(shown), shown, 0)).max((1, 2), keepdims=True)
    return _mosaic(shown / np.where(largest, largest, 1), len(maps), "channels", ax, colour_bar=False)


@guarded
def _evaluating(model: Any) -> Generator[None, None, None]:
    with no_grad(), model._in_eval_mode() if isinstance(model, Module) else contextlib.nullcontext():
        yield


def _span(values: Plain, steps: int) -> Plain:
    margin = 0.12 * (np.ptp(values) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, steps)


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
    across, up = _span(points[:, 0], 240), _span(points[:, 1], 240)
    grid = np.stack(np.meshgrid(across, up), -1).reshape(-1, 2).astype(np.result_type(points.dtype, 1.0))
    with _evaluating(model):
        scores = asarray(model(boxed_like(x, grid))).data.reshape(len(up), len(across), -1)
    guesses = _classes(scores)
    classes = class_labels("decision_boundary", asarray(labels).data.astype(int), max(scores.shape[-1], 2))
    ax, colours = _axes(ax, 4.6, 4), colormaps["tab10" if scores.shape[-1] <= 10 else "tab20"]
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
    ax = _axes(ax, *[min(2 + 0.3 * max(count, 6), 8)] * 2)
    ax.imshow(counts, cmap="Blues", vmin=0)
    if count <= 20:
        texts = [_literal(name) for name in (range(count) if names is None else names)]
        slant: dict[str, Any] = dict(rotation=45, ha="right", rotation_mode="anchor")
        ax.set_xticks(range(count), texts, **slant if max(map(len, texts)) > 2 else {})
        ax.set_yticks(range(count), texts)
        for row, column in np.argwhere(counts):
            ink = "white" if counts[row, column] > counts.max() / 2 else "black"
            ax.text(column, row, str(counts[row, column]), ha="center", va="center", color=ink, fontsize=8)
    ax.set(xlabel="predicted class", ylabel="true class", title=f"{np.trace(counts)} of {len(truth)} right")
    return ax


def optimizer_paths(loss: Callable[..., Any], paths: Mapping[str, ArrayLike], *, ax: Axes | None = None) -> Axes:
    """Named paths (steps, 2) over the contours of `loss(point)`. A ring marks each start, and a star each end."""
    routes = {name: asarray(path).data for name, path in paths.items()}
    if not routes or any(route.ndim != 2 or route.shape[1] != 2 or not len(route) for route in routes.values()):
        raise ValueError(f"optimizer_paths: each path must be (steps, 2), got {[r.shape for r in routes.values()]}")
    points = np.concatenate(list(routes.values()))
    # A path that flies off would shrink the others to a dot, so the view is that of the paths that stay near.
    reaches = [np.nan_to_num(np.abs(route - route[0]).max(), nan=np.inf) for route in routes.values()]
    points = points[
        np.abs(points - points[0]).max(1) <= max(10 * min(reaches), *np.ptp([r[0] for r in routes.values()], 0))
    ]
    points = points[np.isfinite(points).all(1)]
    across, up = _span(points[:, 0], 60), _span(points[:, 1], 60)
    path = next(iter(paths.values()))
    with no_grad(), errstate(all="ignore"):
        heights = np.array([[asarray(loss(boxed_like(path, asarray([a, b])))).item() for a in across] for b in up])
    ax = _axes(ax, 5.6, 4)
    levels = np.unique(np.quantile(heights[np.isfinite(heights)], np.linspace(0, 1, 14) ** 2))
    if len(levels) > 2:
        ax.contour(across, up, heights, levels[1:-1], colors="#999999", linewidths=0.7, linestyles="solid")
    lines = []
    for route in routes.values():
        (line,) = ax.plot(*route.T, marker=".", markersize=3, linewidth=1.2)
        ax.plot(*route[0], "o", color="black", fillstyle="none")
        ax.plot(*route[-1], "*", color=line.get_color(), markersize=12, markeredgecolor="black", markeredgewidth=0.5)
        lines.append(line)
    _legend(ax, lines, list(routes))
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]], xlabel="first parameter", ylabel="second parameter")
    return ax


def pooling_regions(pool: Callable[..., Any], image: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The windows that `pool` lays on one `image` (H, W), each with a ring of its colour on the cell that it takes.

    `pool` is a max, stochastic or fractional max pooling: a layer, or a function of images (N, C, H, W).
    """
    from matplotlib.patches import Circle, Rectangle

    cells = asarray(image).data.astype(float)
    if cells.ndim < 2 or not cells.size or cells.size != math.prod(cells.shape[-2:]):
        raise ValueError(f"pooling_regions: needs one image with one channel, got shape {cells.shape}")
    cells = cells.reshape(cells.shape[-2:])
    with recording():
        x = asarray(cells[None, None])
        x.requires_grad = True
        y = unboxed(pool(boxed_like(image, x)))
    calls = calls_behind([maker(y[0] if isinstance(y, tuple) else y)], 0)
    call: Any = next((call for call in calls if isinstance(call.function, _ops.Pick)), None)
    if call is None or call.function.rows.length * call.function.columns.length != cells.size:
        raise ValueError("pooling_regions: needs a pooling that takes one cell of each window, in training mode")
    rows, columns = call.function.rows, call.function.columns
    ax = _axes(ax, 4.2, 4.2)
    ax.imshow(cells, cmap="gray_r", alpha=0.45)
    labelled = max(cells.shape) <= 12
    for (row, column), value in np.ndenumerate(cells) if labelled else ():
        ax.text(
            column, row, f"{value:.2g}" if abs(value) < 10 else f"{value:.0f}", ha="center", va="center", fontsize=8
        )
    for (i, j), winner in np.ndenumerate(call.stack[0][0, 0]):
        shade = i % 2 * 2 + j % 2  # neighbours differ in colour and inset, so that overlapping windows stay apart
        colour, inset = ("tab:blue", "tab:orange", "tab:green", "tab:red")[shade], 0.04 + 0.035 * shade
        corner = columns.starts[j] - 0.5 + inset, rows.starts[i] - 0.5 + inset
        width, height = columns.stops[j] - columns.starts[j] - 2 * inset, rows.stops[i] - rows.starts[i] - 2 * inset
        ax.add_patch(Rectangle(corner, width, height, fill=False, color=colour, linewidth=1.2))
        row, column = divmod(int(winner), columns.length)
        ax.add_patch(Circle((column, row), 0.4 - inset / 2, fill=not labelled, color=colour, linewidth=1.6))
    ax.set(xticks=[], yticks=[], title=call.function.name)
    return ax
