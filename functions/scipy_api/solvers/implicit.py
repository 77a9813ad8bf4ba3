"""Implicit differentiation: how the `x` at which `residual(x)` is 0 moves with what else the residual depends on.

With J the residual's Jacobian at the root, held constant, each step `x -= J⁻¹ residual(x)` makes one more order of
derivatives exact. The first is the implicit function theorem. Only the residual's change counts, so `x` stays put.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, gcrotmk

from kaiten.core.array import asarray, plain
from kaiten.core.function import Op
from kaiten.core.interpreter import EAGER, mode, under
from kaiten.core.peeking import constant, rarely
from kaiten.core.recording import recording
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batching
from kaiten.transforms.derivatives import Run
from kaiten.transforms.jacobians import jacobian

from .changes import ORDER, change, remainder

Map = Callable[[Any], Any]

LARGEST_DENSE = 2000  # with more unknowns, the Jacobian is only ever multiplied by
SINGULAR = "the Jacobian of its equations is singular or not finite at the solution"


class NoDerivative(Exception):
    """With the reason."""


class KrylovSolve(Op):
    """`J⁻¹ b`, from the products with J and with its transpose."""

    def __init__(self, name: str, products: Sequence[Map]) -> None:
        self.solver, self.products = name, products

    def forward(self, call: Call, b: Plain) -> Any:
        matrix = LinearOperator((len(b), len(b)), self.products[0], dtype=b.dtype)
        with np.errstate(all="ignore"):
            x, failed = gcrotmk(matrix, b, rtol=np.finfo(b.dtype).eps ** 0.6, maxiter=max(len(b) // 10, 100))
        if failed:
            raise RuntimeError(f"{self.solver}: the linear equations for its derivative did not converge")
        return x.copy()

    def backward(self, call: Call, grad: Value) -> Value:
        """the solution of the transposed equations for g"""
        x = KrylovSolve(self.solver, self.products[::-1])(grad)
        return x if call.is_recorded else plain(x)


def _inverse(name: str, residual: Map, x: Any) -> Map:
    """The function `b -> J⁻¹ b`, for the constant Jacobian at the vector `x`."""
    with recording(False):
        if x.size > 16:
            run = Run(name, residual, [x])
            # Equations that are independent of each other have a diagonal J, which one random vector shows.
            probe = np.random.default_rng(0).uniform(1, 2, x.size) * (1 + 1j if x.dtype.kind == "c" else 1)
            sums, weighted = (constant(run.pull([seed], False)[0]) for seed in (np.ones_like(probe), probe))
            if not rarely(~(abs(weighted - sums * probe) < 64 * np.finfo(x.dtype).eps * abs(weighted))):
                return lambda b: b / sums.conj()
            is_mapped = any(isinstance(each, Batching) for each in mode.get().stack())
            if x.size > LARGEST_DENSE and x.dtype.kind == "f" and not is_mapped:
                run = under(EAGER, Run, name, residual, [plain(x)])
                ways = run.push, run.pull
                return KrylovSolve(name, [lambda v, way=way: under(EAGER, _product, way, v) for way in ways])
        matrix = constant(jacobian(residual)(x))
        with np.errstate(all="ignore"):  # so that the units of the equations and of the unknowns do not matter
            matrix = matrix / (rows := abs(matrix).max(1, keepdims=True))
            matrix = matrix / (columns := abs(matrix).max(0, keepdims=True))
        if rarely(~np.isfinite(matrix)):
            raise NoDerivative(SINGULAR)
        try:
            inverse = np.linalg.inv(matrix)
        except np.linalg.LinAlgError:
            raise NoDerivative(SINGULAR) from None
        if rarely(abs(inverse) * np.finfo(inverse.dtype).eps > 1e-3):
            raise NoDerivative(SINGULAR)
        inverse = inverse / columns.T / rows.T
    return lambda b: inverse @ b


def _product(way: Any, v: Plain) -> Any:
    return plain(way([v], False)[0])


def following(name: str, residual: Map, x: Any, inverse: Map | None = None) -> Any:
    """The vector `x`, at which `residual` is 0, on the tape."""
    if not (first := asarray(residual(asarray(x).copy()))).requires_grad:
        return x
    inverse = inverse or _inverse(name, residual, x)
    x = x - (step := inverse(change(first)))
    for _ in range(ORDER - 1):
        x = x - inverse(change(residual(x.copy())))
    return x + remainder(name, step)


def root_near(name: str, residual: Map, x: Any) -> Any:
    """`following`, for a solver's answer. A step of Newton's method sharpens it, and shows whether it is a root."""
    with recording(False):
        first = constant(asarray(residual(asarray(x).copy())))
    if first.size != x.size:
        raise NoDerivative(f"it has {first.size} equations for {x.size} unknowns")
    with recording(False):
        step = constant(_inverse(name, residual, x)(first))
        if rarely(~(abs(step) <= 0.01 * (1 + abs(x)))):
            raise NoDerivative("it stopped far from a solution, or at a jump or a kink; try tighter tolerances")
        inverse = _inverse(name, residual, x := x - step)
        before, after = abs(step).max(), abs(constant(inverse(residual(asarray(x).copy())))).max()
    noise = 100 * np.sqrt(np.finfo(first.dtype if first.dtype.kind in "fc" else x.dtype).eps) * (1 + abs(x).max())
    if rarely(~((after <= 0.9 * before) | (after <= noise))):
        raise NoDerivative("it stopped at a jump or a kink")
    return following(name, residual, x, inverse)
