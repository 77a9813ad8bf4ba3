"""`Parameter` and `Buffer`: the tensors that a Module registers when they are assigned."""

from __future__ import annotations

from typing import Any, Self

from ... import nn
from ...core.access import as_instance, set_grad
from .._paths import missing
from .._tensor import Tensor, box

__getattr__ = missing(__name__)


class Parameter(Tensor):
    """A tensor that is trained and saved. It shares the memory of `data`."""

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        if not isinstance(data, Tensor | None):
            raise TypeError(f"Parameter: needs a tensor, got {type(data).__name__}")
        self._x = as_instance((Tensor() if data is None else data)._x.detach(), nn.Parameter)
        self.requires_grad = requires_grad

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a tensor's, it has no gradient."""
        set_grad((result := super().__deepcopy__(memo))._x, None)
        return result

    def __repr__(self) -> str:
        return f"Parameter containing:\n{box(self._x)!r}"


class Buffer(Tensor):
    """A tensor that is not trained, and is saved if it is `persistent`. It shares the memory of `data`."""

    def __init__(self, data: Any = None, *, persistent: bool = True) -> None:
        self._x, self.persistent = (Tensor() if data is None else data)._x.detach(), persistent


class UninitializedParameter(Parameter):
    """What a lazy layer has until it learns its size. Then the same object turns into a Parameter."""

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


class UninitializedBuffer(Tensor):
    def __repr__(self) -> str:
        return "<UninitializedBuffer>"


def is_lazy(param: Any) -> bool:
    return isinstance(param, UninitializedParameter | UninitializedBuffer)
