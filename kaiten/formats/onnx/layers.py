"""Converters for the layers."""

from typing import Any

import numpy as np

from ... import functions as F
from ...guards.arguments import sizes
from .arithmetic import reduce
from .converting import Site, converts, converts_by_name
from .graph import Graph, Tensor, element_type


def _floats(s: Site, *xs: Any) -> list[Any]:
    return [x if x is None else s.g.cast(x, s.dtype) for x in xs]


def batched(g: Graph, x: Tensor, ndim: int, apply: Any) -> Any:
    """`apply(x)`, where `x` may lack its batch axis."""
    first = g.integers([0])
    return apply(x) if x.ndim == ndim else g.Squeeze(apply(g.Unsqueeze(x, first)), first)


def merged(g: Graph, x: Any, start: int, end: int) -> Any:
    """`x` with the axes from `start` to `end` as one. A length of -1 would be refused for an empty batch."""
    lengths = g.Shape(x, end=start), g.ReduceProd(g.Shape(x, start=start, end=end)), g.Shape(x, start=end)
    return g.Reshape(x, g.Concat(*lengths, axis=0), allowzero=1)


def masked_product(s: Site, weights: Any, allowed: Any, x: Any) -> Any:
    """`weights @ x`, where a NaN or an infinity in `x` reaches only the rows that are `allowed` to see it."""
    g, (zero, infinity) = s.g, _floats(s, 0, np.inf)
    finite = g.Less(g.Abs(x), infinity)
    hits = g.MatMul(*[g.Cast(flags, to=element_type(s.dtype)) for flags in (allowed, g.Not(finite))])
    return g.Where(g.Greater(hits, zero), g.MatMul(weights, x), g.MatMul(weights, g.Where(finite, x, zero)))


@converts(F._ops.Linear)
def _linear(s: Site, *inputs: Tensor) -> Any:
    return s.g.Gemm(*inputs, transB=1)


