"""Factorisations. Those that NumPy has too share its derivatives, and so its care at repeated values."""

from typing import Any

import numpy as np
import scipy.linalg

from kaiten.core.tape import Call
from kaiten.guards.arguments import choice, integer
from kaiten.support.types import Plain, Value

from ...numpy_api.linalg import eigen
from ...numpy_api.linalg.common import Matrices, adjoint, hermitian
from ...operators.dispatch import NoRuleError, fixed, implements
from ..stacks import floats, over_stack, padded
from .solving import square
from .systems import Dense, Interchange, Sylvester, Triangular


def _matrices(op: str, a: Any, check_finite: bool = True) -> Any:
    (a,) = floats(a, check_finite=check_finite)
    if a.ndim < 2:
        raise ValueError(f"{op}: needs matrices, got shape {a.shape}")
    return a


@implements(scipy.linalg.cholesky)
def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.cholesky(np.atleast_2d(*floats(a, check_finite=check_finite)), upper=not lower)


@implements(scipy.linalg.cho_factor)
def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    factor = cholesky(a, lower, check_finite=check_finite)
    triangle = np.tri(factor.shape[-1], dtype=bool)
    return np.where(triangle if lower else triangle.T, factor, a), lower  # SciPy leaves the other half as it was


def _unpacked(lu: Value) -> tuple[Value, Value]:
    rank = min(lu.shape[-2:])
    return np.tril(lu[..., :rank], -1) + np.eye(lu.shape[-2], rank, dtype=lu.dtype), np.triu(lu[..., :rank, :])


class Lu(Matrices):
    """Both factors in one matrix, and the pivots."""

    keeps_output = True

    def forward(self, call: Call, a: Plain) -> Any:
        getrf = scipy.linalg.get_lapack_funcs("getrf", dtype=a.dtype)
        lu, pivots = over_stack(lambda a: getrf(a)[:2], [a], a.shape[-2:], (min(a.shape[-2:]),))
        return lu, pivots.real.astype(np.int32)

    def backward(self, call: Call, grad: Value) -> Value:
        (lu, pivots), g, rank = call.output, grad[0], min(grad[0].shape[-2:])
        head, (lower, upper) = lu[..., :rank, :rank], _unpacked(lu)
        lower, upper, lower_grad, upper_grad = (x[..., :rank, :rank] for x in (lower, upper, g, g))

        def under_lower(x: Value) -> Value:
            return Triangular(False, unit=True)(head.mT, x)

        def over_upper(x: Value) -> Value:
            return Triangular(False)(head, x.mT).mT

        # Beyond the square head, a wide matrix's columns are L times the rest of U, and a tall one's rows likewise.
        right, below = under_lower(g[..., :rank, rank:]), over_upper(g[..., rank:, :rank])
        lower_grad = lower_grad - right @ lu[..., :rank, rank:].mT
        upper_grad = upper_grad - lu[..., rank:, :rank].mT @ below
        middle = over_upper(under_lower(np.tril(lower.mT @ lower_grad, -1) + np.triu(upper_grad @ upper.mT)))
        whole = np.concatenate([middle, right], -1) if right.size else np.concatenate([middle, below], -2)
        return Interchange(undoes=True)(pivots[..., None], whole) if rank else np.zeros(g.shape)


