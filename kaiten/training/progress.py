"""How `fit` shows its progress: as a bar in a terminal, and with live curves in a notebook."""

from __future__ import annotations

import base64
import functools
import io
import sys
import time
from typing import Any

from .history import History

SECONDS_BETWEEN_PICTURES = 1.0


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _Output:
    """A notebook output that is replaced in place, so that a saved notebook holds only its last state."""

    def __init__(self) -> None:
        self.handle: Any = None

    def show(self, bundle: dict[str, Any]) -> None:
        if self.handle is None:
            self.handle = sys.modules["IPython"].display.display(bundle, raw=True, display_id=True)
        else:
            self.handle.update(bundle, raw=True)

    def write(self, text: str) -> None:
        if text.strip():
            self.show({"text/plain": text.strip()})

    def flush(self) -> None:
        """tqdm calls this."""


@functools.cache
def _bar_class() -> Any:
    from tqdm import tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0})  # or it would start a thread, which a browser cannot


class Progress:
    def __init__(self, history: History, total: int | None, done: int, shown: bool) -> None:
        self.history, self.picture = history, _Output() if shown and _in_notebook() else None
        self.next_picture, self.epochs_drawn = 0.0, 0
        stream: Any = _Output() if self.picture else None
        self.bar = _bar_class()(total=total, initial=done, unit="step", disable=not shown, mininterval=0.5, file=stream)

    def end_epoch(self, metrics: dict[str, float]) -> None:
        self.bar.set_postfix_str(" ".join(f"{name}={value:.3f}" for name, value in metrics.items()), refresh=False)
        if time.monotonic() >= self.next_picture:
            self.draw()

    def draw(self) -> None:
        epochs = len(self.history.get("loss", ()))
        if self.picture is None or epochs == self.epochs_drawn:
            return
        from matplotlib.figure import Figure

        start, panels = time.monotonic(), 1 + ("accuracy" in self.history)
        figure, file = Figure(figsize=(4.2 * panels, 2.8), layout="constrained"), io.BytesIO()
        self.history.plot(figure.subplots(1, panels))
        figure.savefig(file, format="png", dpi=90)
        self.picture.show({"image/png": base64.b64encode(file.getvalue()).decode(), "text/plain": "<training curves>"})
        now = time.monotonic()  # drawing takes at most a tenth of the time
        self.next_picture, self.epochs_drawn = now + max(SECONDS_BETWEEN_PICTURES, 9 * (now - start)), epochs

    def close(self) -> None:
        self.bar.close()
        self.draw()
