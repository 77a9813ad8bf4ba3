"""`SparseArray`, and the arithmetic of assembly. Indices are worked out on plain arrays; only values meet the tape."""

from __future__ import annotations

import copy
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from kaiten.core.array import NdArray, asarray
from kaiten.guards import foreign
from kaiten.guards.arguments import axes_of, integer, unsupported
from kaiten.guards.conversion import no_rule
from kaiten.support import trees
from kaiten.support.types import Plain

from ...operators.gathering import Put
from ..stacks import picked
from .products import SparseProduct, filled, meetings, places

FORMATS = "csr", "csc", "coo"


def is_sparse(x: Any) -> bool:
    return isinstance(x, SparseArray) or scipy.sparse.issparse(x)


def lifted(x: Any) -> SparseArray:
    """Any sparse matrix, or a dense one, as a SparseArray."""
    if isinstance(x, SparseArray):
        return x
    if not scipy.sparse.issparse(x):
        return rearranged(scipy.sparse.coo_array, asarray(x) if isinstance(x, list | tuple) else x)  # type: ignore[no-any-return]
    if isinstance(getattr(x, "data", None), NdArray):  # after `matrix.data = tracked`
        pattern = copy.copy(x)
        pattern.data = np.zeros(x.data.shape)
        return SparseArray(pattern.copy(), x.data)
    own = x.copy() if x.format in FORMATS else x.tocsr()
    return SparseArray(own, asarray(own.data))


def _totals(values: Any, shape: Sequence[int], *index: Plain) -> Any:
    return Put(adds=True)(np.zeros(shape, values.dtype), values, *index)


def assembled(values: Any, coords: Sequence[Plain], shape: Sequence[int], is_matrix: bool) -> SparseArray:
    """A COO array in the order of its rows, in which the values that share a place are added up."""
    keys, slots = np.unique(np.ravel_multi_index(tuple(coords), tuple(shape)), return_inverse=True)
    kind = scipy.sparse.coo_matrix if is_matrix else scipy.sparse.coo_array
    pattern = kind((np.zeros(len(keys)), np.unravel_index(keys, shape)), shape=shape)
    pattern.has_canonical_format = True
    return SparseArray(pattern, _totals(values, keys.shape, slots))


def rearranged(function: Callable[..., Any], *operands: Any) -> Any:
    """What one of SciPy's functions, which only moves values about, makes of sparse or dense `operands`."""
    parts: list[Any] = []
    count = 0

    def numbered(x: Any) -> Any:
        nonlocal count
        matrix = lifted(x).merged() if is_sparse(x) else None
        parts.append(values := asarray(x) if matrix is None else matrix.data)
        tickets = np.arange(count + 1.0, (count := count + values.size) + 1).reshape(values.shape)
        if matrix is not None:
            return filled(matrix.pattern, tickets).copy()
        # A zero that is tracked has a gradient, and so is stored.
        return (tickets if isinstance(x, NdArray) else np.where(x, tickets, 0))[()]

    result = function(*trees.map_leaves(numbered, operands))
    values = np.concatenate([part.reshape(-1) for part in parts])
    if not scipy.sparse.issparse(result):
        return picked(values, np.asarray(result))
    pattern = result if result.format in FORMATS else result.tocsr()
    return SparseArray(pattern, picked(values, pattern.data))


