"""`torch.autograd`."""

from typing import Any

from ...core.recording import enable_grad, no_grad, set_grad_enabled
from .._modes import MODES as _MODES
from .._modes import detect_anomaly, inference_mode, set_detect_anomaly
from .._nodes import Node as _Node
from .._passes import backward, grad
from .._paths import alias as _alias
from .._paths import missing as _missing
from .._tensor import Tensor as _Tensor
from . import function, functional
from ._checking import GradcheckError as _GradcheckError
from ._checking import gradcheck, gradgradcheck
from .function import Function

__all__ = [
    "Function", "Variable", "backward", "detect_anomaly", "enable_grad", "function", "functional", "grad", "gradcheck",
    "gradgradcheck", "inference_mode", "no_grad", "set_detect_anomaly", "set_grad_enabled",
]  # fmt: skip
__getattr__ = _missing(__name__)


class _AnyTensor(type):
    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, _Tensor)


class Variable(metaclass=_AnyTensor):
    """The old way to make a leaf in the memory of a tensor. `volatile` has no effect in PyTorch either."""

    def __new__(cls, data: Any = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not isinstance(data, _Tensor | None):
            raise TypeError(f"Variable: needs a tensor, got {type(data).__name__}")
        return (_Tensor() if data is None else data).detach().requires_grad_(requires_grad)


_alias("autograd.grad_mode", **_MODES)
_alias("autograd.anomaly_mode autograd.variable", __name__)
_alias("autograd.gradcheck", __name__, GradcheckError=_GradcheckError)
_alias("autograd.graph", Node=_Node)
