"""As much of sparse tensors as graph networks use. Their zeros are stored too, and operations give dense results."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.array import asarray
from ..functions._ops import added
from ..functions.densities import refuse
from ._creation import as_tensor
from ._devices import LAYOUTS
from ._dtypes import DTYPES
from ._paths import alias
from ._tables import enter, mirror
from ._tensor import Tensor, _rebuild, box


class SparseTensor(Tensor):
    """A tensor that remembers which of its elements were named. The others are 0."""

    is_sparse = True
    layout = LAYOUTS["sparse_coo"]

    _named: Any  # a row of indices for each sparse dimension, in order and without repeats

    def coalesce(self) -> SparseTensor:
        return self

    def is_coalesced(self) -> bool:
        return True

    def indices(self) -> Any:
        return box(self._named.copy())

    def values(self) -> Any:
        return box(self._x[tuple(self._named)])

    def _nnz(self) -> int:
        return len(self._named.T)

    def to_dense(self) -> Any:
        return box(self._x.copy())

    _indices, _values = indices, values


def _sparse(x: Any, named: Any) -> Tensor:
    result: Any = _rebuild(SparseTensor, x)
    result._named = named
    return result  # type: ignore[no-any-return]


@mirror
def _summed(indices: Any, values: Any, size: Any) -> Any:
    if indices.ndim != 2 or values.shape[:1] != indices.shape[1:]:
        raise RuntimeError(f"sparse_coo_tensor: indices of shape {indices.shape} do not fit values of {values.shape}")
    refuse(indices < 0, "sparse_coo_tensor: an index must not be negative", indices)
    size = (*indices.data.max(1, initial=-1) + 1, *values.shape[1:]) if size is None else size
    return added(asarray(np.zeros(size, values.dtype)), tuple(indices), values)


def sparse_coo_tensor(
    indices: Any, values: Any, size: Any = None, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Any:
    indices = as_tensor(indices, DTYPES["long"])
    result: Any = _sparse(
        _summed(indices, as_tensor(values, dtype, device), size)._x, np.unique(indices.numpy(), axis=1)
    )
    return result.requires_grad_() if requires_grad else result


def to_sparse(self: Tensor) -> Tensor:
    return self if self.is_sparse else _sparse(self._x.copy(), np.argwhere(self._x.data).T)


def mm(mat1: Any, mat2: Any) -> Any:
    return mat1.mm(mat2)


enter(sparse_coo_tensor, "sparse_coo_tensor", method=False)
enter(mm, "spmm", method=False)
enter(to_sparse, "to_sparse", function=False)
enter(lambda self: self, "to_dense", function=False)
alias("sparse", mm=mm, FloatTensor=sparse_coo_tensor, DoubleTensor=sparse_coo_tensor, Tensor=SparseTensor)
