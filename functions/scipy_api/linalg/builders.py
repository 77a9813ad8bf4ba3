"""Matrices with a structure, from the numbers that define them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from kaiten.core.array import asarray
from kaiten.core.peeking import rarely

from ...operators.dispatch import implements
from ..stacks import padded, picked


def _arranged(build: Callable[..., Any], *parts: Any, ndim: int = 1) -> Any:
    """What `build`, which only places its arguments' elements, makes of the last `ndim` axes of each of `parts`."""
    arrays = [x.reshape((1,) * (ndim - x.ndim) + x.shape) for x in map(asarray, parts)]
    stack, tickets, flat, count = np.broadcast_shapes(*[x.shape[:-ndim] for x in arrays]), [], [], 0
    for x in arrays:
        own = np.arange(np.prod(x.shape[-ndim:])).reshape(x.shape[-ndim:])
        tickets.append(own + count + 1)
        flat.append(np.broadcast_to(x, stack + own.shape).reshape(*stack, own.size))
        count += own.size
    return picked(np.concatenate(flat, -1), build(*tickets))


@implements(scipy.linalg.block_diag)
def block_diag(*arrs: Any) -> Any:
    return _arranged(scipy.linalg.block_diag, *arrs, ndim=2)


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Any:
    return _arranged(scipy.linalg.toeplitz, c, asarray(c).conj() if r is None else r)


@implements(scipy.linalg.circulant)
def circulant(c: Any) -> Any:
    return _arranged(scipy.linalg.circulant, c)


@implements(scipy.linalg.hankel)
def hankel(c: Any, r: Any = None) -> Any:
    return _arranged(scipy.linalg.hankel, c, *[r] * (r is not None))


@implements(scipy.linalg.leslie)
def leslie(f: Any, s: Any) -> Any:
    return _arranged(scipy.linalg.leslie, f, s)


@implements(scipy.linalg.convolution_matrix)
def convolution_matrix(a: Any, n: int, mode: str = "full") -> Any:
    return _arranged(functools.partial(scipy.linalg.convolution_matrix, n=n, mode=mode), a)


@implements(scipy.linalg.diagsvd)
def diagsvd(s: Any, M: int, N: int) -> Any:
    return _arranged(functools.partial(scipy.linalg.diagsvd, M=M, N=N), s)


@implements(scipy.linalg.companion)
def companion(a: Any) -> Any:
    if (a := np.atleast_1d(asarray(a))).shape[-1] < 2:
        raise ValueError(f"companion: needs at least 2 coefficients, got shape {a.shape}")
    if rarely(a[..., 0] == 0):
        raise ValueError("companion: the first coefficient must not be zero")
    first, size = -a[..., None, 1:] / a[..., None, :1], a.shape[-1] - 1
    return padded(first, 0, size - 1, -2) + np.eye(size, k=-1, dtype=first.dtype)


@implements(scipy.linalg.fiedler)
def fiedler(a: Any) -> Any:
    a = np.atleast_1d(asarray(a))
    return abs(a[..., None] - a[..., None, :])


@implements(scipy.linalg.khatri_rao)
def khatri_rao(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1]:
        raise ValueError(f"khatri_rao: needs matrices with equally many columns, got shapes {a.shape} and {b.shape}")
    products = a[..., None, :] * b[..., None, :, :]
    return products.reshape(*products.shape[:-3], a.shape[-2] * b.shape[-2], a.shape[-1])
