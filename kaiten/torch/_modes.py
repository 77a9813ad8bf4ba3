"""The grad modes, which are kaiten's own switches. `inference_mode` is `no_grad`: its results are ordinary tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ..core import recording
from ._tables import FUNCTIONS


def inference_mode(mode: Any = True) -> Any:
    if callable(mode):
        return recording.no_grad(mode)
    return recording.no_grad() if mode else recording.enable_grad()


MODES = {name: getattr(recording, name) for name in ("no_grad", "enable_grad", "set_grad_enabled", "is_grad_enabled")}
MODES["inference_mode"] = inference_mode

_looks_for_anomalies = False


def is_anomaly_enabled() -> bool:
    return _looks_for_anomalies


class set_detect_anomaly:
    """Run backward passes under `kt.debug`: from now on or, as a `with` block, only inside that."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        global _looks_for_anomalies
        self.before, _looks_for_anomalies = _looks_for_anomalies, bool(mode and check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        set_detect_anomaly(self.before)


@contextlib.contextmanager
def detect_anomaly(check_nan: bool = True) -> Iterator[None]:
    with set_detect_anomaly(True, check_nan):
        yield


FUNCTIONS.update(MODES, is_anomaly_enabled=is_anomaly_enabled)
