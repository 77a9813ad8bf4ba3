"""Polynomials, with the highest power first.

NumPy drops leading zeros from a product and from a remainder. They stay here, since they have a derivative too.
"""

import warnings
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.function import Op
from kaiten.core.peeking import constant
from kaiten.core.tape import Call
from kaiten.guards.arguments import inexact, integer
from kaiten.support.types import ArrayLike, Plain, Value
from kaiten.transforms.batching import batch_rule

from ..operators.dispatch import RAGGED, implements


def _coefficients(op: str, p: ArrayLike) -> Any:
    x = np.atleast_1d(asarray(p))
    if x.ndim > 1:
        raise ValueError(f"{op}: needs a vector of coefficients, got shape {x.shape}")
    return x


@implements(np.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> Any:
    at = asarray(x)
    y: Any = np.zeros_like(at)
    for coefficient in asarray(p):
        y = y * at + coefficient
    return y


@implements(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    if x.ndim != 1:
        raise ValueError(f"vander: needs a vector, got shape {x.shape}")
    powers = np.arange(len(x) if N is None else integer("vander", "N", N, 0))
    return asarray(x, np.promote_types(x.dtype, int))[:, None] ** (powers if increasing else powers[::-1])


def _aligned(op: str, *polynomials: ArrayLike) -> list[Any]:
    ps = [_coefficients(op, p) for p in polynomials]
    return [np.pad(p, (max(map(len, ps)) - len(p), 0)) for p in ps]


implements(np.polyadd)(lambda a1, a2: np.add(*_aligned("polyadd", a1, a2)))
implements(np.polysub)(lambda a1, a2: np.subtract(*_aligned("polysub", a1, a2)))
implements(np.polymul)(lambda a1, a2: np.convolve(_coefficients("polymul", a1), _coefficients("polymul", a2)))


@implements(np.polydiv)
def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Any, Any]:
    rest, divisor = inexact(_coefficients("polydiv", u)), inexact(_coefficients("polydiv", v))
    rest, quotient = rest.astype(np.result_type(rest, divisor)), []
    zero = np.zeros_like(rest, shape=1)
    while len(rest) >= len(divisor):
        quotient.append(rest[:1] / divisor[0])
        rest = rest[1:] - np.pad(quotient[-1] * divisor[1:], (0, len(rest) - len(divisor)))
    return np.concatenate(quotient or [zero]), rest if len(rest) else zero


@implements(np.polyder)
def polyder(p: ArrayLike, m: int = 1) -> Any:
    y = _coefficients("polyder", p)
    for _ in range(integer("polyder", "m", m, 0)):
        y = y[:-1] * np.arange(len(y) - 1, 0, -1)
    return y


@implements(np.polyint)
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Any:
    y, constants = _coefficients("polyint", p), _coefficients("polyint", 0.0 if k is None else k)
    if 1 != len(constants) < integer("polyint", "m", m, 0):
        raise ValueError(f"polyint: k must be one number or {m} of them, got {len(constants)}")
    for i in range(m):
        y = np.append(y / np.arange(len(y), 0, -1), constants[i % len(constants)])
    return y


@implements(np.poly)
def poly(seq_of_zeros: NdArray) -> Any:
    x = inexact(np.atleast_1d(seq_of_zeros))
    if x.ndim > 1 and not (x.ndim == 2 and x.shape[0] == x.shape[1] > 0):
        raise ValueError(f"poly: needs a vector or a square matrix, got shape {x.shape}")
    if not x.size:
        return x.real.sum() + 1
    y, zeros = np.ones_like(x, shape=1), x if x.ndim == 1 else np.linalg.eigvals(constant(x))
    for zero in zeros:
        y = np.pad(y, (0, 1)) - np.pad(zero * y, (1, 0))
    if y.dtype.kind == "c" and np.array_equal(np.sort(zeros), np.sort(zeros.conj())):
        y = y.real.copy()
    if x.ndim == 1:
        return y
    # Eigenvalues give the more accurate numbers, but have no derivative where they repeat. Traces have one everywhere.
    terms, product = [np.ones((), x.dtype)], x
    for k in range(1, len(x) + 1):
        terms.append(-product.trace() / k)
        product = x @ product + terms[-1] * x
    smooth = np.stack(terms) if y.dtype.kind == "c" else np.stack(terms).real
    return y + (smooth - constant(smooth))


class Roots(Op):
    """The roots that NumPy has `found`. Each moves so that the polynomial stays 0 there."""

    keeps_inputs = keeps_output = True

    def __init__(self, found: Plain) -> None:
        self.found = found

    def forward(self, call: Call, p: Plain) -> Any:
        return self.found.copy()

    def backward(self, call: Call, grad: Value) -> Value:
        """the coefficient of x ** k gets -g * y ** k / p'(y), summed over the roots"""
        (p,), y = call.inputs, call.output
        slopes = np.where(grad == 0, 1, 0) * (np.polyval(np.polyder(p), y) == 0) + np.polyval(np.polyder(p), y)
        return (-grad / slopes) @ np.vander(y, len(p))


batch_rule.register(Roots, lambda op, batch: NotImplemented)  # `roots` has read the numbers, and so is in a loop


@implements(np.roots)
def roots(p: NdArray) -> NdArray:
    x = _coefficients("roots", p)
    return Roots(np.roots(x.data))(x)


RAGGED.update([np.poly, np.roots])


@implements(np.polyfit)
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike = None,
    cov: bool | str = False,
) -> Any:
    at, values, terms = inexact(x), inexact(y), integer("polyfit", "deg", deg, 0) + 1
    weights = inexact(np.ones(at.shape) if w is None else w)
    if not (at.ndim == 1 and at.size and values.ndim < 3 and at.shape == values.shape[:1] == weights.shape):
        raise TypeError(f"polyfit: shapes {at.shape} of x, {values.shape} of y and {weights.shape} of w do not fit")
    rcond = len(at) * np.finfo(at.dtype).eps if rcond is None else rcond
    per_row = (slice(None), *[None] * (values.ndim - 1))
    design = vander(at, terms) * weights[:, None]
    scale = np.linalg.norm(design, axis=0)  # columns of one length make a better conditioned matrix
    design = design / scale
    fit, residuals, rank, singular_values = np.linalg.lstsq(design, values * weights[per_row], rcond)
    fit = fit / scale[per_row]
    if full:
        return fit, residuals, rank, singular_values, rcond
    if rank != terms:
        warnings.warn("polyfit: the fit is poorly conditioned", np.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return fit
    if cov != "unscaled" and len(at) <= terms:
        raise ValueError(f"polyfit: scaling the covariance needs more than {terms} points, got {len(at)}")
    spread = np.linalg.inv(design.T @ design) / np.outer(scale, scale)
    variance = 1 if cov == "unscaled" else residuals / (len(at) - terms)
    return fit, (spread if values.ndim == 1 else spread[..., None]) * variance


RAGGED.add(np.polyfit)  # the residuals are empty if the rank falls short
