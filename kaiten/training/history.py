"""What `fit` returns."""

from __future__ import annotations

import math
from typing import Any

from ..plot import curves


class History(dict[str, list[float]]):
    """One number per epoch under each of "loss", "accuracy", "val_loss" and "val_accuracy", where they apply.

    `interrupted` is true if Ctrl-C ended the training early.
    """

    interrupted = False

    def _add_epoch(self, metrics: dict[str, float]) -> None:
        """All lists grow in one step, so that Ctrl-C cannot leave them of different lengths."""
        gaps = [math.nan] * len(self.get("loss", ()))
        self.update({name: [*(self.get(name, []) + gaps)[: len(gaps)], value] for name, value in metrics.items()})

    def plot(self, axes: Any = None) -> Any:
        """Draw the curves on `axes`, one for the loss and one for any accuracy, or on a new figure.

        Returns the axes.
        """
        names = ["loss", "accuracy"] if "accuracy" in self else ["loss"]
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.subplots(1, len(names), figsize=(4.5 * len(names), 3.2), layout="constrained")[1]
        for ax, name in zip(axes if hasattr(axes, "__len__") else [axes], names):
            curves(self, name, ax=ax)
        return axes
