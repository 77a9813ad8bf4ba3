"""Arrays as pictures: images, filters, channels, attention and pooling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.access import maker
from ..core.array import asarray
from ..core.gradients import history as calls_behind
from ..core.recording import recording
from ..functions import _ops
from ..guards.arguments import integer
from ..nn import Module
from ..support.trees import boxed_like, unboxed
from ..support.types import ArrayLike, Plain
from .figures import axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _columns(count: int, height: float, width: float) -> int:
    """How many tiles to put in a row, for a wide picture whose last row is full if it can be."""
    ideal = min(math.sqrt(count * 1.9 * height / width), count)
    return min(range(1, count + 1), key=lambda n: abs(math.log(n / ideal)) + 0.5 * bool(count % n))


def _mosaic(tiles: Plain, total: int, noun: str, ax: Axes | None, colour_bar: bool = True) -> Axes:
    """Tiles (N, H, W), or (N, H, W, 3) in colour, in rows."""
    from matplotlib import colormaps
    from matplotlib.patches import Rectangle

    count, height, width = tiles.shape[:3]
    columns = _columns(count, height, width)
    rows, gap = -(-count // columns), max(height, width) / 8
    ax = axes(ax, 7, min(0.5 + 6 * rows * (height + gap) / (columns * (width + gap)), 8))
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


def image_grid(
    images: ArrayLike,
    titles: Sequence[object] | None = None,
    *,
    columns: int | None = None,
    most: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Grey or colour images (N, C, H, W), or grey ones (N, H, W), each under its title.

    Bytes span 0 to 255, and floats 0 to 1. Numbers that go beyond that are put on one scale, from least to greatest.
    """
    given = asarray(images).data
    x = given[:, None] if given.ndim == 3 else given
    if x.ndim != 4 or x.shape[1] not in (1, 3) or not x.size:
        raise ValueError(f"image_grid: needs images (N, H, W), (N, 1, H, W) or (N, 3, H, W), got {given.shape}")
    if titles is not None and len(titles) != len(x):
        raise ValueError(f"image_grid: there are {len(x)} images and {len(titles)} titles")
    tiles = _colours(x[: integer("image_grid", "most", most, 1)])
    count, height, width = tiles.shape[:3]
    across = _columns(count, height, width) if columns is None else integer("image_grid", "columns", columns, 1)
    texts = [literal(text) for text in _listed(titles)[:count]]
    inch, gap = width * max(across, 5) / 6, width / 10  # in pixels
    above = gap + 0.16 * inch * max((text.count("\n") + 1 for text in texts), default=0)
    right, bottom = across * (width + gap) - gap, -(-count // across) * (height + above)
    ax = axes(ax, right / inch + 0.2, min(bottom / inch + 0.2 + 0.3 * (count < len(x)), 12))
    size = min(9, 125 * width / inch / max([1, *(len(line) for text in texts for line in text.split("\n"))]))
    for i, tile in enumerate(tiles):
        left, top = i % across * (width + gap), i // across * (height + above) + above
        ax.imshow(tile, extent=(left, left + width, top + height, top), interpolation="nearest")
        if texts:
            ax.text(left + width / 2, top - gap / 4, texts[i], ha="center", va="bottom", fontsize=max(size, 5))
    ax.set(xlim=(0, right), ylim=(bottom, 0))
    ax.set_title(f"The first {count} of {len(x)} images" * (count < len(x)), fontsize=10)
    ax.set_axis_off()
    return ax


def _colours(x: Plain) -> Plain:
    """Images (N, C, H, W) as (N, H, W, 3) in [0, 1]. What is not finite is magenta."""
    x = x.astype(float) / (255 if x.dtype == np.uint8 else 1)
    finite = x[np.isfinite(x)]
    low, high = (0, 1) if ((finite >= 0) & (finite <= 1)).all() else (finite.min(), finite.max())
    x = ((x - low) / (high - low or 1)).transpose(0, 2, 3, 1)
    return np.where(np.isfinite(x).all(-1, keepdims=True), x, (1, 0, 1))


def _listed(labels: Any) -> list[Any]:
    """Arrays among them are written as their numbers, to a few digits."""
    return [] if labels is None else [_written(asarray(x).data) if _is_numeric(x) else x for x in labels]


def _is_numeric(x: Any) -> bool:
    return hasattr(x, "dtype") and unboxed(x).dtype.kind in "biuf"


def _written(a: Plain) -> str:
    return ", ".join(f"{x:.4g}" if isinstance(x, float) else str(x) for x in a.ravel().tolist())


def attention_map(
    weights: ArrayLike,
    queries: Sequence[object] | None = None,
    keys: Sequence[object] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """How much each query (a row) takes from each key (a column), for `weights` (L, S) or (heads, L, S).

    `queries` and `keys` label the positions. For a square map, `keys` defaults to `queries`.
    """
    given = asarray(weights).data.astype(float)
    if given.ndim not in (2, 3) or not given.size:
        raise ValueError(f"attention_map: needs one sample's weights, (L, S) or (heads, L, S), got {given.shape}")
    heads, length, source = (maps := given.reshape(-1, *given.shape[-2:])).shape
    keys = queries if keys is None and length == source else keys
    for name, labels, size in ("queries", queries, length), ("keys", keys, source):
        if labels is not None and len(labels) != size:
            raise ValueError(f"attention_map: weights of shape {given.shape} need {size} {name}, got {len(labels)}")
    across = min(heads, max(1, round(math.sqrt(heads * length / source) + 0.3)))
    rows, gap = -(-heads // across), max(length, source) / 6 * (heads > 1)
    right, bottom = across * (source + gap) - gap, rows * (length + gap)
    cell = min(0.35, 4.8 / right, 6 / bottom)  # in inches
    ax = axes(ax, max(cell * right + 1.9, 3.4), max(cell * bottom + 1.1, 2.2))
    finite = maps[np.isfinite(maps)]  # scores from before the softmax may be negative
    scale: dict[str, Any] = dict(cmap="viridis", vmin=finite.min(initial=0), vmax=finite.max(initial=1e-9))
    for i, each in enumerate(maps):
        left, top = i % across * (source + gap) - 0.5, i // across * (length + gap) - 0.5
        image = ax.imshow(each, extent=(left, left + source, top + length, top), interpolation="nearest", **scale)
        if heads > 1:
            ax.text(left + source / 2, top - gap / 8, f"head {i}", ha="center", va="bottom", fontsize=8)
    step = math.ceil(0.12 / cell)  # so that the labels do not touch
    for axis, labels, size, count in (ax.xaxis, keys, source, across), (ax.yaxis, queries, length, rows):
        texts = [literal(text).replace("\n", "↵") for text in _listed(labels) or range(size)]
        is_upright = axis is ax.xaxis and 0.08 * max(map(len, texts)) > cell * step
        places = [k * (size + gap) + i for k in range(count) for i in range(0, size, step)]
        axis.set_ticks(places, texts[::step] * count, fontsize=8, rotation=90 * is_upright)
    ax.set(xlim=(-0.5, right - 0.5), ylim=(bottom - gap - 0.5, -gap - 0.5), xlabel="key", ylabel="query")
    ax.set_frame_on(False)
    ax.set_aspect("auto")
    ax.figure.colorbar(image, ax=ax, label="weight")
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
    ax = axes(ax, 4.2, 4.2)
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
