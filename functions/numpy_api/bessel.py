"""`np.i0`, whose derivatives are sums of the modified Bessel functions of higher orders. NumPy has none of those."""

import math
from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.kinds import Elementwise
from kaiten.core.tape import Call
from kaiten.guards.arguments import real
from kaiten.support.types import ArrayLike, Plain, Value

from ..operators.arithmetic import saturating
from ..operators.dispatch import implements

FAR = 25  # from here on, the asymptotic series reaches float64's precision before it starts to diverge


class ModifiedBessel(Elementwise):
    keeps_inputs = True

    def __init__(self, order: int) -> None:
        self.order = order

    def forward(self, call: Call, x: Plain) -> Any:
        if not (n := self.order):
            return np.i0(x)
        size = np.abs(x, dtype=float)
        near, far = np.minimum(size, FAR), np.clip(size, FAR, 1e3)
        rising = falling = np.ones_like(size)
        for k in range(50, 0, -1):  # every term is positive, so nothing cancels
            rising = 1 + rising * (near * near / 4) / (k * (k + n))
        for k in range(25, 0, -1):
            falling = 1 + falling * ((2 * k - 1) ** 2 - 4 * n * n) / (8 * k * far)
        root = np.exp(far / 2)  # the result is finite a little beyond where exp(x) is
        y = np.where(
            size < FAR, rising * (near / 2) ** n / math.factorial(n), falling * root / np.sqrt(2 * np.pi * far) * root
        )
        return (y * np.sign(x) ** (n % 2)).astype(x.dtype)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g times the mean of the functions of the next lower and the next higher order"""
        (x,), n = call.inputs, self.order
        slope = ModifiedBessel(n + 1)(x) if not n else ModifiedBessel(n - 1)(x) / 2 + ModifiedBessel(n + 1)(x) / 2
        return saturating(grad, slope if isinstance(x, NdArray) else slope.data)


@implements(np.i0)
def i0(x: ArrayLike) -> NdArray:
    return ModifiedBessel(0)(real("i0", x))
