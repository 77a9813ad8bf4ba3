"""What the plots have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.markup import printable
from ..support.types import Plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: Axes | None, width: float = 4.8, height: float = 3.6) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    return ax


def literal(text: object) -> str:
    return printable(text).replace("$", r"\$")  # or matplotlib would typeset it


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[object]) -> None:
    shown = ax.legend(handles, ["-"] * len(handles))  # matplotlib would drop a label that starts with an underscore
    for text, label in zip(shown.get_texts(), labels):
        text.set_text(literal(label))


def span(values: Plain, steps: int) -> Plain:
    margin = 0.12 * (np.ptp(values) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, steps)
