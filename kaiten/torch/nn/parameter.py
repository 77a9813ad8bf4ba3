"""`Parameter`."""

from __future__ import annotations

from typing import Any

from ... import nn
from ...core.access import as_instance
from .._tensor import Tensor


class Parameter(Tensor):
    """A tensor that a Module registers when it is assigned. It shares the memory of `data`."""

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        if not isinstance(data, Tensor | None):
            raise TypeError(f"Parameter: needs a tensor, got {type(data).__name__}")
        self._x = as_instance((Tensor() if data is None else data)._x.detach(), nn.Parameter)
        self.requires_grad = requires_grad
