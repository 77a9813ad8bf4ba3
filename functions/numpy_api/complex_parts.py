"""The parts of complex numbers. Gradients travel conjugated inside a backward pass: see `kaiten.core.tape.walk`."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.tape import Call
from kaiten.core.views import Viewing
from kaiten.support.types import Plain, Value

from ..operators.dispatch import RAGGED, implements


class Part(Viewing):
    """`.real` or `.imag` of a complex array."""

    whole_elements = False

    def __init__(self, part: str) -> None:
        self.part = part

    @property
    def name(self) -> str:
        return self.part

    def forward(self, call: Call, z: Plain) -> Any:
        return getattr(z, self.part)

    def backward(self, call: Call, grad: Value) -> Value:
        return grad if self.part == "real" else -1j * grad

    def usage(self, call: Call, used: Plain) -> Any:
        return used


@implements(np.real)
def real(val: NdArray) -> NdArray:
    return Part("real")(val) if val.dtype.kind == "c" else val


@implements(np.imag)
def imag(val: Any) -> Any:
    return Part("imag")(val) if val.dtype.kind == "c" else np.where(False, val, 0)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag, z.real)
    return np.rad2deg(radians) if deg else radians


@implements(np.real_if_close)
def real_if_close(a: NdArray, tol: float = 100) -> NdArray:
    return a if np.real_if_close(a.data, tol).dtype.kind == "c" else a.real


RAGGED.add(np.real_if_close)
