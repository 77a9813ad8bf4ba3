"""The rows for `scipy.linalg`."""

import numpy as np

from tests.functions.table import definite, rows, z
from tests.helpers import normal

# Definite in either triangle, and not symmetric, so that reading the wrong triangle shows.
REAL, COMPLEX = definite(normal(3, 3)) + 0.1 * normal(3, 3, seed=1), definite(z(2, 2)) + 0.1 * z(2, 2, seed=1)
STACK = definite(normal(2, 2, 2)) + 0.1 * normal(2, 2, 2, seed=1)
BAND = 0.3 * normal(4, 4) + [[0], [2], [0], [0]]


def linalg(expressions, *inputs):
    rows(expressions.replace("$", "sp.linalg."), *inputs)


linalg(
    """$solve(a, b); $solve(a, b, assume_a='pos'); $solve(a, b, True, assume_a='sym');
    $solve(a, b, assume_a='tridiagonal', transposed=True); $solve(a, b, assume_a='diagonal');
    $solve(a, b, assume_a='lower triangular'); $solve_triangular(a, b, 'T', unit_diagonal=True);
    $cho_solve($cho_factor(a), b); $lu_solve($lu_factor(a[::-1]), b)""",
    REAL,
    (3,),
)
linalg(
    """$solve(a, b, assume_a='her'); $solve(a, b, assume_a='sym'); $solve_triangular(a, b, 'C', True);
    $cho_solve((a, True), b); $lu_solve($lu_factor(a[::-1]), b, 2); $solve_sylvester(a, a.T, b);
    $solve_continuous_lyapunov(a, b); $solve_discrete_lyapunov(a / 20, b); $expm_frechet(a / 9, b);
    $eigh(b, a, lower=False); $orthogonal_procrustes(a, b)""",
    COMPLEX,
    z(2, 2, seed=2),
)
linalg(
    "$solve(a, b, assume_a='pos'); $solve_triangular(a, b); $lu_solve($lu_factor(a), b); $lstsq(a, b)[0]", STACK, (2, 1)
)
linalg("$solve_banded((2, 1), a, b); $solveh_banded(a[1:], b, lower=True)", BAND, (4,))
linalg("$solveh_banded(a + constant(a, [[0], [2]]), b)", 0.3 * z(2, 3), z(3, 1))
linalg(
    """$solve_toeplitz((a, b / 4), b); $matmul_toeplitz((a[:2], b), a); $solve_circulant(a, b); $toeplitz(a, b[:2]);
    $hankel(a, b); $leslie(a, b[1:]); $block_diag(a, 2, b[:, None])""",
    np.array([3.0, 0.5, -0.7]),
    (3,),
)
linalg("$solve_toeplitz(a, b); $toeplitz(a) @ b", z(2) + np.array([4, 0]), z(2, 2))
linalg("$circulant(a); $companion(a); $fiedler(a); $convolution_matrix(a, 4, 'same'); $diagsvd(a, 4, 3)", (3,))
linalg("$khatri_rao(a, b); $solve_sylvester(a[:2], b[:, :1] * b[0] + 5 * np.eye(2, dtype=a.dtype), b)", (3, 2), (2, 2))
linalg("$lstsq(a, b)[:2]", (3, 2), (3,))
linalg(
    """$inv(a); $det(a); $norm(a, 1, 0); $cholesky(a); $pinvh(a); $eigh(a, subset_by_index=[1, 2]); $eigvalsh(a);
    $eig(a); $expm(a / 4); $sqrtm(a); $signm(a - 2 * np.eye(3, dtype=a.dtype))""",
    REAL,
)
linalg("$cosm(a); $sinm(a); $tanhm(a); $eigvals(a)", (2, 2))
linalg("$tanm(a / 9); $coshm(a / 9); $sinhm(a / 9); $sqrtm(a); $eigh(a)", COMPLEX)
linalg("$logm(a.astype(complex))", COMPLEX)  # in single precision, SciPy warns
linalg("$expm(a / 4); $eigh(a); $lu(a)", STACK)
linalg("$fractional_matrix_power(a, 0.3)", STACK[0])
linalg("$lu(a, p_indices=True); $pinv(a); $svd(a, False); $qr(a, mode='r'); $polar(a, 'left')", (3, 2))
linalg("$lu(a, True); $svdvals(a); $rq(a, mode='economic'); $qr(a, pivoting=True); $polar(a)", z(2, 3))
