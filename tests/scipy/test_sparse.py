"""`scipy.sparse`: assembly, operators in both orders, the cost of solvers' derivatives, and what is refused."""
# ruff: noqa: B023  (each lambda is called before its loop goes on)

import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import kaiten as kt
from kaiten.scipy import sparse
from kaiten.scipy.sparse import linalg
from tests.functions.table import z
from tests.helpers import close, normal, tracked
from tests.scipy.agreement import agrees, count_solves

PLACES = [2, 0, 1, 2, 0, 2], [2, 0, 1, 0, 2, 2]  # out of order, and the first and the last are one
VALUES = np.array([1.0, 3.0, -2.0, 0.5, 0.7, 1.5])
KINDS = [f"{form}_{kind}" for form in ("csr", "csc", "coo") for kind in ("array", "matrix")]


def stored(values):
    return sparse.csr_array((values, PLACES))


def dense(x):
    return x.toarray() if sparse.issparse(x) else np.asarray(x) if isinstance(x, np.matrix) else x


def chain(weights):
    """Positive definite, if the weights are positive."""
    return sparse.diags_array([-weights[1:-1], 1 + weights[:-1] + weights[1:], -weights[1:-1]], offsets=[-1, 0, 1])


@pytest.mark.parametrize("kind", KINDS)
def test_operators_in_both_orders_follow_the_class(kind):
    make = getattr(sparse, kind)
    expressions = """A @ x; x @ A; A @ x[0]; x[0] @ A; A * x; x * A; A * x[0]; A * x[0, 0]; x[0, 0] * A; A / x[0, 0];
        A + x; x - A; A.T @ x; (P @ A) @ x; (A @ P) @ x; (P * A) @ x; (A * A) @ x; (P - A) @ x; (A + P) @ x;
        A.multiply(P) @ x; dense(A.sum(0)) @ x; dense(A.mean(1)) * x[0, 0];
        abs(A).power(1.5) @ x; A.trace() * x; A**2 @ x; np.sum(A) * x"""
    names = dict(np=np, dense=dense, P=make(np.triu(normal(3, 3))))
    for expression in expressions.replace("\n", "").split(";"):
        for inputs in (normal(3, 3),), (normal(3, 3), VALUES):

            def f(x, values=VALUES):
                A = make((values, PLACES))
                A.sum_duplicates()
                return dense(eval(expression.strip(), names | dict(A=A, x=x)))

            agrees(f, *inputs)


@pytest.mark.parametrize(
    "build",
    [
        lambda v: sparse.csr_array((v, [2, 0, 0, 1, 1, 2], [0, 3, 3, 6])),
        lambda v: sparse.csc_matrix(v.reshape(2, 3)),
        lambda v: sparse.dia_array((v.reshape(2, 3), [0, -1]), shape=(3, 3)),
        lambda v: sparse.diags([v[0], -2.0, v[1:4]], [-1, 0, 1], (4, 4), "csc", complex),
        lambda v: sparse.spdiags(v.reshape(2, 3), [0, 1], 3, 3),
        lambda v: sparse.block_diag([stored(v), np.eye(2), v[None]]),
        lambda v: sparse.bmat([[stored(v), None], [sparse.eye(3), stored(v).T]]),
        lambda v: sparse.vstack([sparse.hstack([stored(v), sparse.eye_array(3)]), sparse.csr_array(v[None])]),
        lambda v: sparse.triu(stored(v), k=1),
        lambda v: sparse.kronsum(stored(v), chain(v)),
        lambda v: stored(v)[[2, 2, 0]][:, ::-1],
        lambda v: stored(v).reshape(1, 9),
    ],
)
def test_assembly(build):
    agrees(lambda v: build(v).toarray(), VALUES)


