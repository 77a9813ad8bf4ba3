"""What a program's own distributions use."""

from __future__ import annotations

import functools
from typing import Any

from .._dtypes import default_float
from .._paths import missing
from .._tables import FUNCTIONS
from .._tensor import Tensor

lazy_property = functools.cached_property


def as_tensors(*values: Any) -> list[Any]:
    """Numbers take the dtype of the first tensor."""
    dtype = next((x.dtype for x in values if isinstance(x, Tensor) and x.dtype.is_floating_point), default_float())
    return [x if isinstance(x, Tensor) else FUNCTIONS["tensor"](x, dtype=dtype) for x in values]


def broadcast_all(*values: Any) -> Any:
    return FUNCTIONS["broadcast_tensors"](*as_tensors(*values))


def _sum_rightmost(value: Any, dim: int) -> Any:
    return value.sum(tuple(range(-dim, 0))) if dim else value


__all__ = ["broadcast_all", "lazy_property"]
__getattr__ = missing(__name__)
