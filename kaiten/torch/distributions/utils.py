"""What a program's own distributions use."""

from __future__ import annotations

import functools
from typing import Any

from ...distributions.counts import clamped
from .._dtypes import default_float
from .._paths import missing
from .._tables import FUNCTIONS, mirror
from .._tensor import Tensor

lazy_property = functools.cached_property


def as_tensors(*values: Any) -> list[Any]:
    """Numbers take the dtype of the first tensor."""
    dtype = next((x.dtype for x in values if isinstance(x, Tensor) and x.dtype.is_floating_point), default_float())
    return [x if isinstance(x, Tensor) else FUNCTIONS["tensor"](x, dtype=dtype) for x in values]


def broadcast_all(*values: Any) -> Any:
    return FUNCTIONS["broadcast_tensors"](*as_tensors(*values))


clamp_probs = mirror(clamped, "clamp_probs")


def logits_to_probs(logits: Any, is_binary: bool = False) -> Any:
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Any, is_binary: bool = False) -> Any:
    return clamp_probs(probs).logit() if is_binary else clamp_probs(probs).log()


def _standard_normal(shape: Any, dtype: Any, device: Any) -> Any:
    return FUNCTIONS["randn"](shape, dtype=dtype, device=device)


def _sum_rightmost(value: Any, dim: int) -> Any:
    return value.sum(tuple(range(-dim, 0))) if dim else value


__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]
__getattr__ = missing(__name__)
