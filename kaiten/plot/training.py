"""How training went: its curves, and the paths of optimizers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.array import asarray
from ..core.recording import no_grad
from ..guards.arguments import choice
from ..support.interrupts import errstate
from ..support.trees import boxed_like
from ..support.types import ArrayLike
from .figures import axes, legend, literal, span

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def curves(history: Mapping[str, Sequence[float]], metric: str = "loss", *, ax: Axes | None = None) -> Axes:
    """`history[metric]` and any `history["val_" + metric]`, against the epoch."""
    from matplotlib.ticker import MaxNLocator

    if not isinstance(history, Mapping):
        raise TypeError(f'curves: needs a history such as {{"loss": [...]}}, got {type(history).__name__}')
    if history:
        choice("curves", "metric", metric, history)
    ax = axes(ax, 4.5, 3.2)
    for label, key in [("training", metric), ("validation", f"val_{metric}")]:
        if len(values := history.get(key, ())):
            ax.plot(range(1, len(values) + 1), values, marker="o" * (len(values) <= 40), markersize=3, label=label)
            if (lost := np.flatnonzero(~np.isfinite(values)) + 1).size:
                where: dict[str, Any] = dict(transform=ax.get_xaxis_transform(), label=f"{label}: not finite")
                ax.plot(lost, np.full(lost.size, 0.95), "x", color="tab:red", **where)
    ax.set(xlabel="epoch", ylabel=literal(metric))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.grid(alpha=0.3)
    if ax.lines:
        ax.legend()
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
    across, up = span(points[:, 0], 60), span(points[:, 1], 60)
    path = next(iter(paths.values()))
    with no_grad(), errstate(all="ignore"):
        heights = np.array([[asarray(loss(boxed_like(path, asarray([a, b])))).item() for a in across] for b in up])
    ax = axes(ax, 5.6, 4)
    levels = np.unique(np.quantile(heights[np.isfinite(heights)], np.linspace(0, 1, 14) ** 2))
    if len(levels) > 2:
        ax.contour(across, up, heights, levels[1:-1], colors="#999999", linewidths=0.7, linestyles="solid")
    lines = []
    for route in routes.values():
        (line,) = ax.plot(*route.T, marker=".", markersize=3, linewidth=1.2)
        ax.plot(*route[0], "o", color="black", fillstyle="none")
        ax.plot(*route[-1], "*", color=line.get_color(), markersize=12, markeredgecolor="black", markeredgewidth=0.5)
        lines.append(line)
    legend(ax, lines, list(routes))
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]], xlabel="first parameter", ylabel="second parameter")
    return ax
