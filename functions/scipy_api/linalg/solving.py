"""Linear equations, inverses, determinants and norms. An element that SciPy does not read has a gradient of 0."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from kaiten.core.array import asarray
from kaiten.core.peeking import constant, rarely
from kaiten.guards.arguments import choice, integer
from kaiten.support.types import ArrayLike

from ...numpy_api.linalg.common import adjoint, hermitian, precision
from ...operators.dispatch import fixed, implements
from ..stacks import doubled, floats
from .systems import Banded, Dense, Interchange, Stein, Sylvester, Toeplitz, Triangular, cyclic_product, transposed_band

TRANSPOSES = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def square(op: str, a: Any) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"{op}: needs square matrices, got shape {a.shape}")
    return a


def _on_columns(op: str, solve: Callable[[Any], Any], size: int, b: Any) -> Any:
    """`solve`, which takes matrices of `size` rows, for a vector too."""
    if not b.ndim or b.shape[-min(b.ndim, 2)] != size:
        raise ValueError(f"{op}: the matrix has {size} columns, which does not fit shape {b.shape}")
    return solve(b[:, None])[..., 0] if b.ndim == 1 else solve(b)


def _as_read(a: Any, structure: str | None, lower: bool) -> Any:
    """The matrix that SciPy sees in `a` if it assumes a structure."""
    match structure:
        case None | "gen" | "general" | "banded":
            return a
        case "sym" | "symmetric":
            return np.where(np.tri(a.shape[-1], dtype=bool), *((a, a.mT) if lower else (a.mT, a)))
        case "her" | "hermitian" | "pos" | "positive definite":
            return hermitian("solve", a, lower)
        case "diagonal" | "tridiagonal":
            width = int(structure == "tridiagonal")
            return np.triu(np.tril(a, width), -width)
    raise ValueError(f"solve: assume_a={structure!r} is not a structure that SciPy knows")


@implements(scipy.linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    a, b = floats(a, b, check_finite=check_finite)
    a, b = square("solve", np.atleast_2d(a)), np.atleast_1d(b)
    if assume_a in ("upper triangular", "lower triangular"):
        return solve_triangular(a, b, int(transposed), assume_a == "lower triangular", check_finite=False)
    a = _as_read(a, assume_a, lower)
    return _on_columns("solve", functools.partial(Dense(assume_a), a.mT if transposed else a), a.shape[-1], b)


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, b = floats(a, b, check_finite=check_finite)
    square("solve_triangular", a)
    if (how := TRANSPOSES[choice("solve_triangular", "trans", trans, TRANSPOSES)]) != "N":
        a, lower = a.mT if how == "T" else adjoint(a), not lower
    system = Triangular(bool(lower), bool(unit_diagonal))
    return _on_columns("solve_triangular", functools.partial(system, a), a.shape[-1], b)


@implements(scipy.linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    c, b = floats(c_and_lower[0], b, check_finite=check_finite)
    c = square("cho_solve", c) if np.all(c_and_lower[1]) else adjoint(square("cho_solve", c))
    return _on_columns("cho_solve", lambda b: Triangular(False)(adjoint(c), Triangular(True)(c, b)), c.shape[-1], b)


@implements(scipy.linalg.lu_solve)
def lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    (lu, b), pivots = floats(lu_and_piv[0], b, check_finite=check_finite), asarray(lu_and_piv[1])[..., None]
    square("lu_solve", lu)

    def substitute(b: Any) -> Any:
        if choice("lu_solve", "trans", trans, (0, 1, 2)) == 0:
            return Triangular(False)(lu, Triangular(True, unit=True)(lu, Interchange()(pivots, b)))
        turned = lu.mT if trans == 1 else adjoint(lu)
        return Interchange(undoes=True)(pivots, Triangular(False, unit=True)(turned, Triangular(True)(turned, b)))

    return _on_columns("lu_solve", substitute, lu.shape[-1], b)


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any, ab: Any, b: Any, overwrite_ab: bool = False, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    below, above = (integer("solve_banded", "l_and_u", count, 0) for count in l_and_u)
    ab, b = floats(ab, b, check_finite=check_finite)
    if ab.ndim < 2 or ab.shape[-2] != below + above + 1:
        raise ValueError(f"solve_banded: l_and_u={l_and_u} needs {below + above + 1} rows, got shape {ab.shape}")
    return _on_columns("solve_banded", functools.partial(Banded(below, above), ab), ab.shape[-1], b)


@implements(scipy.linalg.solveh_banded)
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    ab, b = floats(ab, b, check_finite=check_finite)
    if ab.ndim < 2:
        raise ValueError(f"solveh_banded: ab needs a row for each diagonal, got shape {ab.shape}")
    width = ab.shape[-2] - 1
    given, mirrored = list(np.moveaxis(ab, -2, 0)), transposed_band(ab.conj(), 0 if lower else width)
    top, bottom = (mirrored, given) if lower else (given, mirrored)
    whole = np.stack([*top[:-1], top[-1].real, *bottom[1:]], -2)
    return _on_columns("solveh_banded", functools.partial(Banded(width, width, True), whole), ab.shape[-1], b)


def _diagonals(c_or_cr: Any, b: Any, check_finite: bool) -> tuple[Any, int, Any]:
    """A Toeplitz matrix as `Toeplitz` stores it, its width, and `b` in its dtype."""
    c, r = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, asarray(c_or_cr).conj())
    c, r, b = map(doubled, floats(c, r, b, check_finite=check_finite))
    stack = np.broadcast_shapes(c.shape[:-1], r.shape[:-1])
    parts = [np.broadcast_to(x, (*stack, x.shape[-1])) for x in (r[..., :0:-1], c)]
    return np.concatenate(parts, -1)[..., None], r.shape[-1], b


@implements(scipy.linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    diagonals, width, b = _diagonals(c_or_cr, b, check_finite)
    if diagonals.shape[-2] != 2 * width - 1:
        raise ValueError(f"solve_toeplitz: r has {width} elements and c has {diagonals.shape[-2] + 1 - width}")
    return _on_columns("solve_toeplitz", functools.partial(Toeplitz(), diagonals), width, b)


@implements(scipy.linalg.matmul_toeplitz)
def matmul_toeplitz(c_or_cr: Any, x: Any, check_finite: bool = False, workers: int | None = None) -> Any:
    diagonals, width, x = _diagonals(c_or_cr, x, check_finite)
    size = diagonals.shape[-2]
    return _on_columns("matmul_toeplitz", lambda x: cyclic_product(diagonals, x, size)[..., width - 1 :, :], width, x)


@implements(scipy.linalg.solve_circulant)
def solve_circulant(
    c: Any, b: Any, singular: str = "raise", tol: Any = None, caxis: int = -1, baxis: int = 0, outaxis: int = 0
) -> Any:
    c, b = (np.moveaxis(np.atleast_1d(x), axis, -1) for x, axis in zip(floats(c, b), (caxis, baxis)))
    if c.shape[-1] != b.shape[-1]:
        raise ValueError(f"solve_circulant: c has {c.shape[-1]} elements along its axis, and b has {b.shape[-1]}")
    values: Any = np.fft.fft(c)
    sizes = abs(values.detach())
    lost = sizes <= (sizes.max(-1, keepdims=True) * c.shape[-1] * 2.0**-52 if tol is None else fixed("tol", tol))
    if choice("solve_circulant", "singular", singular, ("raise", "lstsq")) == "raise" and rarely(lost):
        raise np.linalg.LinAlgError("solve_circulant: the matrix is singular, or nearly")
    x = np.fft.ifft(np.where(lost, 0, np.fft.fft(b) / np.where(lost, 1, values)))
    return np.moveaxis(x if c.dtype.kind == "c" else x.real, -1, outaxis)


def _sides(op: str, a: Any, b: Any, q: Any) -> list[Any]:
    a, b, q = floats(a, b, q, check_finite=True)
    if q.shape[-2:] != (square(op, a).shape[-1], square(op, b).shape[-1]):
        raise ValueError(f"{op}: q of shape {q.shape} does not fit between shapes {a.shape} and {b.shape}")
    return [a, b, q]


@implements(scipy.linalg.solve_sylvester)
def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Any:
    return Sylvester()(*_sides("solve_sylvester", a, b, q))


@implements(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    a, q = np.atleast_2d(*floats(a, q))
    return Sylvester()(*_sides("solve_continuous_lyapunov", a, adjoint(a), q))


@implements(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Any:
    a, q = np.atleast_2d(*map(doubled, floats(a, q)))
    return Stein(method)(*_sides("solve_discrete_lyapunov", a, adjoint(a), q))


@implements(scipy.linalg.inv)
def inv(
    a: Any, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: str | None = None, lower: bool = False
) -> Any:
    a = square("inv", *floats(a, check_finite=check_finite))
    if assume_a is None:
        return np.linalg.inv(a)
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype), lower, check_finite=False, assume_a=assume_a)


@implements(scipy.linalg.det)
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(doubled(square("det", *floats(a, check_finite=check_finite))))


def _pseudo_inverse(a: Any, atol: Any, rtol: Any, return_rank: bool) -> Any:
    atol, rtol = fixed("atol", atol) or 0, max(a.shape[-2:]) * precision(a) if rtol is None else fixed("rtol", rtol)
    if atol < 0 or rtol < 0:
        raise ValueError(f"pinv: atol and rtol must not be negative, got {atol} and {rtol}")
    values = np.linalg.svdvals(constant(a))
    largest = values.max(-1, initial=0)
    cutoff = rtol + atol / np.where(largest > 0, largest, 1)
    inverse = np.linalg.pinv(a, cutoff)
    return (inverse, (values > (cutoff * largest)[..., None]).sum(-1)) if return_rank else inverse


@implements(scipy.linalg.pinv)
def pinv(a: Any, *, atol: Any = None, rtol: Any = None, return_rank: bool = False, check_finite: bool = True) -> Any:
    return _pseudo_inverse(floats(a, check_finite=check_finite)[0], atol, rtol, return_rank)


@implements(scipy.linalg.pinvh)
def pinvh(
    a: Any, atol: Any = None, rtol: Any = None, lower: bool = True, return_rank: bool = False, check_finite: bool = True
) -> Any:
    return _pseudo_inverse(hermitian("pinvh", floats(a, check_finite=check_finite)[0], lower), atol, rtol, return_rank)


@implements(scipy.linalg.lstsq)
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> Any:
    a, b = floats(a, b, check_finite=check_finite)
    if stack := np.broadcast_shapes(a.shape[:-2], b.shape[:-2]):
        a, b = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
        results = zip(*[lstsq(a[i], b[i], cond, lapack_driver=lapack_driver) for i in np.ndindex(stack)])
        return tuple(ys[0] if ys[0] is None else np.stack(ys).reshape(stack + ys[0].shape) for ys in results)
    x, errors, rank, values = np.linalg.lstsq(a, b, precision(a) if cond is None else fixed("cond", cond))
    if choice("lstsq", "lapack_driver", lapack_driver, (None, "gelsd", "gelss", "gelsy")) == "gelsy":
        return x, errors[:0], rank, None
    return x, errors[0] if errors.size and b.ndim == 1 else errors, rank, values


@implements(scipy.linalg.norm)
def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.norm(floats(a, check_finite=check_finite)[0], ord, axis, keepdims)
