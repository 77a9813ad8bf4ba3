"""Sparse solvers, differentiated by the equations that they solve and not through their steps.

A gradient costs one solve with the transposed matrix, for which a direct solver uses the factors that it already has.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from kaiten.core.access import unwrap
from kaiten.core.array import asarray
from kaiten.core.function import OUTPUT, Op
from kaiten.core.interpreter import mode
from kaiten.core.peeking import rarely
from kaiten.core.tape import Call
from kaiten.guards.arguments import choice
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule

from ...operators.dispatch import NoRuleError, fixed
from ..stacks import floats
from .arrays import SparseArray, is_sparse, lifted, rearranged
from .building import holds_ndarray, stand_in
from .products import filled, sampled_product, with_one_matrix

Solve: TypeAlias = Callable[[Plain, str], Any]  # for some columns, and "N" for the matrix or "T" for its transpose


class Solver:
    """Solves with the matrices of one pattern. It prepares anew, as by factorising, only for other values."""

    def __init__(self, pattern: Any, prepare: Callable[[Any], Solve]) -> None:
        self.pattern, self.prepare = pattern, prepare
        self.latest: tuple[Plain, Solve] | None = None

    def prepared(self, values: Plain) -> tuple[Plain, Solve]:
        values = np.asarray(values)
        if (latest := self.latest) is None or not np.array_equal(latest[0], values):
            self.latest = latest = values.copy(), self.prepare(filled(self.pattern, values).copy())
        return latest


class SparseSolve(Op):
    """The inverse of the matrix with these values, or of its transpose, times the columns of `b`."""

    def __init__(self, solver: Solver, transposed: bool = False) -> None:
        self.solver, self.transposed = solver, transposed

    def keeps(self, call: Call) -> tuple[int, ...]:
        return (0, OUTPUT) if call.parents[0] else (0,)

    def forward(self, call: Call, values: Plain, b: Plain) -> Any:
        call.stack.append(prepared := self.solver.prepared(values))
        return prepared[1](np.asarray(b), "NT"[self.transposed]).astype(b.dtype, copy=False) if b.size else b.copy()

    def backward(self, call: Call, grad: Value) -> Any:
        """b gets the solution h of A.T @ h = g, from the same factors
        values gets -h @ y.T, at the places that are stored
        """
        self.solver.latest = call.stack.pop()
        return self.gradients(call, call.output, grad)

    def gradients(self, call: Call, x: Value, grad: Value) -> tuple[Value, Value]:
        b_grad = SparseSolve(self.solver, not self.transposed)(call.inputs[0], grad)
        if not call.is_recorded:  # the factors go with the stack, even if someone keeps the result and so this op
            self.solver.latest = None
        pattern = self.solver.pattern.T if self.transposed else self.solver.pattern
        return call.parents[0] and sampled_product(pattern, -b_grad, x), b_grad


batch_rule.register(SparseSolve, with_one_matrix)


def _square(op: str, matrix: Any) -> Any:
    matrix = matrix if isinstance(matrix, LinearOperator) else lifted(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{op}: needs a square matrix, got shape {matrix.shape}")
    return matrix


def _sides(op: str, b: Any, size: int) -> Any:
    if is_sparse(b):
        raise NoRuleError(f"{op}: kaiten has no derivative with a sparse `b`; use its .toarray()")
    if (b := asarray(b)).ndim not in (1, 2) or len(b) != size:
        raise ValueError(f"{op}: the matrix has {size} rows, which does not fit shape {b.shape}")
    return b


def _solved(op: SparseSolve, values: Any, b: Any) -> Any:
    return op(values, b) if b.ndim == 2 else op(values, b[:, None])[:, 0]


def _factorise(matrix: Any, *args: Any, **options: Any) -> Any:
    return scipy.sparse.linalg.splu(matrix.tocsc(), *args, **options).solve


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    def prepare(matrix: Any) -> Any:
        try:
            return _factorise(matrix, permc_spec)
        except RuntimeError as error:
            raise np.linalg.LinAlgError(f"spsolve: {error}") from None

    matrix = _square("spsolve", A)
    values, b = floats(matrix.data, _sides("spsolve", b, matrix.shape[0]))
    return _solved(SparseSolve(Solver(matrix.pattern, prepare)), values, b[:, 0] if b.shape[1:] == (1,) else b)


class Factors:
    """What `splu` gives. Its `solve` has derivatives; L, U and the permutations are there only for a plain matrix."""

    def __init__(self, A: Any, *args: Any, **options: Any) -> None:
        matrix, self._is_plain = _square("splu", A), not holds_ndarray(A)
        self.shape, self._values = matrix.shape, floats(matrix.data)[0].copy()
        self._solver = Solver(matrix.pattern, lambda matrix: _factorise(matrix, *args, **options))
        self._prepared = self._solver.prepared(unwrap(self._values))  # if a replay has other values, it will notice

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        """The solution for the matrix, for its transpose with "T", or for its adjoint with "H"."""
        if self._is_plain and not holds_ndarray(rhs):
            return self._prepared[1](rhs, trans)
        if not np.can_cast((b := _sides("solve", rhs, self.shape[0])).dtype, self._values.dtype):
            raise TypeError(f"solve: factors of {self._values.dtype} cannot take a right-hand side of {b.dtype}")
        b = b.astype(self._values.dtype, copy=False)
        self._solver.latest = self._prepared
        op = SparseSolve(self._solver, choice("solve", "trans", trans, "NTH") != "N")
        return _solved(op, self._values, b.conj()).conj() if trans == "H" else _solved(op, self._values, b)

    def __getattr__(self, name: str) -> Any:
        if name not in ("L", "U", "perm_r", "perm_c", "nnz"):
            raise AttributeError(f"the result of splu has no attribute {name!r}")
        if not self._is_plain:
            raise NoRuleError(f"splu: kaiten has no derivative for `{name}`; for its numbers, factorise A.to_scipy()")
        return getattr(self._prepared[1].__self__, name)  # type: ignore[attr-defined]


def factorized(A: Any) -> Any:
    return Factors(A).solve


def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    def prepare(matrix: Any) -> Solve:
        def solve(b: Plain, trans: str) -> Any:
            turned = matrix if trans == "N" else matrix.T
            return scipy.sparse.linalg.spsolve_triangular(
                turned, b, lower == (trans == "N"), unit_diagonal=unit_diagonal
            )

        return solve

    part, offset = (scipy.sparse.tril, -1) if lower else (scipy.sparse.triu, 1)
    matrix = rearranged(lambda x: part(x, offset * unit_diagonal, "csc"), _square("spsolve_triangular", A))
    values, b = floats(matrix.data, _sides("spsolve_triangular", b, matrix.shape[0]))
    return _solved(SparseSolve(Solver(matrix.pattern, prepare)), values, b)


class IterativeSolve(Op):
    """What an iterative `method` gives from the start `x0`, and its `info`. The inputs are the values, `b` and `x0`.

    A `LinearOperator` has no values.
    """

    keeps_inputs = keeps_output = True

    def __init__(self, method: Any, matrix: Any, options: dict[str, Any]) -> None:
        self.method, self.options = method, options
        self.operator = matrix if isinstance(matrix, LinearOperator) else None
        self.pattern = matrix.pattern if self.operator is None else scipy.sparse.coo_array(matrix.shape)

    @property
    def name(self) -> str:
        return str(self.method.__name__)

    def forward(self, call: Call, values: Plain, b: Plain, x0: Plain) -> Any:
        matrix = self.operator or filled(self.pattern, values)
        x, info = self.method(matrix, np.asarray(b), np.array(x0), **self.options)
        return np.array(x, b.dtype), np.intp(info)

    def backward(self, call: Call, grad: Value) -> Any:
        """b gets the solution h of A.T @ h = g, by the same method
        values gets -h @ y.T, at the places that are stored
        """
        x, info = call.output
        if rarely(info != 0):
            raise np.linalg.LinAlgError(
                f"{self.name} did not converge, so its result has no gradient. Raise maxiter, or give a preconditioner"
            )
        values_grad, b_grad = SparseSolve(Solver(self.pattern, self.prepare)).gradients(
            call, x[:, None], grad[0][:, None]
        )
        return values_grad, b_grad[:, 0], None

    def prepare(self, matrix: Any) -> Solve:
        operator = self.operator or aslinearoperator(matrix)

        def solve(b: Plain, trans: str) -> Any:
            if trans == "N":
                return np.stack([self.converged(operator, column, self.options.get("M")) for column in b.T], 1)
            return np.stack([self.converged(*self.adjoints(operator, column)) for column in b.conj().T], 1).conj()

        return solve

    def adjoints(self, operator: Any, b: Plain) -> tuple[Any, Plain, Any]:
        """The adjoint of the matrix, `b`, and the adjoint of the preconditioner if that is known."""
        if self.name in ("cg", "minres"):  # they are only for Hermitian matrices
            return operator, b, self.options.get("M")
        if self.options.get("M") is not None:
            with contextlib.suppress(NotImplementedError):
                (preconditioner := aslinearoperator(self.options["M"])).rmatvec(b)
                return operator.H, b, preconditioner.H
        return operator.H, b, None

    def converged(self, operator: Any, b: Plain, preconditioner: Any) -> Any:
        """A solve for a derivative. It has no good start, and `atol` says nothing of its scale.

        A unit vector, as a Jacobian has, easily breaks a short recurrence down. LGMRES cannot, and so takes over.
        """
        if not 0 < (size := abs(b).max()) < np.inf:
            return b * size
        options = {key: self.options[key] for key in self.options.keys() & {"restart", "inner_m", "outer_k", "m", "k"}}
        rtol = self.options.get("rtol", 1e-5) or np.finfo(b.dtype).eps ** 0.5
        shared = dict(M=preconditioner, rtol=rtol, maxiter=max(self.options.get("maxiter") or 0, 10 * len(b)))
        x, info = self.method(operator, b / size, **shared, **options)
        if info < 0 or not np.isfinite(x).all():
            x, info = scipy.sparse.linalg.lgmres(operator, b / size, **shared)
        if info:
            raise np.linalg.LinAlgError(f"{self.name} did not converge for the gradient, with info={info}")
        return x * size


@batch_rule.register
def _each_by_itself(op: IterativeSolve, batch: Batch) -> Any:
    return NotImplemented  # the examples take different numbers of steps


def _iterate(method: Any, A: Any, b: Any, x0: Any = None, **options: Any) -> tuple[Any, Any]:
    matrix = _square(name := method.__name__, A)
    if (b := _sides(name, b, matrix.shape[0])).shape[1:] not in ((), (1,)):
        raise ValueError(f"{name}: needs one right-hand side, got shape {b.shape}")
    if options.get("shift"):
        raise NoRuleError(f"{name}: kaiten has no derivative with `shift`; subtract it from the matrix")
    values, b = floats(matrix.data if isinstance(matrix, SparseArray) else np.zeros(0, matrix.dtype), b.reshape(-1))
    if holds_ndarray(options.get("M")):  # the solution does not depend on it, nor on the start
        options["M"] = lifted(options["M"]).to_scipy()
    start = np.zeros(b.shape, b.dtype) if x0 is None else asarray(x0).detach()
    results: Any = IterativeSolve(method, matrix, {key: fixed(key, x) for key, x in options.items()})(values, b, start)
    return results[0], results[1] if mode.get().follows_values else int(results[1])


def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    matrix = lifted(x).merged()
    if axis is not None or ord not in (None, "fro", "f", 1, np.inf):
        raise NoRuleError(f"norm: for a sparse matrix, kaiten has no derivative with ord={ord!r} and axis={axis!r}")
    return abs(matrix).sum(0 if ord == 1 else 1).max() if ord in (1, np.inf) else np.linalg.norm(matrix.data)


# Not tfqmr: with a preconditioner, it may report success far from the solution.
_ITERATIVE = "bicg", "bicgstab", "cg", "cgs", "gcrotmk", "gmres", "lgmres", "minres"
_RULES: dict[str, Any] = dict(spsolve=spsolve, spsolve_triangular=spsolve_triangular, norm=norm)
_RULES |= {name: functools.partial(_iterate, getattr(scipy.sparse.linalg, name)) for name in _ITERATIVE}

# A plain matrix's factors may meet a tracked right-hand side later, so those two never are SciPy's own.
STAND_INS = {name: stand_in(getattr(scipy.sparse.linalg, name), rule) for name, rule in _RULES.items()}
STAND_INS |= dict(splu=Factors, factorized=factorized)
