from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import kaiten as kt
from kaiten.compiler.fusing import Stretch
from tests.compiler.test_compile import compare, fuse_everything, parts_of  # noqa: F401
from tests.helpers import close, normal

pytestmark = pytest.mark.usefixtures("fuse_everything")
la = np.linalg
both_dtypes = pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-4)])


@pytest.fixture
def no_fallback(monkeypatch):
    monkeypatch.setattr(Stretch, "run_steps", lambda *_: pytest.fail("the loop fell back on the ordinary code"))


def shuffled(shape, seed):
    """Well conditioned, but only with pivoting: the large elements are anywhere, and the first one is 0."""
    n, rng = shape[-1], np.random.default_rng(seed)
    a = normal(*shape, seed=seed) / (2 * n)
    for at in np.ndindex(shape[:-2]):
        rows = rng.permutation(n)
        a[at][rows, np.roll(rows, 1)] += rng.choice([-1, 1], n)
    a[..., 0, 0] *= n == 1
    return a


def definite(shape, seed):
    a = normal(*shape, seed=seed)
    return a @ a.mT / shape[-1] + np.eye(shape[-1]) + np.triu(a, 1) / 99  # only one triangle may be read


CASES = {
    "inv": (la.inv, shuffled),
    "det": (la.det, shuffled),
    "slogdet": (lambda a: np.stack(la.slogdet(a)), shuffled),
    "cholesky": (la.cholesky, definite),
    "upper": (lambda a: la.cholesky(a, upper=True), definite),
    "transposed": (lambda a: la.solve(a.mT, a * a), shuffled),
    "diagonal": (lambda a: la.diagonal(la.inv(a), offset=min(1, a.shape[-1] - 1)), shuffled),
}


@both_dtypes
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (5, 5), (17, 17), (3, 4, 4), (2, 1, 3, 3)])
@pytest.mark.parametrize("name", CASES)
def test_one_matrix_or_a_stack(name, shape, dtype, tolerance, no_fallback):
    f, make = CASES[name]
    first, second = (make(shape, seed).astype(dtype) for seed in (0, 1))
    fast = compare(f, [first], [second], tolerance=tolerance)
    assert parts_of(fast) == [Stretch]
    close(fast(kt.array(second, requires_grad=True)), f(second), tolerance)


@both_dtypes
@pytest.mark.parametrize(
    ("left", "right"),
    [((4, 4), (4,)), ((4, 4), (4, 7)), ((3, 4, 4), (4,)), ((4, 4), (3, 4, 2)), ((2, 1, 3, 3), (4, 3, 1))],
)
def test_right_hand_sides(left, right, dtype, tolerance, no_fallback):
    first, second = ([shuffled(left, k).astype(dtype), normal(*right, seed=k).astype(dtype)] for k in (0, 1))
    assert parts_of(compare(la.solve, first, second, tolerance=tolerance)) == [Stretch]
    a, b = first
    assert parts_of(compare(lambda b: la.solve(a, b), [b], second[1:], tolerance=tolerance)) == [Stretch]
    assert parts_of(compare(lambda a: la.solve(a, b), [a], second[:1], tolerance=tolerance)) == [Stretch]


@pytest.mark.parametrize("name", CASES)
def test_second_derivatives_large_matrices_and_long_stacks(name):
    f, make = CASES[name]
    for shape, order in ((3, 3), 2), ((48, 48), 1), ((20, 2, 2), 1):
        compare(f, [make(shape, 0)], [make(shape, 1)], order)


def replaying(f, example):
    fast = kt.compile(f)
    for _ in range(2):
        fast(example)
    assert Stretch in parts_of(fast)
    return fast


