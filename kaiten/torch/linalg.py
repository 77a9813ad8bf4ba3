"""`torch.linalg`, and the older spellings that `torch` itself holds. LU and `matrix_exp` need SciPy."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..core.array import asarray
from ..support.types import Value
from . import _products, _reductions, return_types
from ._dtypes import promoted
from ._reductions import inexact
from ._tables import enter, mirror, missing
from ._tensor import lacks

F = TypeVar("F", bound=Callable[..., Any])

__all__ = ["LinAlgError"]
__getattr__: Any = missing(__name__)


class LinAlgError(RuntimeError):
    """A matrix is singular, not positive definite, or of the wrong shape."""


def _give(function: Callable[..., Any], name: str = "", old: str = "") -> None:
    """As `linalg.name`, and as the function and the method `old`."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except np.linalg.LinAlgError as error:
            raise LinAlgError(f"{name or old}: {error}") from None

    if old:
        enter(mirror(guarded, old), old)
    if name:
        globals()[name] = mirror(guarded, name)
        globals()[name].__module__ = __name__
        __all__.append(name)


def _new(old: str = "") -> Callable[[F], F]:
    return lambda function: _give(function, function.__name__[1:], old) or function  # type: ignore[func-returns-value]


def _old(function: F) -> F:
    _give(function, old=function.__name__[1:].removeprefix("old_"))
    return function


def _scipy() -> Any:
    return importlib.import_module("kaiten.scipy.linalg")


def _adjoint(a: Value) -> Any:
    return a.mT.conj() if a.dtype.kind == "c" else a.mT


def _symmetric(name: str, a: Value) -> Any:
    """The numbers of `a`, of which one triangle is read. Its gradient is shared between the two."""
    if inexact(name, a).ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"needs square matrices, got shape {a.shape}")
    mean = np.where(np.isfinite(both := a / 2 + _adjoint(a) / 2), both, 0)
    return a.detach() + (mean - mean.detach())  # type: ignore[attr-defined]


def _of_one_matrix(name: str, old: str = "") -> None:
    _give(lambda A: getattr(np.linalg, name)(inexact(name, A)), name, old)


_of_one_matrix("det", "det")
_of_one_matrix("inv", "inverse")
_give(_products.matmul, "matmul")
_give(_reductions.vector_norm, "vector_norm")
_give(lambda input, other, *, dim=-1: _products.cross(input, other, dim), "cross")
_give(lambda A, *, offset=0, dim1=-2, dim2=-1: np.diagonal(A, offset, dim1, dim2), "diagonal")
_give(lambda tensors: np.linalg.multi_dot(promoted(*tensors)), "multi_dot")
_give(lambda x, y, *, dim=-1: (np.conjugate(x) * y).sum(dim), "vecdot")
_give(lambda A, p=None: np.linalg.cond(inexact("cond", A), p), "cond")
_give(lambda A, ind=2: np.linalg.tensorinv(A, ind), "tensorinv")
_give(lambda A, B, dims=None: np.linalg.tensorsolve(A, B, dims), "tensorsolve")
_give(lambda input, n: np.linalg.matrix_power(input, n).copy(), "matrix_power", "matrix_power")
_give(lambda A: _scipy().expm(inexact("matrix_exp", A)), "matrix_exp", "matrix_exp")
_give(lambda A: return_types.linalg_slogdet(*np.linalg.slogdet(inexact("slogdet", A))), "slogdet", "slogdet")
_give(lambda A, *, driver=None: np.linalg.svdvals(inexact("svdvals", A)), "svdvals")  # the drivers are CUDA's


@_old
def _logdet(input: Value) -> Any:
    sign, size = np.linalg.slogdet(inexact("logdet", input))
    return size + np.log(sign) if input.dtype.kind == "c" else size + np.where(sign < 0, np.nan, 0).astype(size.dtype)