def operate(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    """An operator between an NdArray and a SciPy matrix."""
    names = dict(matmul="matmul", multiply="mul", add="add", subtract="sub", divide="truediv")
    if ufunc.__name__ not in names:
        raise TypeError(f"{ufunc.__name__} does not take a sparse matrix; use its .toarray()")
    return getattr(operator, names[ufunc.__name__])(*[lifted(x) if is_sparse(x) else x for x in inputs])


def _of_pattern(name: str) -> Any:
    """An attribute of the pattern. Indices are handed out as copies."""
    return property(lambda self: trees.map_leaves(_copied, getattr(self.pattern, name)))


def _copied(x: Any) -> Any:
    return x.copy() if isinstance(x, np.ndarray) else x


def _moving(name: str) -> Any:
    """A method of SciPy's that only moves values about."""
    return lambda self, *args, **kwargs: rearranged(operator.methodcaller(name, *args, **kwargs), self)


class SparseArray:
    """A sparse matrix whose stored values, `data`, are an NdArray. It acts as the SciPy class that it was made as.

    Its format is CSR, CSC or COO; any other becomes CSR. Unlike SciPy's, it goes on storing a value that turns out to
    be zero, since that has a gradient too.
    """

    __array_ufunc__ = None  # so that a dense array leaves its operators to this one

    def __init__(self, pattern: Any, data: Any) -> None:
        self.pattern, self.data = pattern, data

    shape, ndim, nnz, size, format = map(_of_pattern, ["shape", "ndim", "nnz", "size", "format"])
    indices, indptr, row, col, coords = map(_of_pattern, ["indices", "indptr", "row", "col", "coords"])
    tocsr, tocsc, tolil, todia, asformat = map(_moving, ["tocsr", "tocsc", "tolil", "todia", "asformat"])
    diagonal, reshape, __getitem__ = map(_moving, ["diagonal", "reshape", "__getitem__"])
    dtype = property(lambda self: self.data.dtype)
    T = property(lambda self: self.transpose())
    real = property(lambda self: self.holding(self.data.real))
    imag = property(lambda self: self.holding(self.data.imag))

    @property
    def is_matrix(self) -> bool:
        """Whether it follows `scipy.sparse.spmatrix`, for which `*` is the matrix product."""
        return isinstance(self.pattern, scipy.sparse.spmatrix)

    def holding(self, data: Any) -> SparseArray:
        return SparseArray(self.pattern, data)

    def merged(self) -> SparseArray:
        """The same matrix in the same format, with its values in order and one at each place."""
        if self.pattern.has_canonical_format:
            return self
        return assembled(self.data, places(self.pattern), self.shape, self.is_matrix).asformat(self.format)  # type: ignore[no-any-return]

    def to_scipy(self) -> Any:
        """A copy as one of SciPy's matrices. It leaves the tape, as `.data` does for an NdArray."""
        return filled(self.pattern, asarray(self.data).data).copy()

    def tocoo(self, copy: bool = False) -> SparseArray:
        return SparseArray(self.pattern.tocoo(), self.data.copy() if copy else self.data)

    def toarray(self) -> Any:
        return _totals(self.data, self.shape, *places(self.pattern))

    todense = toarray

    def transpose(self, axes: Any = None, copy: bool = False) -> SparseArray:
        return SparseArray(self.pattern.transpose(axes), self.data.copy() if copy else self.data)

    def copy(self) -> SparseArray:
        return self.holding(self.data.copy())

    def astype(self, dtype: Any, copy: bool = True) -> SparseArray:
        return self.holding(self.data.astype(dtype, copy=copy))

    def conj(self) -> SparseArray:
        return self.holding(self.data.conj())

    conjugate = conj

    def power(self, n: Any) -> SparseArray:
        if np.ndim(n) or not n > 0:
            raise ValueError(f"power: a sparse matrix needs one positive exponent, got {n}")
        return (matrix := self.merged()).holding(matrix.data**n)

    def __pow__(self, n: Any) -> SparseArray:
        if not self.is_matrix:
            return self.power(n)
        return functools.reduce(operator.matmul, [self] * integer("matrix power", "the exponent", n, 1)).copy()

    def sum(self, axis: Any = None, out: None = None) -> Any:
        unsupported("sum", out=out)
        if len(axes := axes_of("sum", axis, self.shape)) == self.ndim:
            return self.data.sum()
        kept = [k for k in range(self.ndim) if k not in axes]
        total = _totals(self.data, [self.shape[k] for k in kept], *[places(self.pattern)[k] for k in kept])
        return np.expand_dims(total, axes) if self.is_matrix else total

    def mean(self, axis: Any = None) -> Any:
        return self.sum(axis) / int(np.prod([self.shape[k] for k in axes_of("mean", axis, self.shape)]))

    def trace(self, offset: int = 0) -> Any:
        return self.diagonal(offset).sum()

    def _change(self, method: Callable[..., Any], value: Any) -> None:
        def changed(matrix: Any, value: Any) -> Any:
            method(rows := matrix.tolil(), value)
            return rows.asformat(matrix.format)

        vars(self).update(vars(rearranged(changed, self, value)))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._change(lambda matrix, value: matrix.__setitem__(key, value), value)

    def setdiag(self, values: Any, k: int = 0) -> None:
        self._change(lambda matrix, values: matrix.setdiag(values, k), values)

    def sum_duplicates(self) -> None:
        vars(self).update(vars(self.merged()))

    def eliminate_zeros(self) -> None:
        """Nothing: a value that is zero has a gradient too."""

    def _compressed(self, values: Any, coords: Sequence[Plain], shape: Sequence[int]) -> Any:
        return assembled(values, coords, shape, self.is_matrix).asformat("csc" if self.format == "csc" else "csr")

    def multiply(self, other: Any) -> SparseArray:
        """The elementwise product. A dense operand may broadcast to this shape."""
        if is_sparse(other):
            a, b = self.merged(), self._alike("multiply", other).merged()
            mine, theirs = [np.ravel_multi_index(places(x.pattern), x.shape) for x in (a, b)]
            both, left, right = np.intersect1d(mine, theirs, assume_unique=True, return_indices=True)
            return self._compressed(a.data[left] * b.data[right], np.unravel_index(both, a.shape), a.shape)  # type: ignore[no-any-return]
        return self.holding(self.data * self._at_places("multiply", other))

    def _alike(self, op: str, other: Any) -> SparseArray:
        if other.shape != self.shape:
            raise ValueError(f"{op}: the sparse matrices have shapes {self.shape} and {other.shape}")
        return lifted(other)

    def _at_places(self, op: str, dense: Any) -> Any:
        if np.isscalar(dense) or not (dense := asarray(dense)).ndim:
            return dense
        if np.broadcast_shapes(dense.shape, self.shape) != self.shape:
            raise ValueError(f"{op}: shape {dense.shape} does not broadcast to the sparse matrix's {self.shape}")
        return dense[tuple(index * (n > 1) for index, n in zip(places(self.pattern)[-dense.ndim :], dense.shape))]

    def __matmul__(self, other: Any) -> Any:
        other = lifted(other) if is_sparse(other) else asarray(other)
        if self.ndim > 2 or other.ndim not in (1, 2) or self.shape[-1] != other.shape[0]:
            raise ValueError(f"matmul: shapes {self.shape} and {other.shape} do not fit a sparse product")
        if self.ndim == 1 or other.ndim == 1:
            rows = self if self.ndim == 2 else self.reshape(1, -1)
            y = rows @ (other if other.ndim == 2 else other.reshape(-1, 1))
            shape = self.shape[:-1] + other.shape[1:]
            return y.reshape(shape) if shape else y.sum()
        if isinstance(other, SparseArray):
            left, right, coords = meetings(self.pattern, (other := other.tocsr()).pattern)
            return self._compressed(self.data[left] * other.data[right], coords, (self.shape[0], other.shape[1]))
        return SparseProduct(self.pattern)(self.data, other)

    dot = matvec = __matmul__  # with the last, SciPy takes this for an operator, and gets as far as the tracked result

    def rmatvec(self, x: Any) -> Any:
        return self.conj().T @ x

    def __rmatmul__(self, other: Any) -> Any:
        if is_sparse(other):
            return lifted(other) @ self
        if (x := asarray(other)).ndim < 3:
            return (self.T @ x.T).T
        return (x.reshape(-1, x.shape[-1]) @ self).reshape(*x.shape[:-1], *self.shape[1:])

    def _is_product(self, other: Any) -> bool:
        return self.is_matrix and (is_sparse(other) or np.ndim(other) > 0)

    def __mul__(self, other: Any) -> Any:
        return self @ other if self._is_product(other) else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        if is_sparse(other):
            return lifted(other) * self
        return self.__rmatmul__(other) if self._is_product(other) else self.multiply(other)

    def __truediv__(self, other: Any) -> SparseArray:
        return self.holding(self.data / self._at_places("divide", other))

    def __imul__(self, other: Any) -> Any:
        if is_sparse(other) or np.ndim(other):
            return NotImplemented
        self.data = self.data * other
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1 / other)

    def __add__(self, other: Any) -> Any:
        if is_sparse(other):
            other = self._alike("add", other)
            coords = [np.concatenate(pair) for pair in zip(places(self.pattern), places(other.pattern))]
            return self._compressed(np.concatenate([self.data, other.data]), coords, self.shape)
        if np.ndim(other):
            return self.toarray() + other
        if isinstance(other, NdArray) or other != 0:
            raise TypeError("add: a number would fill a sparse matrix; use its .toarray(), or add to its .data")
        return self.copy()

    def __radd__(self, other: Any) -> Any:
        return lifted(other) + self if is_sparse(other) else self + other

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return (-self).__radd__(other)

    def __neg__(self) -> SparseArray:
        return self.holding(-self.data)

    def __abs__(self) -> SparseArray:
        return (matrix := self.merged()).holding(abs(matrix.data))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Plain:
        if foreign.is_sparse_operator(sys._getframe(1), self):
            return np.array(None)
        raise TypeError(
            no_rule(sys._getframe(1), "a sparse matrix's values", ".to_scipy()")
            or "this function has no derivative for a sparse matrix with tracked values. Use one of "
            "kaiten.scipy.sparse's that has, or .toarray(); for the numbers alone, use .to_scipy()"
        )

    def __repr__(self) -> str:
        return f"<{type(self.pattern).__name__} of shape {self.shape}, with {self.nnz} values in an NdArray>"
