"""The rows for `scipy.sparse`. On plain arrays, each expression is all SciPy's."""

import numpy as np

import kaiten.scipy as sp
from tests.functions.table import NAMES, rows, z

# The first and the last value share a place.
NAMES["stored"] = lambda values: sp.sparse.coo_array((values, ([0, 1, 2, 0, 2, 0], [0, 1, 2, 2, 1, 0])))
NAMES["plain_sparse"] = lambda like: sp.sparse.csr_array(np.array([[2, 0, 1], [0, 3, 0], [1, 0, 4]], like.dtype))
NAMES["sparse_definite"] = lambda a: sp.sparse.diags_array([a[:1], 3 + a**2, a[:1]], offsets=[-1, 0, 1])
NAMES["finest"] = lambda like: 1e-6 if like.dtype == np.float32 else 1e-14
VALUES = np.array([1.0, 3.0, -2.0, 0.5, 0.7, 1.5])


def sparse(expressions, *inputs):
    rows(expressions.replace("$", "sp.sparse.").replace("A", "stored(a)").replace("P", "plain_sparse(a)"), *inputs)


sparse("P @ a; a.T @ P; $linalg.spsolve(P, a)", (3, 2))
sparse(
    """A @ b; b @ A.tocsc(); $linalg.spsolve(A.tocsr(), b); $linalg.splu(A.tocsc()).solve(b, 'H');
    $linalg.spsolve_triangular($tril(A, format='csr'), b); (A * b).toarray()""",
    VALUES + 0.2 * z(6),
    z(3),
)
sparse("$linalg.bicgstab(A, b, rtol=finest(a))[0]; $linalg.factorized(A.tocsc())(b)", VALUES, (3,))
for name in "bicg", "cg", "cgs", "gcrotmk", "gmres", "lgmres":
    sparse(f"$linalg.{name}(sparse_definite(a), a, rtol=finest(a))[0]", (2,))
sparse("$linalg.minres(sparse_definite(a), a, rtol=finest(a))[0].astype(a.dtype)", (2,))  # SciPy's widens float32
sparse(
    """$csr_array((a, [1, 0], [0, 1, 2])) @ $csc_matrix((a, [1, 0], [0, 2, 2])) @ a;
    $csr_matrix(a[None]) * ($csc_array(a[:, None]) @ a[:1]); $coo_array(a) @ a; $coo_matrix((a, ([0, 0], [1, 1]))) * a;
    $dia_array((a[None], [0]), shape=(2, 2)) @ ($dia_matrix((a[None], [1]), shape=(2, 2)) @ a);
    $vstack([$hstack([$diags(a), $spdiags(a, 1, 2, 2)]), $triu(a * a[:, None]).reshape(1, 4)]).toarray();
    $kronsum($bmat([[$diags(a)]]), $block_diag([a[:1, None], a[1:, None]])).toarray()""",
    (2,),
)
sparse(
    """(P - 2 * A.T).toarray(); (P @ A @ A).tocsr()[1:, [0, 2]].toarray(); $kron(A, P[:1]).sum(0);
    $linalg.norm(A.tocsr()); $diags_array([a[:3], a[4:]], offsets=[0, -1]).toarray();
    $block_array([[A, P], [None, A]]).diagonal()""",
    VALUES,
)