@_new()
def _norm(input: Value, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return np.linalg.norm(inexact("norm", input, dtype), ord, _reductions.axes(input, dim), keepdim)


@_new()
def _matrix_norm(
    input: Value, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if len(dim) != 2:
        raise ValueError(f"matrix_norm: needs two axes, got {dim}")
    return _norm(input, ord, dim, keepdim, dtype=dtype)


@_new("cholesky")
def _cholesky(input: Value, upper: bool = False) -> Any:
    return np.linalg.cholesky(_symmetric("cholesky", input), upper=upper)


@_new()
def _eigh(input: Value, UPLO: Any = "L") -> Any:
    return return_types.linalg_eigh(*np.linalg.eigh(_symmetric("eigh", input), UPLO))


@_new()
def _eigvalsh(input: Value, UPLO: str = "L") -> Any:
    return _eigh(input, UPLO).eigenvalues


@_new()
def _eig(input: Value) -> Any:
    dtype = np.promote_types(inexact("eig", input).dtype, np.complex64)
    return return_types.linalg_eig(*(asarray(y, dtype) for y in np.linalg.eig(input)))


@_new()
def _eigvals(input: Value) -> Any:
    return _eig(input).eigenvalues


@_new()
def _svd(A: Value, full_matrices: bool = True, *, driver: str | None = None) -> Any:
    return return_types.linalg_svd(*np.linalg.svd(inexact("svd", A), full_matrices))


@_old
def _old_svd(input: Value, some: bool = True, compute_uv: bool = True) -> Any:
    u, s, vh = _svd(input, not (some and compute_uv))
    return (
        return_types.svd(u, s, _adjoint(vh)) if compute_uv else return_types.svd(np.zeros_like(u), s, np.zeros_like(vh))
    )


def _svd_lowrank(A: Value, q: int | None = 6, niter: int | None = 2, M: Value = None) -> Any:
    """The exact factors, which are what more iterations would tend to."""
    return tuple(y[..., : 6 if q is None else q].copy() for y in _old_svd(A if M is None else A - M))


def _pca_lowrank(A: Value, q: int | None = None, center: bool = True, niter: int = 2) -> Any:
    return _svd_lowrank(A, q, M=A.mean(-2, keepdims=True) if center else None)


@_new()
def _qr(A: Value, mode: Any = "reduced") -> Any:
    factors = np.linalg.qr(inexact("qr", A), mode)
    return return_types.linalg_qr(*((np.zeros(0, A.dtype), factors) if mode == "r" else factors))


@_old
def _old_qr(input: Value, some: bool = True) -> Any:
    return return_types.qr(*_qr(input, "reduced" if some else "complete"))


def _cutoff(a: Value, atol: Value, rtol: Value) -> Any:
    """The share of the largest singular value up to which the others count as 0."""
    if rtol is None:
        rtol = np.where(
            asarray(0 if atol is None else atol) > 0,
            0,
            np.finfo(a.dtype).eps * max(a.shape[-2:]),
        )
    if atol is None or not a.size:
        return rtol
    return np.fmax(rtol, atol / np.linalg.svdvals(a.detach())[..., 0])


def _as_read(name: str, a: Value, hermitian: bool) -> Any:
    return np.tril(a) + _adjoint(np.tril(a, -1)) if hermitian else inexact(name, a)


@_new()
def _pinv(input: Value, rcond: Value = None, hermitian: bool = False, *, atol: Value = None, rtol: Value = None) -> Any:
    a = _as_read("pinv", input.detach(), True) + (input - input.detach()) if hermitian else inexact("pinv", input)
    return np.linalg.pinv(a, _cutoff(a, atol, rtol if rcond is None else rcond))


_give(lambda input, rcond=1e-15: _pinv(input, rcond), old="pinverse")


@_new()
def _matrix_rank(
    input: Value, tol: Value = None, hermitian: bool = False, *, atol: Value = None, rtol: Value = None
) -> Any:
    a = _as_read("matrix_rank", input.detach(), hermitian)
    values, cutoff = np.linalg.svdvals(a), asarray(_cutoff(a, atol if tol is None else tol, rtol))
    return np.sum(values > cutoff[..., None] * values[..., :1], -1)


def _solving(solve: Callable[[Value, Value], Any], a: Value, b: Value, left: bool = True, vectors: bool = False) -> Any:
    a, b = promoted(inexact("solve", a), b)
    if vectors and left and (b.ndim == 1 or b.shape == a.shape[:-1]):
        return solve(a, b[..., None])[..., 0]
    return solve(a, b) if left else solve(a.mT, b.mT).mT


@_new()
def _solve(A: Value, B: Value, *, left: bool = True) -> Any:
    return _solving(np.linalg.solve, A, B, left, vectors=True)


@_new()
def _solve_triangular(input: Value, B: Value, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Any:
    a = np.triu(input, int(unitriangular)) if upper else np.tril(input, -unitriangular)
    return _solving(np.linalg.solve, a + np.eye(a.shape[-1], dtype=a.dtype) if unitriangular else a, B, left)


@_old
def _triangular_solve(
    input: Value, A: Value, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    x = _solve_triangular(A.mT if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular)
    return return_types.triangular_solve(x, np.broadcast_to(A, x.shape[:-2] + A.shape[-2:]).copy())


@_old
def _cholesky_solve(input: Value, input2: Value, upper: bool = False) -> Any:
    read = np.triu(input2.detach()) if upper else np.tril(input2.detach())
    lower = read + (input2 - input2.detach())  # the triangle that is not read gets a gradient too
    lower = _adjoint(lower) if upper else lower
    return _solving(np.linalg.solve, _adjoint(lower), _solving(np.linalg.solve, lower, input))


@_old
def _cholesky_inverse(input: Value, upper: bool = False) -> Any:
    return _cholesky_solve(asarray(np.eye(input.shape[-1], dtype=input.dtype)), input, upper)


@_new()
def _lstsq(input: Value, b: Value, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """Whatever the driver, the solution is the shortest. The driver says which of the other results are empty."""
    if driver not in (None, "gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f"lstsq: {driver!r} is not one of the drivers gels, gelsy, gelsd and gelss")
    (height, width), nothing = input.shape[-2:], np.zeros(0, np.finfo(inexact("lstsq", input).dtype).dtype)
    x = _solving(lambda a, sides: _pinv(a, rcond) @ sides, input, b, vectors=True)
    rank, residuals = _matrix_rank(input, rtol=rcond), nothing
    if driver not in (None, "gelsy") and height > width and (rank == width).all():
        columns = [y[..., None] if x.ndim < input.ndim else y for y in (x, b)]
        residuals = (abs(input @ columns[0] - columns[1]) ** 2).sum(-2)
    values = np.linalg.svdvals(input.detach()) if driver in ("gelsd", "gelss") else nothing.copy()
    return return_types.linalg_lstsq(x, residuals, np.zeros(0, np.int64) if driver == "gels" else rank, values)


@_new()
def _lu(A: Value, *, pivot: bool = True) -> Any:
    p, lower, upper = _scipy().lu(inexact("lu", A), check_finite=False) if pivot else lacks("LU without pivoting")
    return return_types.linalg_lu(asarray(p, A.dtype), lower, upper)


@_new()
def _lu_factor(A: Value, *, pivot: bool = True) -> Any:
    packed, pivots = _scipy().lu_factor(inexact("lu", A), check_finite=False) if pivot else lacks("LU without pivoting")
    return return_types.linalg_lu_factor(packed, asarray(pivots + 1, np.int32))


@_new()
def _lu_solve(LU: Value, pivots: Value, B: Value, *, left: bool = True, adjoint: bool = False) -> Any:
    solve = functools.partial(_scipy().lu_solve, (LU, pivots - 1), trans=2 * (adjoint == left), check_finite=False)
    return solve(B) if left else _adjoint(solve(_adjoint(B)))


_give(lambda input, LU_data, LU_pivots: _lu_solve(LU_data, LU_pivots, input), old="lu_solve")


def _old_lu(A: Value, pivot: bool = True, get_infos: bool = False) -> Any:
    packed, pivots = _lu_factor(A, pivot=pivot)
    is_zero = np.diagonal(packed.data, 0, -2, -1) == 0
    infos = np.where(is_zero.any(-1), is_zero.argmax(-1) + 1, 0).astype(np.int32)
    return return_types._lu_with_info(packed, pivots, infos) if get_infos else (packed, pivots)


def _lu_unpack(LU_data: Value, LU_pivots: Value, unpack_data: bool = True, unpack_pivots: bool = True) -> Any:
    *batch, height, width = LU_data.shape
    rank, dtype, order = min(height, width), LU_data.dtype, np.tile(np.arange(height), (*batch, 1))
    for place in np.ndindex(*batch):
        for i, j in enumerate(np.asarray(LU_pivots)[place] - 1):  # LAPACK's record of which rows it swapped
            order[place][[i, j]] = order[place][[j, i]]
    lower, upper = np.tril(LU_data[..., :rank], -1) + np.eye(height, rank, dtype=dtype), np.triu(LU_data[..., :rank, :])
    parts = zip((np.eye(height, dtype=dtype)[order].mT, lower, upper), (unpack_pivots, unpack_data, unpack_data))
    return return_types.linalg_lu(*[x if is_wanted else np.zeros(0, dtype) for x, is_wanted in parts])


_give(_old_lu, old="lu")
enter(mirror(_lu_unpack), "lu_unpack", method=False)


@_new()
def _vander(x: Value, N: int | None = None) -> Any:
    x = np.atleast_1d(x if x.dtype.kind in "fc" else x.astype(np.int64))
    return x[..., None] ** np.arange(x.shape[-1] if N is None else N, dtype=x.real.dtype)


def _old_vander(x: Value, N: int | None = None, increasing: bool = False) -> Any:
    return _vander(x, N) if increasing else np.flip(_vander(x, N), -1).copy()


for _name, _function in dict(vander=_old_vander, svd_lowrank=_svd_lowrank, pca_lowrank=_pca_lowrank).items():
    enter(mirror(_function, _name), _name, method=False)  # type: ignore[arg-type]
