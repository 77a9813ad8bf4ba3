"""The ways to make a `SparseArray`. With no NdArray in its arguments, each is SciPy's own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from kaiten.core.array import NdArray, asarray
from kaiten.support.trees import leaves

from ...operators.dispatch import fixed
from ..standing import standing_for
from .arrays import SparseArray, assembled, is_sparse, lifted, rearranged
from .products import places


def holds_ndarray(tree: Any) -> bool:
    return any(isinstance(x.data if is_sparse(x) and hasattr(x, "data") else x, NdArray) for x in leaves(tree))


def stand_in(original: Any, rule: Callable[..., Any]) -> Any:
    """`original`, which hands over to `rule` if it meets an NdArray, or a sparse matrix that stores one."""
    return standing_for(original, rule, holds_ndarray)


def _construct(kind: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Any:
    name = kind.__name__
    if not isinstance(arg1, tuple):
        matrix = rearranged(lambda x: kind(x, shape=shape), arg1 if is_sparse(arg1) else asarray(arg1))
    elif name.startswith("dia"):
        matrix = rearranged(lambda x: kind((x, fixed("offsets", arg1[1])), shape=shape), asarray(arg1[0]))
    elif (values := asarray(arg1[0])).ndim != 1:
        raise ValueError(f"{name}: the values must be a vector, got shape {values.shape}")
    elif len(arg1) == 3:
        pattern = kind((np.zeros(len(values)), *fixed("indices", arg1[1:])), shape=shape, copy=True)
        pattern.check_format()  # or SciPy would go on to read out of bounds
        matrix = SparseArray(pattern, values[: pattern.nnz])
    else:
        coo = getattr(scipy.sparse, name.replace(name[:3], "coo"))
        matrix = SparseArray(coo((np.zeros(len(values)), fixed("coords", arg1[1])), shape=shape, copy=True), values)
        matrix = matrix if kind is coo else matrix.asformat(name[:3])
    return matrix.astype(matrix.dtype if dtype is None else dtype, copy)


def _pattern_of(x: Any) -> Any:
    return x.pattern if isinstance(x, SparseArray) else x


def _asking(original: Any) -> Any:
    return stand_in(original, lambda x: original(_pattern_of(x)))


class _Constructor(type):
    """The type of a stand-in for one of SciPy's classes, which in all but a call must act as that class."""

    original: Any

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        if bases:  # a user's subclass
            return type(name, tuple(vars(base).get("original", base) for base in bases), members)
        return super().__new__(cls, name, bases, members)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.original, name)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if holds_ndarray((args, kwargs)):
            return _construct(cls.original, *args, **kwargs)
        return cls.original(*args, **kwargs)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(_pattern_of(x), cls.original)

    def __subclasscheck__(cls, kind: type) -> bool:
        return kind is cls or issubclass(kind, cls.original)


def _arranging(original: Any) -> Any:
    """The rule for a function that only places the values of its first argument."""

    def rule(*args: Any, **kwargs: Any) -> Any:
        (_, values), *others = inspect.signature(original).bind(*args, **kwargs).arguments.items()
        options = {name: fixed(name, value) for name, value in others}
        dtype = options.pop("dtype", None)
        matrix = rearranged(lambda x: original(x, **options), values)
        return matrix if dtype is None else matrix.astype(dtype)

    return stand_in(original, rule)


def kron(A: Any, B: Any, format: str | None = None) -> Any:
    a, b = lifted(A), lifted(B)
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"kron: needs two matrices, got shapes {a.shape} and {b.shape}")
    pairs = zip(places(a.pattern), places(b.pattern), b.shape)
    coords = [(outer.astype(np.intp)[:, None] * length + inner).ravel() for outer, inner, length in pairs]
    is_matrix = all(x.is_matrix for x, given in zip((a, b), (A, B)) if is_sparse(given))
    shape = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
    return assembled((a.data[:, None] * b.data).reshape(-1), coords, shape, is_matrix).asformat(format)


def kronsum(A: Any, B: Any, format: str | None = None) -> Any:
    a, b = (x if is_sparse(x) else asarray(x) for x in (A, B))
    if any(x.ndim != 2 or x.shape[0] != x.shape[1] for x in (a, b)):
        raise ValueError(f"kronsum: needs square matrices, got shapes {a.shape} and {b.shape}")
    is_matrix = all(lifted(x).is_matrix for x in (a, b) if is_sparse(x))
    eye = functools.partial(scipy.sparse.eye if is_matrix else scipy.sparse.eye_array, dtype=np.int8)
    return (kron(eye(b.shape[0]), A) + kron(B, eye(a.shape[0]))).asformat(format)


def _class(name: str) -> Any:
    original = getattr(scipy.sparse, name)
    return _Constructor(name, (), dict(original=original, __doc__=original.__doc__, __module__="kaiten.scipy.sparse"))


_CLASSES = "csr_array csr_matrix csc_array csc_matrix coo_array coo_matrix dia_array dia_matrix"
_ARRANGING = "diags diags_array spdiags block_diag tril triu bmat block_array hstack vstack"
_ASKING = "isspmatrix isspmatrix_csr isspmatrix_csc isspmatrix_coo"

STAND_INS = {
    **{name: _class(name) for name in _CLASSES.split()},
    **{name: _arranging(getattr(scipy.sparse, name)) for name in _ARRANGING.split()},
    **{name: _asking(getattr(scipy.sparse, name)) for name in _ASKING.split()},
    "kron": stand_in(scipy.sparse.kron, kron),
    "kronsum": stand_in(scipy.sparse.kronsum, kronsum),
    "issparse": is_sparse,
}
