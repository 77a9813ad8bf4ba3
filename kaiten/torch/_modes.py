"""The grad modes, which are kaiten's own switches. `inference_mode` is `no_grad`: its results are ordinary tensors."""

from __future__ import annotations

from typing import Any

from ..core import recording
from ._tables import FUNCTIONS


def inference_mode(mode: Any = True) -> Any:
    if callable(mode):
        return recording.no_grad(mode)
    return recording.no_grad() if mode else recording.enable_grad()


MODES = {name: getattr(recording, name) for name in ("no_grad", "enable_grad", "set_grad_enabled", "is_grad_enabled")}
MODES["inference_mode"] = inference_mode
FUNCTIONS.update(MODES)
