"""`np.fft`. Every transform comes down to the complex one along one axis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.kinds import AlongAxis
from kaiten.core.tape import Call
from kaiten.guards.arguments import axis_of, choice, integer
from kaiten.support.types import Plain, Value

from ..operators.dispatch import implements
from .joining import along

OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


class Fourier(AlongAxis):
    """The transform's matrix is symmetric, so it is its own derivative."""

    def __init__(self, transform: Callable[..., Plain], axis: int, norm: str | None) -> None:
        self.transform, self.axis, self.norm = transform, axis, norm

    @property
    def name(self) -> str:
        return self.transform.__name__

    def forward(self, call: Call, x: Plain) -> Plain:
        return self.transform(x, axis=self.axis, norm=self.norm)

    def backward(self, call: Call, grad: Value) -> Value:
        return self(grad)


def _resized(a: Any, n: int | None, axis: int) -> tuple[Any, int]:
    """`a` cut, or padded with zeros, to `n` along `axis`; and that axis, counted from the front."""
    axis = axis_of("fft", axis, a.shape)
    missing = integer("fft", "the number of points", a.shape[axis] if n is None else n, 1) - a.shape[axis]
    if missing > 0:
        return np.pad(a, [(0, missing * (k == axis)) for k in range(a.ndim)]), axis
    return a[along(axis, slice(n))] if missing else a, axis


@implements(np.fft.fft)
def fft(a: NdArray, n: int | None = None, axis: int = -1, norm: str | None = None) -> NdArray:
    a, axis = _resized(a, n, axis)
    return Fourier(np.fft.fft, axis, norm)(a)


@implements(np.fft.ifft)
def ifft(a: NdArray, n: int | None = None, axis: int = -1, norm: str | None = None) -> NdArray:
    a, axis = _resized(a, n, axis)
    return Fourier(np.fft.ifft, axis, norm)(a)


@implements(np.fft.rfft)
def rfft(a: NdArray, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    if a.dtype.kind == "c":
        raise TypeError(f"rfft: needs real input, got {a.dtype}")
    spectrum = fft(a, n, axis, norm)
    return _resized(spectrum, spectrum.shape[axis] // 2 + 1, axis)[0]


@implements(np.fft.irfft)
def irfft(a: NdArray, n: int | None = None, axis: int = -1, norm: str | None = None) -> NdArray:
    n = integer("irfft", "the number of points", 2 * a.shape[axis] - 2 if n is None else n, 1)
    half, axis = _resized(a, n // 2 + 1, axis)
    counts = np.where(2 * np.arange(n // 2 + 1) % n, 2, 1)  # most frequencies stand for their mirror image too
    return ifft(half * counts.astype(np.int8).reshape(-1, *[1] * (a.ndim - axis - 1)), n, axis, norm).real.copy()


@implements(np.fft.hfft)
def hfft(a: NdArray, n: int | None = None, axis: int = -1, norm: str | None = None) -> NdArray:
    return irfft(a.conj(), n, axis, OPPOSITE_NORM[choice("hfft", "norm", norm, OPPOSITE_NORM)])


@implements(np.fft.ihfft)
def ihfft(a: NdArray, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    return rfft(a, n, axis, OPPOSITE_NORM[choice("ihfft", "norm", norm, OPPOSITE_NORM)]).conj()


def _over_axes(others: Callable[..., Any], last: Callable[..., Any], default_axes: Sequence[int] | None) -> Any:
    def transform(a: NdArray, s: Sequence[int] | None = None, axes: Any = default_axes, norm: str | None = None) -> Any:
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        if s is not None and len(s) != len(axes):
            raise ValueError(f"fft: s={s} and axes={axes} differ in length")
        lengths = [None] * len(axes) if s is None else [a.shape[k] if n == -1 else n for n, k in zip(s, axes)]
        steps = list(zip([others] * (len(axes) - 1) + [last], lengths, axes))
        for step, n, axis in steps if last is irfft else steps[::-1]:  # the real end must meet the real numbers
            a = step(a, n, axis, norm)
        return a

    return transform


for _others, _last in [(fft, fft), (ifft, ifft), (fft, rfft), (ifft, irfft)]:
    implements(getattr(np.fft, f"{_last.__name__}2"))(_over_axes(_others, _last, (-2, -1)))
    implements(getattr(np.fft, f"{_last.__name__}n"))(_over_axes(_others, _last, None))
