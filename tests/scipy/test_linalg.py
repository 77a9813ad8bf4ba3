"""`scipy.linalg`: its options, the matrices at which the usual formulas fail, and what is refused."""
# ruff: noqa: B023  (each lambda is called before its loop goes on)

import warnings

import numpy as np
import pytest

import kaiten as kt
from kaiten.scipy import linalg
from tests.functions.table import definite, z
from tests.helpers import close, normal, tracked
from tests.scipy.agreement import agrees, combinations

both_kinds = pytest.mark.parametrize("draw", [normal, z])
EITHER = [False, True]


def nearly_definite(draw, *shape, seed=0):
    """Not symmetric, so that reading the wrong triangle shows."""
    return definite(draw(*shape, seed=seed)) + 0.1 * np.triu(draw(*shape, seed=seed + 1), 1)


@both_kinds
def test_solvers(draw):
    a, b = nearly_definite(draw, 4, 4), draw(4, 2)
    structures = [None, "gen", "sym", "her", "diagonal", "tridiagonal", "upper triangular", "lower triangular", "pos"]
    for options in combinations(assume_a=structures, lower=EITHER, transposed=EITHER[: 1 + (draw is normal)]):
        agrees(lambda a, b: linalg.solve(a, b, **options), a, b)
    for options in combinations(trans=[0, 1, 2], lower=EITHER, unit_diagonal=EITHER):
        agrees(lambda a, b: linalg.solve_triangular(a, b, **options), a, b)
    for lower in EITHER:
        agrees(lambda a, b: linalg.cho_solve(linalg.cho_factor(a, lower), b), a, b)
        agrees(
            lambda a, b: linalg.solveh_banded(a, b, lower=lower), 0.2 * draw(3, 4) + np.eye(3, 1, 2 * lower - 2) * 3, b
        )
    for trans in range(3):
        agrees(lambda a, b: linalg.lu_solve(linalg.lu_factor(a), b, trans), draw(4, 4), b)
    for below, above in [(0, 0), (1, 1), (0, 2), (3, 0), (2, 1)]:
        agrees(lambda a, b: linalg.solve_banded((below, above), a, b), draw(below + above + 1, 4), b)
    agrees(linalg.solve_sylvester, a, draw(2, 2), b)
    x = linalg.solve_sylvester(tracked(normal(4, 4)), z(2, 2), b)  # SciPy 1.17 is wrong for one real side
    close(normal(4, 4) @ x + x @ z(2, 2), b)
    agrees(linalg.solve_circulant, draw(4), b)
    agrees(lambda c, r, b: linalg.solve_toeplitz((c, r), b), draw(4), draw(4, seed=1), b)
    agrees(linalg.solve_discrete_lyapunov, draw(11, 11) / 9, draw(11, 11, seed=1))  # a size that changes the method


@both_kinds
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (4, 2), (2, 4), (2, 3, 3)])
def test_decompositions_of_every_shape(draw, shape):
    a = draw(*shape)
    for f in linalg.lu, linalg.lu_factor, linalg.pinv, linalg.svdvals, linalg.polar:
        agrees(f, a)
    for mode in "r", "economic":
        agrees(lambda a: linalg.rq(a, mode=mode), a)
    agrees(lambda a: linalg.qr(a, mode="economic", pivoting=True), a)
    agrees(lambda a: [abs(x) for x in linalg.svd(a, False, lapack_driver="gesvd")], a)
    agrees(lambda a, b: linalg.lstsq(a, b)[0], a, draw(*shape[:-1], 2, seed=1))


@both_kinds
def test_generalised_eigenproblems(draw):
    a, b = draw(4, 4), nearly_definite(draw, 4, 4, seed=2)
    for options in combinations(type=[1, 2, 3], lower=EITHER, subset_by_index=[None, (1, 2)]):
        agrees(lambda a, b: linalg.eigh(a, b, **options), a, b)
    agrees(lambda a: linalg.eigh(a, subset_by_value=(0, np.inf)), a)


@pytest.mark.parametrize("a", [2 * np.eye(3), 2 * np.eye(3) + np.eye(3, k=1)], ids=["repeated", "defective"])
@pytest.mark.parametrize("f", [linalg.expm, linalg.sqrtm, linalg.logm, linalg.cosm, linalg.polar])
def test_functions_of_a_matrix_need_no_distinct_eigenvalues(f, a):
    agrees(f, a)


def test_the_slope_of_expm_is_right_at_any_scale_of_the_gradient():
    a, g = 3 * normal(4, 4), normal(4, 4, seed=1)
    for scale in 1e-150, 1, 1e150:
        got = kt.grad(lambda a: (linalg.expm(a) * g * scale).sum())(a)
        close(got / scale, linalg.expm_frechet(a.T, g)[1])


def test_a_root_or_logarithm_that_leaves_the_reals():
    for f in linalg.sqrtm, linalg.logm, lambda a: linalg.fractional_matrix_power(a, 0.3):
        agrees(f, np.array([[-1.0, 2], [0.5, 3]]))
    agrees(linalg.fractional_matrix_power, definite(normal(2, 2)), np.float64(0.4))


def test_a_singular_matrix_has_a_root_but_no_slope():
    with warnings.catch_warnings(action="ignore"), pytest.raises(np.linalg.LinAlgError, match=r"sqrtm.*singular"):
        kt.grad(lambda a: linalg.sqrtm(a).sum())(np.diag([1.0, 0]))


def test_a_long_band_is_never_made_square():
    size = 200_000
    band = np.array([[-1.0], [3], [-0.5]]) + 0.1 * normal(3, size)
    agrees(lambda a, b: linalg.solve_banded((1, 1), a, b), band, normal(size))


def test_nothing_is_overwritten():
    a, b = tracked(nearly_definite(normal, 3, 3).copy("F")), tracked(normal(3))
    linalg.solve(a, b, overwrite_a=True, overwrite_b=True), linalg.lu_factor(a, overwrite_a=True)
    close(a, nearly_definite(normal, 3, 3), 0)
    close(b, normal(3), 0)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda a: linalg.eig(a, a), TypeError, "eig.*`b`"),
        (lambda a: linalg.eig(a, left=True), TypeError, "`left`"),
        (lambda a: linalg.qr(a, mode="raw"), TypeError, "qr.*raw"),
        (lambda a: linalg.pinv(a, rtol=a[0, 0]), TypeError, "pinv.*`rtol`"),
        (lambda a: linalg.lstsq(a, a, a[0, 0]), TypeError, "lstsq.*`cond`"),
        (linalg.schur, TypeError, "drop the gradient"),
        (lambda a: linalg.solve(a, np.ones(3)), ValueError, r"solve.*2 columns.*\(3,\)"),
        (lambda a: linalg.solve(a * np.nan, a), ValueError, "NaN"),
        (lambda a: linalg.solve(a * 0, a), np.linalg.LinAlgError, "(?i)singular"),
        (lambda a: linalg.solve(a, a, assume_a="nice"), ValueError, "nice"),
        (lambda a: linalg.lu_solve((a, [2, 1]), a), ValueError, "pivots"),
        (lambda a: linalg.expm(a[:1]), np.linalg.LinAlgError, r"expm.*\(1, 2\)"),
        (lambda a: linalg.solve_banded((1, 1), a, a), ValueError, "3 rows"),
    ],
)
def test_refusals(f, error, message):
    with pytest.raises(error, match=message):
        f(tracked([[2, 1], [0, 3]]))
