"""The convolution in any number of dimensions that every linear filter here comes down to."""

import math
from typing import Any

import numpy as np
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

from kaiten.core.kinds import Bilinear
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value
from kaiten.transforms.batching import Batch, batch_rule


class Convolution(Bilinear):
    """Convolves the last `count` axes of two arrays, whose other axes broadcast.

    The `mode` is "full", or "valid" if the second array is nowhere longer than the first. The `method` is SciPy's, or
    "oa" for overlap-add.
    """

    def __init__(self, count: int, mode: str, method: str = "direct") -> None:
        self.count, self.mode, self.method = count, mode, method

    def flipped(self, x: Value) -> Value:
        return x[(..., *[slice(None, None, -1)] * self.count)]

    def forward(self, call: Call, a: Plain, b: Plain) -> Any:
        ndim, dtype, method = max(a.ndim, b.ndim), np.result_type(a, b), self.method
        a, b = (np.asarray(x, dtype)[(None,) * (ndim - x.ndim)] for x in (a, b))
        first, axes = (0,) * (ndim - self.count), range(ndim - self.count, ndim)
        if not (a.size and b.size):  # an empty stack
            method = "direct"
        elif method == "auto":
            method = scipy.signal.choose_conv_method(a[first], b[first], self.mode)
        if method != "direct":
            return (scipy.signal.oaconvolve if method == "oa" else scipy.signal.fftconvolve)(a, b, "full", axes)[
                (..., *[slice(n - 1, m) if self.mode == "valid" else slice(None) for m, n in self.lengths(a, b)])
            ]
        if ndim == 1:
            return np.convolve(a, b, self.mode)  # type: ignore[call-overload]
        if self.mode == "full":
            a, b = sorted([a, b], key=lambda x: -math.prod(x.shape[axes[0] :]))
            a = np.pad(a, [(0, 0)] * len(first) + [(n - 1, n - 1) for _, n in self.lengths(a, b)])
        windows = sliding_window_view(a, b.shape[axes[0] :], tuple(axes))
        places, taps = range(self.count), range(self.count, 2 * self.count)
        return np.einsum(windows, [..., *places, *taps], self.flipped(b).copy(), [..., *taps], [..., *places])

    def lengths(self, a: Plain, b: Plain) -> list[tuple[int, int]]:
        return list(zip(a.shape[-self.count :], b.shape[-self.count :]))

    def backward(self, call: Call, grad: Value) -> Any:
        """each input gets the convolution of g with the other, reversed"""
        (a, b), (need_a, need_b) = call.inputs, call.parents
        full, valid = (Convolution(self.count, mode, self.method) for mode in ("full", "valid"))
        if self.mode == "full":
            return need_a and valid(grad, self.flipped(b)), need_b and valid(grad, self.flipped(a))
        return need_a and full(grad, self.flipped(b)), need_b and valid(self.flipped(a), grad)


@batch_rule.register
def _convolution(op: Convolution, batch: Batch) -> Any:
    return op(*batch.aligned(batch.result.ndim))