def test_boundary_conditions_are_written_into_a_matrix():
    def f(v):
        matrix = chain(v).tolil()
        matrix[0, :] = 0
        matrix[0, 0] = v[0]
        matrix.setdiag(v[:3], 2)
        matrix = alias = matrix.tocsr()
        alias /= 3
        return linalg.spsolve(matrix, v[1:])

    agrees(f, VALUES)


def test_a_stored_zero_has_a_gradient():
    close(kt.grad(lambda v: ((stored(v) + stored(v)) @ np.arange(3.0)).sum())(np.zeros(6)), 2.0 * np.array(PLACES[1]))


def test_values_may_be_put_into_one_of_scipys_matrices():
    def f(v):
        matrix = stored(VALUES)
        matrix.data = v
        return linalg.spsolve(matrix, np.ones(3))

    agrees(f, VALUES[:5])


def test_a_later_change_to_a_plain_matrix_does_not_reach_the_gradient():
    matrix, x = stored(VALUES), tracked(np.ones(3))
    y, expected = (matrix @ x).sum(), matrix.sum(0)
    matrix.data[:], matrix.indices[:] = 9, 0
    y.backward()
    close(x.grad, expected)


def test_a_size_at_which_a_dense_copy_would_take_80_gigabytes():
    def f(weights, b):
        matrix = chain(np.exp(weights)).tocsr()
        return linalg.spsolve(matrix.T @ matrix + sparse.eye_array(len(b)), matrix @ b)

    agrees(f, normal(100_001) / 4, normal(100_000))


@pytest.mark.parametrize("name", ["bicg", "bicgstab", "cg", "cgs", "gcrotmk", "gmres", "lgmres", "minres"])
def test_iterative_solvers_have_the_direct_solvers_gradient(name):
    skew = sparse.eye_array(5, k=2) * (name not in ("cg", "minres"))

    def slopes(solve):
        return kt.grad(lambda w, b: np.sin(solve((chain(w) + skew).tocsr(), b)).sum(), (0, 1))(VALUES**2, normal(5))

    preconditioner = sparse.diags_array(1 / chain(VALUES**2).diagonal())
    got = slopes(lambda A, b: getattr(linalg, name)(A, b, b, rtol=1e-11, M=preconditioner)[0])
    for g, expected in zip(got, slopes(linalg.spsolve)):
        close(g, expected, 1e-8)


@pytest.mark.parametrize("name", ["bicg", "bicgstab", "cgs"])
def test_a_jacobian_outlasts_a_breakdown(name):
    jacobian = kt.jacobian(lambda b: getattr(linalg, name)(stored(VALUES), b, rtol=1e-12)[0], mode="reverse")
    close(jacobian(normal(3)), np.linalg.inv(stored(VALUES).toarray()))


def test_triangular_and_transposed_solves():
    for lower in False, True:
        for unit in False, True:
            part = sparse.tril if lower else sparse.triu
            agrees(
                lambda v, b: linalg.spsolve_triangular(part(stored(v), format="csr"), b, lower, unit_diagonal=unit),
                VALUES,
                normal(3, 2),
            )
    for trans in "NTH":
        agrees(lambda v, b: linalg.splu(stored(v).tocsc()).solve(b, trans), VALUES + z(6) / 4, z(3, 2))


def test_derivatives_use_the_factors_that_there_are(monkeypatch):
    counts, w = count_solves(monkeypatch), VALUES**2

    def loss(w):
        return (linalg.spsolve(chain(w), np.ones(5)) ** 2).sum()

    def cost(f, *args):
        counts.clear()
        f(*args)
        return counts["factorisations"], counts["solves"]

    def steps(w):
        solve, x = linalg.factorized(chain(w).tocsc()), np.ones(5)
        for _ in range(10):
            x = solve(x)
        return x.sum()

    assert cost(kt.grad(loss), w) == (1, 2)
    assert cost(kt.grad(steps), w) == (1, 20)
    assert cost(kt.jvp, loss, [w], [w])[0] == 1
    assert cost(kt.hvp, loss, w, w)[0] == 1
    assert cost(kt.hessian(loss), w)[0] == 1
    assert cost(kt.jacobian(lambda w: linalg.spsolve(chain(w), np.ones(5))), w)[0] == 1


