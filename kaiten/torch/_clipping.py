"""The gradient clipping of `nn.utils`."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .. import optimizers
from ..core.access import unwrap
from ..core.array import NdArray, asarray
from ._dtypes import default_float
from ._tensor import Tensor, box


def _arrays(parameters: Tensor | Iterable[Tensor]) -> list[NdArray]:
    return [parameters._x] if isinstance(parameters, Tensor) else [p._x for p in parameters]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    arrays = _arrays(parameters)
    try:
        norm = optimizers.clip_grad_norm(arrays, float(max_norm), float(norm_type), error_if_nonfinite)
    except FloatingPointError as error:
        raise RuntimeError(*error.args) from None
    dtypes = {unwrap(x).real.dtype for x in arrays if x.requires_grad} or {default_float()}
    with np.errstate(over="ignore"):
        return box(asarray(norm, np.result_type(*dtypes)))  # type: ignore[no-any-return]


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    optimizers.clip_grad_value(_arrays(parameters), float(clip_value))


clip_grad_norm = clip_grad_norm_
