"""Orthogonal polynomials and hypergeometric functions. The slope of each in `x` is another of its family."""

from typing import Any

import numpy as np

from kaiten.support.types import Value

from .op import Special, sc, times

# A series that has ended has a factor of 0 here, beside a function that may not be finite.
Special(sc.hyp0f1, v=None, z=lambda v, z: sc.hyp0f1(v + 1, z) / v)
Special(sc.hyp1f1, a=None, b=None, x=lambda a, b, x: times(_share(a, b), sc.hyp1f1(a + 1, b + 1, x)))
Special(sc.hyperu, a=None, b=None, x=lambda a, b, x: times(-a, sc.hyperu(a + 1, b + 1, x)))
Special(
    sc.hyp2f1, a=None, b=None, c=None, z=lambda a, b, c, z: times(_share(a * b, c), sc.hyp2f1(a + 1, b + 1, c + 1, z))
)


def _share(a: Value, b: Value) -> Any:
    return a / np.where(a == 0, 1, b)


def _lower(function: Any, n: Value, *others: Value) -> Any:
    """`function` of degree `n - 1`, and 0 for the degree -1, on which SciPy's functions do not agree."""
    return np.where(n == 0, 0, function(np.where(n == 0, 0, n - 1), *others))


def _legendre(n: Value, x: Value) -> Any:
    """eval_gegenbauer(n - 1, 1.5, x)"""
    return _lower(sc.eval_gegenbauer, np.maximum(n, -n - 1), 1.5, x)


def _chebyt(n: Value, x: Value) -> Any:
    """n * eval_chebyu(n - 1, x)"""
    return abs(n) * _lower(sc.eval_chebyu, abs(n), x)


def _chebyu(n: Value, x: Value) -> Any:
    """2 * eval_gegenbauer(n - 1, 2, x)"""
    return 2 * np.sign(n + 1) * _lower(sc.eval_gegenbauer, abs(n + 1) - 1 + (n == -1), 2.0, x)


Special(sc.eval_legendre, n=None, x=_legendre)
Special(sc.eval_chebyt, n=None, x=_chebyt)
Special(sc.eval_chebyu, n=None, x=_chebyu)
Special(sc.eval_chebyc, n=None, x=lambda n, x: _chebyt(n, x / 2))
Special(sc.eval_chebys, n=None, x=lambda n, x: _chebyu(n, x / 2) / 2)
Special(sc.eval_sh_legendre, n=None, x=lambda n, x: 2 * _legendre(n, 2 * x - 1))
Special(sc.eval_sh_chebyt, n=None, x=lambda n, x: 2 * _chebyt(n, 2 * x - 1))
Special(sc.eval_sh_chebyu, n=None, x=lambda n, x: 2 * _chebyu(n, 2 * x - 1))
Special(sc.eval_hermite, n=None, x=lambda n, x: 2 * n * _lower(sc.eval_hermite, n, x))
Special(sc.eval_hermitenorm, n=None, x=lambda n, x: n * _lower(sc.eval_hermitenorm, n, x))
Special(sc.eval_laguerre, n=None, x=lambda n, x: -_lower(sc.eval_genlaguerre, n, 1.0, x))
Special(sc.eval_genlaguerre, n=None, alpha=None, x=lambda n, alpha, x: -_lower(sc.eval_genlaguerre, n, alpha + 1, x))
Special(
    sc.eval_gegenbauer,
    n=None,
    alpha=None,
    x=lambda n, alpha, x: 2 * alpha * _lower(sc.eval_gegenbauer, n, alpha + 1, x),
)
Special(
    sc.eval_jacobi,
    n=None,
    alpha=None,
    beta=None,
    x=lambda n, alpha, beta, x: (n + alpha + beta + 1) / 2 * _lower(sc.eval_jacobi, n, alpha + 1, beta + 1, x),
)
Special(
    sc.eval_sh_jacobi, n=None, p=None, q=None, x=lambda n, p, q, x: n * _lower(sc.eval_sh_jacobi, n, p + 2, q + 1, x)
)