def result_or_error(f, a):
    try:
        return np.asarray(f(a))
    except la.LinAlgError as error:
        return str(error)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky", "transposed"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_numpy_decides_about_matrices_that_are_singular_indefinite_or_not_finite(name, dtype):
    f, rng = CASES[name][0], np.random.default_rng(0)
    fast = replaying(lambda a: f(a * 1), np.eye(4, dtype=dtype))
    factors = [rng.integers(-9, 10, (4, 3)) for _ in range(100)]
    odd = [np.diag([1, 1, 1, last]) for last in (0, -1, np.nan, np.inf, 1e-30)]
    for a in [*odd, np.zeros((4, 4)), *(b @ b.T for b in factors), *(b @ c.T for b, c in pairwise(factors))]:
        got, expected = (result_or_error(g, a.astype(dtype)) for g in (fast, f))
        assert type(got) is type(expected)
        assert got == expected if isinstance(got, str) else np.allclose(got, expected, 1e-5, 0, equal_nan=True)
    close(fast(2 * np.eye(4, dtype=dtype)), f(2 * np.eye(4)), 1e-6)


def test_a_factorisation_raises_even_if_nothing_reads_it():
    def f(a):
        la.cholesky(a * 2)
        return (a * a).sum()

    for fast in (compiled := replaying(f, np.eye(2))), kt.value_and_grad(compiled):
        for _ in range(3):
            fast(np.eye(2))
        with pytest.raises(la.LinAlgError, match="not positive definite"):
            fast(-np.eye(2))


@pytest.mark.parametrize("a", [[[1, 2], [2, 4]], [[1e-200, 0], [0, 1e-200]], [[1e200, 0], [0, 1e200]]])
@pytest.mark.filterwarnings("ignore:overflow")
def test_the_gradient_of_a_determinant_that_is_lost_is_still_the_cofactors(a):
    fast = kt.grad(kt.compile(lambda a: la.det(a * 1)))
    for _ in range(3):
        fast(np.eye(2))
    (p, q), (r, s) = a
    assert np.allclose(fast(np.array(a, float)), [[s, -r], [-q, p]], 1e-9, 0)


def by_solve(S, v, cross):
    return la.solve(S, cross.T).T, v @ la.solve(S, v) + la.slogdet(S)[1]


def by_inv(S, v, cross):
    return np.dot(cross, la.inv(S)), np.trace(la.inv(S) @ np.outer(v, v)) + np.log(la.det(S))


def by_cholesky(S, v, cross):
    L = la.cholesky(S)
    return la.solve(L.T, la.solve(L, cross.T)).T, np.sum(la.solve(L, v) ** 2) + 2 * np.log(np.diag(L)).sum()


@both_dtypes
@pytest.mark.parametrize(("n", "m"), [(2, 1), (6, 3)])
@pytest.mark.parametrize("spelling", [by_solve, by_inv, by_cholesky])
def test_a_kalman_filter_is_one_stretch(spelling, n, m, dtype, tolerance, no_fallback):
    A, H, ys = (normal(*shape, seed=k).astype(dtype) / 3 for k, shape in enumerate([(n, n), (m, n), (8, m)]))

    def nll(logs):
        x, P, total = np.zeros(n, dtype), np.eye(n, dtype=dtype), 0.0
        for y in ys:
            v, S = y - H @ x, H @ P @ H.T + np.diag(np.exp(logs[n:]))
            K, term = spelling(S, v, P @ H.T)
            total += (term + m * float(np.log(2 * np.pi))) / 2
            x, P = A @ (x + K @ v), A @ (np.eye(n, dtype=dtype) - K @ H) @ P @ A.T + np.diag(np.exp(logs[:n]))
        return total

    first, logs = normal(2, n + m).astype(dtype)
    fast = compare(nll, [first], [logs], tolerance=tolerance)
    assert parts_of(fast) == [Stretch]
    # All the readings together are one Gaussian, a linear function of the first state and of each step's noise.
    mixing = np.block([[H @ la.matrix_power(A, max(t - s, 0)) * (s <= t) for s in range(8)] for t in range(8)])
    variances = np.r_[np.ones(n), np.tile(np.exp(logs[:n]), 7)]
    covariance = mixing * variances @ mixing.T + np.diag(np.tile(np.exp(logs[n:]), 8))
    close(kt.value_and_grad(fast)(logs)[0], -multivariate_normal(cov=covariance).logpdf(ys.ravel()), tolerance)