@implements(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return Lu()(_matrices("lu_factor", a, check_finite))


@implements(scipy.linalg.lu)
def lu(
    a: Any, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True, p_indices: bool = False
) -> Any:
    packed, pivots = lu_factor(a, check_finite=check_finite)
    (lower, upper), undo, height = _unpacked(packed), Interchange(undoes=True), packed.shape[-2]
    if permute_l:
        return undo(pivots[..., None], lower), upper
    if p_indices:
        return undo(pivots[..., None], np.arange(height, dtype=np.int32)[:, None])[..., 0], lower, upper
    return undo(pivots[..., None], np.eye(height, dtype=np.finfo(lower.dtype).dtype)), lower, upper


class Eigh(eigen.Eigh):
    """The sign of a vector depends on the driver, and on whether that is asked only for those in `subset`."""

    def __init__(self, lower: bool, driver: str | None, subset: dict[str, Any]) -> None:
        super().__init__("L" if lower else "U")
        self.options, self.subset = dict(lower=lower, driver=driver, check_finite=False), subset

    def decompose(self, a: Plain) -> Any:
        w, v = scipy.linalg.eigh(a, **self.options)
        if self.subset:
            some = scipy.linalg.eigh(a, **self.options, **self.subset)[1]
            start = self.subset.get("subset_by_index", [None])[0]
            start = np.searchsorted(w, self.subset["subset_by_value"][0], "right") if start is None else start
            chosen = v[:, start : start + some.shape[1]]
            chosen *= np.where((chosen.conj() * some[:, : chosen.shape[1]]).sum(0).real < 0, -1, 1)
        return w, v

    def forward(self, call: Call, a: Plain) -> Any:
        w, v = over_stack(self.decompose, [a], a.shape[-1:], a.shape[-2:])
        return w.real, v


@implements(scipy.linalg.eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    a, *weights = floats(a, *[b] * (b is not None), check_finite=check_finite)
    a, size = hermitian("eigh", a, lower), a.shape[-1]
    subset: dict[str, Any] = {}
    if subset_by_index is not None:
        first, last = subset["subset_by_index"] = [integer("eigh", "subset_by_index", i, 0) for i in subset_by_index]
        if not first <= last < size or subset_by_value is not None:
            raise ValueError(f"eigh: subset_by_index={subset_by_index} must be the only subset, and in [0, {size})")
    if subset_by_value is not None:
        low, high = subset["subset_by_value"] = [float(x) for x in fixed("subset_by_value", subset_by_value)]
        if not low < high or a.ndim > 2:
            raise ValueError(f"eigh: subset_by_value={subset_by_value} must rise, and needs a single matrix")
    if weights:  # with b = L L^H, the problem becomes an ordinary one
        if square("eigh", weights[0]).shape[-1] != size:
            raise ValueError(f"eigh: a has shape {a.shape}, and b has shape {weights[0].shape}")
        drivers = {None: "evx" if subset else "evd", "gv": "ev", "gvd": "evd", "gvx": "evx"}
        driver = drivers[choice("eigh", "with b, driver", driver, drivers)]
        root = np.linalg.cholesky(hermitian("eigh", weights[0], lower))
        if choice("eigh", "type", type, (1, 2, 3)) == 1:
            a = Triangular(True)(root, adjoint(Triangular(True)(root, a)))
        else:
            a = adjoint(root) @ a @ root
        a = hermitian("eigh", a, lower)
    factors: Any = Eigh(bool(lower), driver, {} if eigvals_only else subset)(a)
    w, v = factors
    if subset:
        chosen = slice(first, last + 1) if subset_by_value is None else (low < w) & (w <= high)
        w, v = w[..., chosen], v[..., chosen]
    if weights and not eigvals_only:
        v = root @ v if type == 3 else Triangular(False)(adjoint(root), v)
    return w if eigvals_only else (w, v)


@implements(scipy.linalg.eigvalsh)
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return eigh(a, b, eigvals_only=True, **options)


class Eig(eigen.Eig):
    """The values are complex. So are the vectors, unless they are `wanted` and can be real."""

    def __init__(self, wanted: bool) -> None:
        self.wanted = wanted

    def forward(self, call: Call, a: Plain) -> Any:
        w, v = over_stack(scipy.linalg.eig, [a], a.shape[-1:], a.shape[-2:])
        return (w := w.astype(np.promote_types(a.dtype, np.complex64))), v if self.wanted else v.astype(w.dtype)


@implements(scipy.linalg.eig)
def eig(
    a: Any,
    b: Any = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    if b is not None:
        raise NoRuleError("kaiten has no derivative with `b`; use eigh, or the eigenvalues of solve(b, a)")
    if left or homogeneous_eigvals:
        raise NoRuleError(f"kaiten has no derivative with `{'left' if left else 'homogeneous_eigvals'}`")
    factors = Eig(right)(square("eig", _matrices("eig", a, check_finite)))
    return factors if right else factors[0]


@implements(scipy.linalg.eigvals)
def eigvals(
    a: Any, b: Any = None, overwrite_a: bool = False, check_finite: bool = True, homogeneous_eigvals: bool = False
) -> Any:
    return eig(a, b, right=False, check_finite=check_finite, homogeneous_eigvals=homogeneous_eigvals)


class Svd(eigen.Svd):
    def __init__(self, full_matrices: bool, driver: str) -> None:
        super().__init__(full_matrices)
        self.driver = driver

    def decompose(self, a: Plain) -> Any:
        return scipy.linalg.svd(a, self.full_matrices, check_finite=False, lapack_driver=self.driver)

    def forward(self, call: Call, a: Plain) -> Any:
        if not a.size:
            return super().forward(call, a)
        (m, n), rank = a.shape[-2:], min(a.shape[-2:])
        left, right = (m, n) if self.full_matrices else (rank, rank)
        return over_stack(self.decompose, [a], (m, left), (rank,), (right, n))


@implements(scipy.linalg.svd)
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    factors = Svd(bool(full_matrices and compute_uv), lapack_driver)(_matrices("svd", a, check_finite))
    return factors if compute_uv else factors[1]


@implements(scipy.linalg.svdvals)
def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return svd(a, compute_uv=False, check_finite=check_finite)


class ColumnPivots(Matrices):
    """The order in which a pivoting QR takes the columns. It has no gradient, so it is given a detached matrix."""

    def forward(self, call: Call, a: Plain) -> Any:
        order = over_stack(lambda a: scipy.linalg.qr(a, mode="r", pivoting=True)[1], [a], a.shape[-1:])
        return order.real.astype(np.int32)


@implements(scipy.linalg.qr)
def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> Any:
    if choice("qr", "mode", mode, ("full", "qr", "r", "economic", "raw")) == "raw":
        raise NoRuleError("kaiten has no derivative for mode 'raw'")
    a = _matrices("qr", a, check_finite)
    order: list[Any] = [ColumnPivots()(a.detach())] if pivoting else []
    a = np.take_along_axis(a, order[0][..., None, :], -1) if pivoting else a
    if mode == "r":
        return padded(np.linalg.qr(a, "r"), 0, max(a.shape[-2] - a.shape[-1], 0), -2), *order
    return *np.linalg.qr(a, "reduced" if mode == "economic" else "complete"), *order


@implements(scipy.linalg.rq)
def rq(a: Any, overwrite_a: bool = False, lwork: Any = None, mode: str = "full", check_finite: bool = True) -> Any:
    choice("rq", "mode", mode, ("full", "r", "economic"))
    factors = qr(adjoint(_matrices("rq", a, check_finite))[..., ::-1, ::-1], mode=mode, check_finite=False)
    r, *q = (adjoint(x)[..., ::-1, ::-1] for x in reversed(factors))
    return (r, *q) if q else r


class Polar(Matrices):
    """The nearest matrix with orthonormal columns. Unlike the SVD behind it, it is smooth at repeated values."""

    keeps_inputs = keeps_output = True

    def forward(self, call: Call, a: Plain) -> Any:
        return over_stack(lambda a: scipy.linalg.polar(a)[0], [a], a.shape[-2:])

    def backward(self, call: Call, grad: Value) -> Value:
        u, g = call.output, grad.conj()
        stretch, inside = adjoint(u) @ call.inputs[0], adjoint(u) @ g
        result = u @ Sylvester("polar")(stretch, stretch, inside - adjoint(inside))
        if u.shape[-2] > u.shape[-1]:
            result = result + Dense(None)(stretch.mT, (g - u @ inside).mT).mT
        return result.conj()


@implements(scipy.linalg.polar)
def polar(a: Any, side: str = "right") -> Any:
    a = _matrices("polar", a)
    u = Polar()(a) if a.shape[-2] >= a.shape[-1] else Polar()(a.mT).mT
    return u, adjoint(u) @ a if choice("polar", "side", side, ("right", "left")) == "right" else a @ adjoint(u)


@implements(scipy.linalg.orthogonal_procrustes)
def orthogonal_procrustes(A: Any, B: Any, check_finite: bool = True) -> Any:
    a, b = (_matrices("orthogonal_procrustes", x, check_finite) for x in (A, B))
    if a.shape[-2:] != b.shape[-2:]:
        raise ValueError(f"orthogonal_procrustes: A has shape {a.shape}, and B has shape {b.shape}")
    rotation, stretch = polar(adjoint(a) @ b)
    return rotation, np.linalg.trace(stretch).real
