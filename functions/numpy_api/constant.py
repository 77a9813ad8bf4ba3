"""Functions whose results have no gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, wrap
from kaiten.support.types import ArrayLike

from ..operators.dispatch import CONSTANT, implements

_NAMES = """
    all allclose any argmax argmin argpartition argsort argwhere array2string array_equal array_equiv array_repr
    array_str can_cast common_type count_nonzero diag_indices_from digitize equal flatnonzero greater greater_equal
    isclose iscomplex iscomplexobj isfinite isin isinf isnan isneginf isposinf isreal isrealobj less less_equal lexsort
    logical_and logical_not logical_or logical_xor may_share_memory min_scalar_type nanargmax nanargmin ndim nonzero
    not_equal result_type savetxt searchsorted shape shares_memory signbit size tril_indices_from triu_indices_from
    save savez savez_compressed einsum_path spacing
"""
CONSTANT.update(getattr(np, name) for name in _NAMES.split())
CONSTANT.add(np.linalg.matrix_rank)


def _blank(function: Callable[..., Any]) -> Callable[..., NdArray]:
    return lambda a, *args, **kwargs: wrap(function(a.data, *args, **kwargs))


# These give NdArrays, so that assigning a tracked value into one is recorded.
for _function in (np.zeros_like, np.ones_like, np.empty_like):
    implements(_function)(_blank(_function))


@implements(np.full_like)
def full_like(a: NdArray, fill_value: ArrayLike, *args: Any, **kwargs: Any) -> NdArray:
    result = asarray(np.empty_like(a, *args, **kwargs))
    result[...] = fill_value
    return result
