"""`F.pad` as layers. `padding` is one width for all sides, or (left, right, top, bottom, front, back)."""

from typing import ClassVar

import numpy as np

from .. import functions as F
from ..core.array import NdArray
from ..functions.reshaping import integers
from ..guards.arguments import Size
from ..support.types import ArrayLike
from .module import Module


class _Pad(Module):
    mode: ClassVar[str]
    rank: ClassVar[int]
    value: float | None = None

    def __init_subclass__(cls, mode: str = "constant", rank: int = 0) -> None:
        super().__init_subclass__()
        if rank:
            cls.mode, cls.rank = mode, rank
            cls.__doc__ = f"`F.pad` in mode {mode!r} on the last {['axis', 'two axes', 'three axes'][rank - 1]}."

    def __init__(self, padding: Size) -> None:
        name, sides = type(self).__name__, 2 * self.rank
        self.padding = integers(name, "padding", padding if np.ndim(padding) else [padding] * sides)
        if len(self.padding) != sides:
            raise ValueError(f"{name}: padding must be one integer or {sides} of them, got {padding!r}")

    def forward(self, x: ArrayLike) -> NdArray:
        return F.pad(x, self.padding, self.mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: Size, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ZeroPad1d(_Pad, rank=1):
    pass


class ZeroPad2d(_Pad, rank=2):
    pass


class ZeroPad3d(_Pad, rank=3):
    pass


class ConstantPad1d(_ConstantPad, rank=1):
    pass


class ConstantPad2d(_ConstantPad, rank=2):
    pass


class ConstantPad3d(_ConstantPad, rank=3):
    pass


class ReflectionPad1d(_Pad, mode="reflect", rank=1):
    pass


class ReflectionPad2d(_Pad, mode="reflect", rank=2):
    pass


class ReflectionPad3d(_Pad, mode="reflect", rank=3):
    pass


class ReplicationPad1d(_Pad, mode="replicate", rank=1):
    pass


class ReplicationPad2d(_Pad, mode="replicate", rank=2):
    pass


class ReplicationPad3d(_Pad, mode="replicate", rank=3):
    pass


class CircularPad1d(_Pad, mode="circular", rank=1):
    pass


class CircularPad2d(_Pad, mode="circular", rank=2):
    pass


class CircularPad3d(_Pad, mode="circular", rank=3):
    pass
