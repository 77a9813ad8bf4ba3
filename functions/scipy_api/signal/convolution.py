"""Convolutions and correlations of whole arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal

from kaiten.core.array import asarray
from kaiten.core.table import METHODS
from kaiten.guards.arguments import axes_of, choice

from ...operators.dispatch import NoRuleError, implements
from ..sliding import Convolution
from ..standing import has_ndarray, standing_for

MODES = "full", "valid", "same"


def _operands(op: str, in1: Any, in2: Any, mode: str, ndim: int | None = None) -> list[Any]:
    choice(op, "mode", mode, MODES)
    a, b = asarray(in1), asarray(in2)
    if a.ndim != b.ndim or ndim not in (None, a.ndim):
        raise ValueError(
            f"{op}: needs two arrays with {ndim or 'equally many'} axes, got shapes {a.shape} and {b.shape}"
        )
    if (dtype := np.result_type(a.dtype, b.dtype)).kind not in "fc":
        raise NoRuleError("integers have no derivative")
    return [a.astype(dtype, copy=False), b.astype(dtype, copy=False)]


def _centre(y: Any, shape: Sequence[int]) -> Any:
    return y[(..., *[slice((m - n) // 2, (m - n) // 2 + n) for m, n in zip(y.shape[y.ndim - len(shape) :], shape)])]


def _convolved(op: str, a: Any, b: Any, count: int, mode: str, method: str) -> Any:
    """Along the last `count` axes. For "same" the result is still the full one."""
    lengths = list(zip(a.shape[a.ndim - count :], b.shape[b.ndim - count :]))
    if any(0 in pair for pair in lengths):
        raise ValueError(f"{op}: needs arrays that are not empty, got shapes {a.shape} and {b.shape}")
    if mode == "valid" and any(m < n for m, n in lengths):
        if any(m > n for m, n in lengths):
            raise ValueError(f"{op}: for 'valid', one of shapes {a.shape} and {b.shape} must hold the other")
        a, b = b, a
    return Convolution(count, "valid" if mode == "valid" else "full", method)(a, b) if count else a * b


@implements(scipy.signal.convolve)
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    a, b = _operands("convolve", in1, in2, mode)
    y = _convolved("convolve", a, b, a.ndim, mode, choice("convolve", "method", method, ("auto", "direct", "fft")))
    return _centre(y, a.shape) if mode == "same" else y


@implements(scipy.signal.correlate)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return convolve(in1, np.flip(asarray(in2)).conj(), mode, method)


def _by_transform(method: str, in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    a, b = _operands(op := f"{method}convolve", in1, in2, mode)
    shape, axes = a.shape, [k for k in axes_of(op, axes, a.shape) if 1 not in (a.shape[k], b.shape[k])]
    last = range(-len(axes), 0)
    y = _convolved(op, np.moveaxis(a, axes, last), np.moveaxis(b, axes, last), len(axes), mode, method)
    return _centre(np.moveaxis(y, last, axes), shape) if mode == "same" else np.moveaxis(y, last, axes)


implements(scipy.signal.fftconvolve)(functools.partial(_by_transform, "fft"))
implements(scipy.signal.oaconvolve)(functools.partial(_by_transform, "oa"))


def _in_the_plane(op: str, in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    a, b = _operands(op, in1, in2, mode, 2)
    paddings = dict(fill="constant", pad="constant", wrap="wrap", circular="wrap", symm="symmetric")
    padding = (paddings := paddings | dict(symmetric="symmetric"))[choice(op, "boundary", boundary, paddings)]
    if op == "correlate2d" and mode == "valid" and a.size < b.size and a.dtype.kind == "c":
        raise NoRuleError("SciPy conjugates the smaller of two complex inputs here, so pass that one second")
    b, is_late = (b[::-1, ::-1].conj(), 1) if op == "correlate2d" else (b, 0)
    if mode != "valid" and b.size:
        widths = [(n - 1, n - 1) if mode == "full" else ((n - is_late) // 2, (n - 1 + is_late) // 2) for n in b.shape]
        a = np.pad(a, widths, padding, **dict(constant_values=fillvalue) if padding == "constant" else {})  # type: ignore[call-overload]
    return _convolved(op, a, b, 2, "valid", "direct")


implements(scipy.signal.convolve2d)(functools.partial(_in_the_plane, "convolve2d"))
implements(scipy.signal.correlate2d)(functools.partial(_in_the_plane, "correlate2d"))


def _contracted(a: Any, b: Any, mode: str, axes: Any, dot_axes: Any) -> Any:
    """The result has the other axes of `a`, then those of `b`, and then the convolved ones."""
    count, summed = len(axes[0]), len(dot_axes[0])
    if len(axes[1]) != count or [a.shape[k] for k in dot_axes[0]] != [b.shape[k] for k in dot_axes[1]]:
        raise ValueError(f"convolve: axes={axes} and dot_axes={dot_axes} do not fit shapes {a.shape} and {b.shape}")
    a, b = (np.moveaxis(x, [*dot_axes[i], *axes[i]], range(-summed - count, 0)) for i, x in enumerate((a, b)))
    a = a[(..., *[None] * (b.ndim - summed - count), *[slice(None)] * (summed + count))]
    y = _convolved("convolve", a, b, count, choice("convolve", "mode", mode, MODES), "direct")
    y = y.sum(tuple(range(-summed - count, -count)))
    return _centre(y, a.shape[a.ndim - count :]) if mode == "same" else y


def _convolve(
    in1: Any, in2: Any, mode: str = "full", method: str = "auto", *, axes: Any = None, dot_axes: Any = None
) -> Any:
    """Beside SciPy's arguments it takes the two that HIPS autograd has: which axes to convolve, and which to sum."""
    is_plain = not has_ndarray((in1, in2))
    if axes is None and dot_axes is None:
        args = in1, in2, mode, method
        return scipy.signal.convolve(*args) if is_plain else METHODS["function"](scipy.signal.convolve, (), args, {})
    choice("convolve", "with axes or dot_axes, method", method, ("auto", "direct"))
    a, b = asarray(in1), asarray(in2)
    y = _contracted(a, b, mode, [range(a.ndim)] * 2 if axes is None else axes, dot_axes or ((), ()))
    return y.data if is_plain else y


STAND_INS = dict(convolve=standing_for(scipy.signal.convolve, _convolve))
