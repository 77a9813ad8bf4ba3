"""As much of sparse tensors as graph networks use. Their zeros are stored too, and most results are dense."""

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
from ._tensor import Tensor, _rebuild, box, lacks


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

    def sparse_dim(self) -> int:
        return len(self._named)

    def dense_dim(self) -> int:
        return self.ndim - self.sparse_dim()

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        order = [*range(self.ndim)]
        order[dim0], order[dim1] = order[dim1], order[dim0]
        if max(order[dim0], order[dim1]) >= self.sparse_dim():
            lacks("the transposing of a sparse tensor's dense dimensions")
        return sparse_at(self._x.swapaxes(dim0, dim1), np.unique(self._named[order[: self.sparse_dim()]], axis=1))

    def t(self) -> Tensor:
        return self.transpose(0, -1)

    _indices, _values = indices, values


def sparse_at(x: Any, named: Any) -> Tensor:
    result: Any = _rebuild(SparseTensor, x)
    result._named = named
    return result  # type: ignore[no-any-return]


def _keeping_places(name: str) -> Any:
    """A method whose result is sparse in the same places, unless it has another shape or has filled the others."""

    def method(self: SparseTensor, *args: Any, **kwargs: Any) -> Any:
        result = getattr(Tensor, name)(self, *args, **kwargs)
        if result is self or not isinstance(result, Tensor) or result.shape != self.shape:
            return result
        named = result._x.data[tuple(self._named)]
        return (
            sparse_at(result._x, self._named) if np.count_nonzero(result._x.data) == np.count_nonzero(named) else result
        )

    return method


_KEEPING = "to type float double clone detach mul __mul__ __rmul__ div __truediv__ neg __neg__"
for _name in _KEEPING.split():
    setattr(SparseTensor, _name, _keeping_places(_name))


@mirror
def _summed(indices: Any, values: Any, size: Any) -> Any:
    if indices.ndim != 2 or values.shape[:1] != indices.shape[1:]:
        raise RuntimeError(f"sparse_coo_tensor: indices of shape {indices.shape} do not fit values of {values.shape}")
    refuse(indices < 0, "sparse_coo_tensor: an index must not be negative", indices)
    size = (*indices.data.max(1, initial=-1) + 1, *values.shape[1:]) if size is None else size
    return added(asarray(np.zeros(size, values.dtype)), tuple(indices), values)


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Any = None,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Any:
    """The indices are always checked, and repeats always summed."""
    indices = as_tensor(indices, DTYPES["long"])
    result: Any = sparse_at(
        _summed(indices, as_tensor(values, dtype, device), size)._x, np.unique(indices.numpy(), axis=1)
    )
    return result.requires_grad_() if requires_grad else result


def to_sparse(self: Tensor) -> Tensor:
    return self if self.is_sparse else sparse_at(self._x.copy(), np.argwhere(self._x.data).T)


def mm(mat1: Any, mat2: Any) -> Any:
    return mat1.mm(mat2)


def addmm(mat: Any, mat1: Any, mat2: Any, *, beta: float = 1, alpha: float = 1) -> Any:
    return mat.addmm(mat1, mat2, beta=beta, alpha=alpha)


def _sum(input: Any, dim: Any = None, dtype: Any = None) -> Any:
    summed = np.arange(input.ndim)[... if dim is None else np.ravel(dim)].tolist()
    total, left = input.sum(summed, dtype=dtype), [i for i in range(input.sparse_dim()) if i not in summed]
    return sparse_at(total._x, np.unique(input._named[left], axis=1)) if left else total


enter(sparse_coo_tensor, "sparse_coo_tensor", method=False)
enter(mm, "spmm", method=False)
enter(to_sparse, "to_sparse", "to_sparse_coo", function=False)
enter(lambda self: self, "to_dense", function=False)
alias(
    "sparse",
    mm=mm,
    addmm=addmm,
    sum=_sum,
    FloatTensor=sparse_coo_tensor,
    DoubleTensor=sparse_coo_tensor,
    Tensor=SparseTensor,
)
