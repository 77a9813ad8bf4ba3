"""Files: checkpoints, and the `caffe`, `onnx` and `kmodel` packages, which are imported on first use."""

import importlib
from typing import Any

from . import files as files


def __getattr__(name: str) -> Any:
    if name not in ("caffe", "kmodel", "onnx"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f".{name}", __name__)
