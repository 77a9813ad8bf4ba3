"""What `fit` returns."""

from __future__ import annotations

from typing import Any

from .plot import curves


class History(dict[str, list[float]]):
    """One number per epoch under each of "loss", "accuracy", "val_loss" and "val_accuracy", where they apply.

    `interrupted` is true if Ctrl-C ended the training early.
    """

    interrupted = False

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
