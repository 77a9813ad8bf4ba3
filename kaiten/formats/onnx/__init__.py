"""Export to ONNX."""

from ...support.extras import require as _require

_require("onnx", "onnx")

from .exporting import export  # noqa: E402

__all__ = ["export"]