@converts_by_name(F.conv1d, F.conv2d, F.conv3d)
def _convolution(s: Site, a: Any) -> Any:
    x, weight, bias = _floats(s, a.x, a.weight, a.bias)
    rank = weight.ndim - 2
    strides, dilations = sizes("", "", a.stride, 1, rank), sizes("", "", a.dilation, 1, rank)
    if a.padding == "same":
        totals = [(k - 1) * d for k, d in zip(weight.shape[2:], dilations)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    else:
        pads = list(sizes("", "", 0 if a.padding == "valid" else a.padding, 0, rank)) * 2
    window = dict(kernel_shape=weight.shape[2:], strides=strides, dilations=dilations, pads=pads, group=a.groups)
    return batched(s.g, x, rank + 2, lambda x: s.g.Conv(x, weight, *[bias] * (bias is not None), **window))


@converts_by_name(F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)
def _transposed_convolution(s: Site, a: Any) -> Any:
    x, weight, bias = _floats(s, a.x, a.weight, a.bias)
    pairs = dict(strides=a.stride, dilations=a.dilation, pads=a.padding, output_padding=a.output_padding)
    window = {name: sizes("", "", value, 0, weight.ndim - 2) * (1 + (name == "pads")) for name, value in pairs.items()}
    if any(map(int.__ge__, window["output_padding"], window["strides"])):
        return NotImplemented
    inputs = [weight, bias][: 1 + (bias is not None)]
    return batched(s.g, x, weight.ndim, lambda x: s.g.ConvTranspose(x, *inputs, group=a.groups, **window))


@converts_by_name(F.unfold)
def _unfold(s: Site, a: Any) -> Any:
    g, (rows, columns) = s.g, sizes("", "", a.padding, 0)

    def unfold(x: Any) -> Any:
        x = g.Pad(x, g.integers([0, 0, rows, columns] * 2))
        settings = zip(*(sizes("", "", value, 1) for value in (a.kernel_size, a.dilation, a.stride)))
        for axis, (kernel, dilation, stride) in zip((-2, -1), settings):
            # Ends are counted from the back, so that they hold at any size.
            bounds = [(i * dilation, (i + 1 - kernel) * dilation or 2**62, axis, stride) for i in range(kernel)]
            taps = [g.Slice(x, *[g.integers([n]) for n in each]) for each in bounds]
            x = g.Concat(*[g.Unsqueeze(tap, g.integers([-3])) for tap in taps], axis=-3)
        return merged(g, merged(g, x, 4, 6), 1, 4)

    return batched(g, a.x, 4, unfold)


@converts_by_name(F.fold)
def _fold(s: Site, a: Any) -> Any:
    pairs = dict(strides=a.stride, dilations=a.dilation, pads=a.padding)
    window = {name: sizes("", "", value, 0) * (1 + (name == "pads")) for name, value in pairs.items()}
    shapes = s.g.integers(s.shape[-2:]), s.g.integers(sizes("", "", a.kernel_size, 1))
    return batched(s.g, a.x, 3, lambda x: s.g.Col2Im(x, *shapes, **window))


def _scale_and_shift(s: Site, a: Any) -> list[Any]:
    ones = np.ones(a.x.shape[1])
    return _floats(s, ones if a.weight is None else a.weight, 0 * ones if a.bias is None else a.bias)


@converts_by_name(F.instance_norm)
def _instance_norm(s: Site, a: Any) -> Any:
    if not a.use_input_stats:
        return NotImplemented
    return s.g.InstanceNormalization(*_floats(s, a.x), *_scale_and_shift(s, a), epsilon=float(a.eps))


@converts_by_name(F.batch_norm)
def _batch_norm(s: Site, a: Any) -> Any:
    g, (x,), (weight, bias) = s.g, _floats(s, a.x), _scale_and_shift(s, a)
    if not a.training:
        return g.BatchNormalization(x, weight, bias, *_floats(s, a.running_mean, a.running_var), epsilon=float(a.eps))
    axes, per_channel = [0, *range(2, x.ndim)], [-1] + [1] * (x.ndim - 2)
    centred = g.Sub(x, reduce(s, "Mean", x, axes, True))
    spread = g.Sqrt(g.Add(reduce(s, "Mean", g.Mul(centred, centred), axes, True), g.cast(a.eps, s.dtype)))
    return g.Add(g.Mul(g.Div(centred, spread), g.reshape(weight, per_channel)), g.reshape(bias, per_channel))


@converts_by_name(F.layer_norm)
def _layer_norm(s: Site, a: Any) -> Any:
    g, rank = s.g, np.size(a.normalized_shape)
    x, weight, bias = _floats(s, a.x, a.weight, a.bias)
    weight = weight or g.Expand(g.cast(1, s.dtype), g.integers(x.shape[-rank:]))
    return g.LayerNormalization(x, weight, *[bias] * (bias is not None), axis=-rank, epsilon=float(a.eps))


@converts_by_name(F.local_response_norm)
def _lrn(s: Site, a: Any) -> Any:
    if a.x.ndim != 4 or not a.size % 2 or min(a.alpha, a.beta) <= 0:  # ONNX centres an even window on the other side
        return NotImplemented
    return s.g.LRN(*_floats(s, a.x), size=a.size, alpha=float(a.alpha), beta=float(a.beta), bias=float(a.k))


@converts_by_name(F.leaky_relu)
def _leaky_relu(s: Site, a: Any) -> Any:
    return s.g.LeakyRelu(*_floats(s, a.x), alpha=float(a.negative_slope)) if a.negative_slope else NotImplemented


@converts_by_name(F.prelu)
def _prelu(s: Site, a: Any) -> Any:
    x, weight = _floats(s, a.x, a.weight)
    g, slopes = s.g, s.g.reshape(weight, [-1] + [1] * (x.ndim - 2) if x.ndim else [])
    if weight.value is None or not weight.value.all():  # a slope of 0 flattens -inf too
        zero, never = _floats(s, 0, -np.inf)
        x = g.Max(x, g.Where(g.Equal(slopes, zero), zero, never))
    return g.PRelu(x, slopes)


@converts_by_name(F.embedding)
def _embedding(s: Site, a: Any) -> Any:
    if getattr(a, "max_norm", None) is not None:
        return NotImplemented
    return s.g.Gather(*_floats(s, a.weight), s.g.cast(a.indices, np.int64))


@converts_by_name(F.rnn, F.gru, F.lstm)
def _recurrent(s: Site, a: Any) -> Any:
    g, size, first = s.g, s.shape[2], s.g.integers([0])
    options: Any
    op, gates, options = {
        F.rnn: ("RNN", [0], dict(activations=[getattr(a, "nonlinearity", "").capitalize()])),
        F.gru: ("GRU", [1, 0, 2], dict(linear_before_reset=1)),
        F.lstm: ("LSTM", [0, 3, 1, 2], {}),
    }[s.op]
    rows = np.add.outer(np.multiply(gates, size), np.arange(size)).ravel()

    def reordered(w: Any) -> Any:
        w = g.cast(np.zeros(len(rows)) if w is None else w, s.dtype)
        return g.Unsqueeze(g.Gather(w, g.constant(rows)), first) if w.value is None else g.constant(w.value[None, rows])

    states = _floats(s, *(a.state or (None, None) if s.op is F.lstm else [a.state]))
    biases = g.Concat(reordered(a.bias_ih), reordered(a.bias_hh), axis=1)
    weights = reordered(a.weight_ih), reordered(a.weight_hh), biases
    starts = [h and g.Unsqueeze(h, first) for h in states]
    every, *last = getattr(g, op)(
        *_floats(s, a.x), *weights, None, *starts, hidden_size=size, outputs=1 + len(states), **options
    )
    return g.Squeeze(every, g.integers([1])), *[g.Squeeze(h, first) for h in last]


@converts_by_name(F.scaled_dot_product_attention)
def _attention(s: Site, a: Any) -> Any:
    g, (q, k, v, zero, never) = s.g, _floats(s, a.query, a.key, a.value, 0, -np.inf)
    if a.dropout_p or a.enable_gqa:
        return NotImplemented
    factor = g.cast(int(q.shape[-1]) ** -0.5 if a.scale is None else a.scale, s.dtype)
    scores = g.MatMul(g.Mul(q, factor), g.Transpose(k, perm=[*range(k.ndim - 2), k.ndim - 1, k.ndim - 2]))
    if a.attn_mask is None and not a.is_causal:
        return g.MatMul(weights := g.Softmax(scores, axis=-1), v), weights
    allowed = g.Expand(g.cast(1, np.int64), g.integers([q.shape[-2] if a.is_causal else 1, k.shape[-2]]))
    allowed = g.Cast(g.Trilu(allowed, upper=0) if a.is_causal else allowed, to=element_type(bool))
    if a.attn_mask is not None:
        mask = a.attn_mask if isinstance(a.attn_mask, Tensor) else g.constant(a.attn_mask)
        if mask.dtype.kind != "b":
            scores, mask = g.Add(scores, added := g.cast(mask, s.dtype)), g.Not(g.Equal(added, never))
        allowed = g.And(allowed, mask)
    # Selecting, where adding would not, hides a NaN, and gives zeros to a query that may look nowhere.
    weights = g.Where(allowed, g.Softmax(g.Where(allowed, scores, never), axis=-1), zero)
    return masked_product(s, weights, allowed, v), weights


@converts_by_name(F.cross_entropy, F.nll_loss)
def _class_loss(s: Site, a: Any) -> Any:
    target = a.target if isinstance(a.target, Tensor) else s.g.constant(a.target)
    if target.dtype.kind == "f" or a.x.ndim < 2 or getattr(a, "label_smoothing", 0):
        return NotImplemented
    x, weight = _floats(s, a.x, a.weight)
    logs = s.g.LogSoftmax(x, axis=1) if s.op is F.cross_entropy else x
    if weight is not None:  # a class without weight costs nothing, though its score be -inf
        weightless = s.g.Equal(s.g.reshape(weight, [-1] + [1] * (x.ndim - 2)), zero := s.g.cast(0, s.dtype))
        logs = s.g.Where(weightless, zero, logs)
    inputs = logs, s.g.cast(target, np.int64), *[weight] * (weight is not None)
    return s.g.NegativeLogLikelihoodLoss(*inputs, ignore_index=a.ignore_index, reduction=a.reduction)


@converts_by_name(F.softmax_loss)
def _softmax_loss(s: Site, a: Any) -> Any:
    g, (x, zero, one), labels = s.g, _floats(s, a.x, 0, 1), s.g.cast(a.labels, np.int64)
    axis = a.axis % x.ndim
    counted = g.Not(g.Equal(labels, g.cast(-1 if a.ignore_label is None else a.ignore_label, np.int64)))
    places = g.Unsqueeze(g.Where(counted, labels, g.cast(0, np.int64)), g.integers([axis]))
    logs = g.Squeeze(g.GatherElements(g.LogSoftmax(x, axis=axis), places, axis=axis), g.integers([axis]))
    total = g.Neg(g.ReduceSum(g.Where(counted, logs, zero), keepdims=0))
    if a.normalization == "valid":
        divisor = g.Max(g.ReduceSum(g.Where(counted, one, zero), keepdims=0), one)
    else:
        divisor = one
        for length in dict(full=labels.shape, batch_size=x.shape[:axis], none=())[a.normalization]:
            divisor = g.Mul(divisor, g.cast(length, s.dtype))
    return g.Div(total, divisor), g.Softmax(x, axis=axis)
