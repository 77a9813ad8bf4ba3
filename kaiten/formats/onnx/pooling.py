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
from .layers import batched, masked_product, merged


def _rank(s: Site) -> int:
    """That of a function whose name ends in it, as `max_pool2d` does."""
    return int(s.op.__name__[-2])


class _Window:
    def __init__(self, s: Site, x: Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> None:
        self.g, self.x = s.g, s.g.cast(x, s.dtype)
        self.rank = rank = _rank(s)
        self.covers_all = kernel == x.shape[-rank:] and padding in (0, (0,) * rank, "valid") and dilation == 1
        if self.covers_all:
            return
        self.kernel, self.dilations = sizes("", "", kernel, 1, rank), sizes("", "", dilation, 1, rank)
        self.strides = self.kernel if stride in (None, (), []) else sizes("", "", stride, 1, rank)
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


@converts_by_name(F.max_pool1d, F.max_pool2d, F.max_pool3d)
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


@converts_by_name(F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)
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


@converts_by_name(F.adaptive_avg_pool1d, F.adaptive_avg_pool2d, F.adaptive_avg_pool3d)
def _adaptive_average(s: Site, a: Any) -> Any:
    g, rank, ndim, x = s.g, _rank(s), len(s.shape), s.g.cast(a.x, s.dtype)
    if s.shape[-rank:] == (1,) * rank:
        return batched(g, x, rank + 2, g.GlobalAveragePool)
    for axis in range(ndim - rank, ndim):  # a matrix (m, n) averages each in its turn, as the last but one
        starts, stops = _adaptive_windows(s, a.x.shape[axis], s.shape[axis])
        cells = g.Range(*(g.cast(number, np.int64) for number in (0, a.x.shape[axis], 1)))
        inside = g.And(g.LessOrEqual(starts, cells), g.Less(cells, stops))
        ones, order = g.Cast(inside, to=element_type(s.dtype)), list(range(ndim))
        order[axis], order[-2] = order[-2], order[axis]
        shares = g.Div(ones, g.ReduceSum(ones, g.integers([1])))
        x = g.Transpose(masked_product(s, shares, inside, g.Transpose(x, perm=order)), perm=order)
    return x


@converts_by_name(F.adaptive_max_pool1d, F.adaptive_max_pool2d, F.adaptive_max_pool3d)
def _adaptive_max(s: Site, a: Any) -> Any:
    g, rank, ndim, x = s.g, _rank(s), len(s.shape), s.g.cast(a.x, s.dtype)
    if a.return_indices:
        return NotImplemented
    if s.shape[-rank:] == (1,) * rank:
        return batched(g, x, rank + 2, g.GlobalMaxPool)
    zero, one = g.cast(0, np.int64), g.cast(1, np.int64)
    for axis in range(ndim - rank, ndim):  # a short window repeats its last cell
        starts, stops = _adaptive_windows(s, a.x.shape[axis], s.shape[axis])
        steps = g.Range(zero, g.ReduceMax(g.Sub(stops, starts), keepdims=0), one)
        cells = g.Gather(x, g.Min(g.Add(starts, steps), g.Sub(stops, one)), axis=axis)
        x = g.ReduceMax(cells, g.integers([axis + 1]), keepdims=0)
    return x


def _adaptive_windows(s: Site, length: Any, count: Any) -> tuple[Any, Any]:
    """Where each starts and stops, as columns."""
    g, (zero, one, n, m) = s.g, (s.g.cast(number, np.int64) for number in (0, 1, length, count))
    edges = g.Mul(g.Unsqueeze(g.Range(zero, m, one), g.integers([1])), n)
    return g.Div(edges, m), g.Div(g.Add(g.Add(edges, n), g.Sub(m, one)), m)


@converts_by_name(F.max_unpool1d, F.max_unpool2d, F.max_unpool3d)
def _max_unpool(s: Site, a: Any) -> Any:
    """ONNX's own `MaxUnpool` counts cells through the whole batch, and runtimes differ over its `output_shape`."""
    g, shape = s.g, s.g.integers(s.shape)
    parts = g.Expand(g.cast(0, s.dtype), shape), g.cast(a.indices, np.int64), g.cast(a.x, s.dtype)
    flat = [merged(g, part, -_rank(s), len(s.shape)) for part in parts]
    return g.Reshape(g.ScatterElements(*flat, axis=-1), shape)