def test_a_compiled_solve_follows_its_values():
    gradient = kt.grad(lambda w: linalg.spsolve(chain(w), stored(VALUES)[[0, 1, 2, 0, 1]] @ w[:3]).sum())
    compiled = kt.compile(gradient)
    for seed in range(4):
        close(compiled(normal(6, seed=seed) ** 2), gradient(normal(6, seed=seed) ** 2))


def test_plain_arguments_give_scipys_own_matrices():
    assert type(stored(VALUES)) is scipy.sparse.csr_array
    assert isinstance(stored(tracked(VALUES)), sparse.csr_array)
    assert sparse.isspmatrix_csr(sparse.csr_matrix((tracked(VALUES), PLACES)))
    assert sparse.csr_array.dot is scipy.sparse.csr_array.dot

    class Own(sparse.csr_array):
        pass

    assert type(Own(np.eye(2))) is Own
    assert issubclass(Own, sparse.csr_array)
    assert pickle.loads(pickle.dumps(linalg.spsolve)) is linalg.spsolve


def test_too_few_values_are_not_read_beyond_their_end():
    matrix = stored(tracked(VALUES))
    matrix.data = matrix.data[:2]
    with pytest.raises(ValueError, match=r"5 places.*\(2,\)"):
        matrix @ np.ones(3)


def operator_of(v):
    return linalg.LinearOperator((3, 3), lambda x: x * v[:3] ** 2, dtype=float)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda v: linalg.spsolve(stored(v * 0), v[:3]), np.linalg.LinAlgError, "spsolve.*singular"),
        (lambda v: linalg.spsolve(stored(v), v), ValueError, r"3 rows.*\(6,\)"),
        (lambda v: linalg.spsolve(stored(v), stored(v)), TypeError, "sparse `b`"),
        (lambda v: linalg.cg(chain(v**2), v[1:], maxiter=1)[0], np.linalg.LinAlgError, "cg did not converge"),
        (lambda v: linalg.cg(chain(v**2), v[1:], rtol=v[0])[0], TypeError, "`rtol`"),
        (lambda v: linalg.cg(operator_of(v), np.ones(3))[0], TypeError, "gradient"),
        (lambda v: linalg.cg(operator_of(v), v[3:])[0], TypeError, "gradient"),
        (lambda v: linalg.splu(stored(v)).L, TypeError, "`L`"),
        (lambda v: linalg.inv(stored(v)), TypeError, "sparse"),
        (lambda v: scipy.sparse.linalg.spsolve(stored(v), np.ones(3)), ValueError, "NdArray"),
        (lambda v: scipy.sparse.csr_array((v, PLACES)), TypeError, "drop the gradient"),
        (lambda v: stored(VALUES).multiply(v[:3]), TypeError, "drop the gradient"),
        (lambda v: stored(VALUES) @ [v[0], v[1], v[2]], TypeError, "drop the gradient"),
        (lambda v: stored(v) + 1, TypeError, "would fill"),
        (lambda v: stored(v) @ v, ValueError, r"\(3, 3\) and \(6,\)"),
        (lambda v: sparse.csr_array((v[:1], [7], [0, 1]), (1, 2)), ValueError, "indices"),
    ],
)
def test_refusals(f, error, message):
    with pytest.raises(error, match=message):
        kt.grad(lambda v: f(v).sum())(VALUES)


def test_an_operator_that_hides_a_varying_value_is_refused_by_every_transform():
    def solve(v):
        return linalg.cg(operator_of(v), v[3:])[0]

    for transformed in (
        lambda: kt.jvp(solve, [VALUES], [VALUES]),
        lambda: kt.vmap(solve)(np.stack([VALUES, -2 * VALUES])),
    ):
        with pytest.raises(TypeError):
            transformed()
