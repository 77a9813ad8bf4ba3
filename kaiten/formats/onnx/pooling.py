"""Converters for pooling.

Runtimes disagree about `ceil_mode`, so it is never used. Rounding up, and dropping a last window that holds only
padding, is the same at every size as rounding down with `min(padding + stride - 1, window - 1)` cells at the end.
"""

import math
from typing import Any

import numpy as np

from ... import functions as F
from ...guards.arguments import sizes
from .converting import Site, converts_by_name
from .graph import Tensor, element_type
from .layers import batched, masked_product


class _Window:
    def __init__(self, s: Site, x: Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> None:
        self.g, self.x = s.g, s.g.cast(x, s.dtype)
        self.rank = rank = 1 if s.op in (F.max_pool1d, F.avg_pool1d) else 2
        self.covers_all = kernel == x.shape[-rank:] and padding in (0, (0, 0), "valid") and dilation == 1
        if self.covers_all:
            return
        self.kernel, self.dilations = sizes("", "", kernel, 1, rank), sizes("", "", dilation, 1, rank)
        self.strides = self.kernel if stride is None else sizes("", "", stride, 1, rank)
        spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations)]
        self.before = self.after = sizes("", "", 0 if isinstance(padding, str) else padding, 0, rank)
        self.automatic = False
        if padding == "same":
            # ONNX's own "same" follows a free size, but runtimes get it wrong with gaps in or between the windows.
            self.automatic = max(self.dilations) == 1 and all(map(int.__ge__, self.kernel, self.strides))
            if not self.automatic:
                axes = zip(map(int, x.shape[-rank:]), self.strides, spans)
                totals = [max((-(-n // step) - 1) * step + span - n, 0) for n, step, span in axes]
                self.before, self.after = tuple(t // 2 for t in totals), tuple(t - t // 2 for t in totals)
        elif ceil and padding != "valid":
            self.after = tuple(min(p + step - 1, span - 1) for p, step, span in zip(self.before, self.strides, spans))

    def attributes(self, inside: bool = True) -> dict[str, Any]:
        pads = dict(auto_pad="SAME_UPPER") if self.automatic else dict(pads=self.before + self.after) if inside else {}
        return dict(kernel_shape=self.kernel, strides=self.strides, **pads)

    def pad(self, x: Any, value: float) -> Any:
        widths = self.g.integers([0, 0, *self.before, 0, 0, *self.after])
        return self.g.Pad(x, widths, self.g.cast(value, self.x.dtype))

    def apply(self, pool: Any) -> Any:
        return batched(self.g, self.x, self.rank + 2, pool)

    def mean(self, x: Any, count_padding: bool) -> Any:
        if self.covers_all:
            return self.g.GlobalAveragePool(x)
        return self.g.AveragePool(x, count_include_pad=int(count_padding), **self.attributes())


@converts_by_name(F.max_pool1d, F.max_pool2d)
def _max_pool(s: Site, a: Any) -> Any:
    g, w = s.g, _Window(s, a.x, a.kernel_size, a.stride, a.padding, a.dilation, a.ceil_mode)
    inside = w.covers_all or all(map(int.__lt__, w.before + w.after, w.kernel * 2))
    if not a.return_indices:
        if w.covers_all:
            return w.apply(g.GlobalMaxPool)
        return w.apply(
            lambda x: g.MaxPool(x if inside else w.pad(x, -np.inf), dilations=w.dilations, **w.attributes(inside))
        )
    if w.covers_all or not inside:
        return NotImplemented
    y, places = (
        w.apply(lambda x, i=i: g.MaxPool(x, dilations=w.dilations, outputs=2, **w.attributes())[i]) for i in (0, 1)
    )
    return y, g.Mod(places, g.ReduceProd(g.integers(a.x.shape[-w.rank :])))  # ONNX counts through the whole batch


@converts_by_name(F.avg_pool1d, F.avg_pool2d)
def _average_pool(s: Site, a: Any) -> Any:
    g, w = s.g, _Window(s, a.x, a.kernel_size, a.stride, a.padding, 1, a.ceil_mode)
    counts = not w.covers_all and a.count_include_pad and a.padding != "same" and any(w.before)

    def pool(x: Any) -> Any:
        if getattr(a, "divisor_override", None) is not None:
            cells = math.prod(sizes("", "", a.kernel_size, 1, w.rank))
            return g.Mul(w.mean(x, True), g.cast(cells / a.divisor_override, s.dtype))
        if not counts or w.before == w.after:
            return w.mean(x, counts)
        # Caffe counts the padding but not the overhang past it, so divide by the share of each window that is neither.
        lengths = g.Concat(
            g.integers([1, 1]), g.Add(g.Shape(x, start=2), g.integers([2 * p for p in w.before])), axis=0
        )
        overhang = [0] * w.rank + [after - before for before, after in zip(w.before, w.after)]
        ones = g.Cast(g.Expand(g.cast(1, np.int64), lengths), to=element_type(s.dtype))
        return g.Div(w.mean(x, True), g.AveragePool(ones, count_include_pad=1, pads=overhang, **w.attributes(False)))

    y, bounds = w.apply(pool), {"relu": [0], "relu6": [0, 6]}.get(getattr(a, "activation", ""))
    return y if bounds is None else g.Clip(y, *[g.cast(bound, s.dtype) for bound in bounds])


@converts_by_name(F.stochastic_pool2d)
def _stochastic_pool(s: Site, a: Any) -> Any:
    if a.training:
        return NotImplemented
    g, w, zero = s.g, _Window(s, a.x, a.kernel_size, a.stride, 0, 1, True), s.g.cast(0, s.dtype)
    mean = w.mean(w.x, True)
    return g.Where(g.Equal(mean, zero), zero, g.Div(w.mean(g.Mul(w.x, w.x), True), mean))


@converts_by_name(F.adaptive_avg_pool2d)
def _adaptive_pool(s: Site, a: Any) -> Any:
    g, old, x = s.g, a.x.shape[-2:], s.g.cast(a.x, s.dtype)
    if s.shape[-2:] == (1, 1):
        return batched(g, x, 4, g.GlobalAveragePool)

    others = list(range(len(s.shape) - 2))
    for length, count in zip(old, s.shape[-2:]):  # a matrix (count, length) averages the rows, and then the columns
        zero, one, n, m = (g.cast(number, np.int64) for number in (0, 1, length, count))
        cells, windows = g.Range(zero, n, one), g.Unsqueeze(g.Range(zero, m, one), g.integers([1]))
        started = g.Less(g.Mul(windows, n), g.Mul(g.Add(cells, one), m))
        inside = g.And(started, g.Less(g.Mul(cells, m), g.Mul(g.Add(windows, one), n)))
        ones = g.Cast(inside, to=element_type(s.dtype))
        x = masked_product(s, g.Div(ones, g.ReduceSum(ones, g.integers([1]))), inside, x)
        x = g.Transpose(x, perm=[*others, len(others) + 1, len(others)])
    return x
