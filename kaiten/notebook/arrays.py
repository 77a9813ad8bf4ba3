"""How a notebook shows an NdArray."""

from ..core.array import NdArray
from ..core.table import provides
from ..support import markup


@provides("html")
def _html(x: NdArray, notes: list[str]) -> str:
    title = ", ".join([f"{type(x).__name__} {x.shape}", str(x.dtype), *notes])
    grad = "" if x.grad is None else markup.array_view("grad", x.grad)
    return f'<div style="overflow-x:auto">{markup.array_view(title, x.data)}{grad}</div>'
