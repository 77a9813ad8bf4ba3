"""Converters for the layers. Their parameters have the names that the functions give them."""

from typing import Any

import numpy as np

from ... import functions as F
from ...core.arguments import sizes
from .arithmetic import reduce
from .converting import Site, converts
from .graph import Graph, Size, Tensor


def _floats(s: Site, *xs: Any) -> list[Any]:
    return [x if x is None else s.g.cast(x, s.dtype) for x in xs]


def batched(g: Graph, x: Tensor, ndim: int, apply: Any) -> Any:
    """`apply(x)`, where `x` may lack its batch axis."""
    first = g.integers([0])
    return apply(x) if x.ndim == ndim else g.Squeeze(apply(g.Unsqueeze(x, first)), first)


@converts(F._ops.Linear)
def _linear(s: Site, *inputs: Tensor) -> Any:
    return s.g.Gemm(*inputs, transB=1)


@converts(F.conv1d, F.conv2d)
def _convolution(
    s: Site,
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    x, weight, bias = _floats(s, x, weight, bias)
    rank = weight.ndim - 2
    strides, dilations = sizes("", "", stride, 1, rank), sizes("", "", dilation, 1, rank)
    if padding == "same":
        totals = [(k - 1) * d for k, d in zip(weight.shape[2:], dilations)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    else:
        pads = list(sizes("", "", 0 if padding == "valid" else padding, 0, rank)) * 2
    window = dict(kernel_shape=weight.shape[2:], strides=strides, dilations=dilations, pads=pads, group=groups)
    return batched(s.g, x, rank + 2, lambda x: s.g.Conv(x, weight, *[bias] * (bias is not None), **window))


@converts(F.conv_transpose2d)
def _transposed_convolution(
    s: Site,
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    x, weight, bias = _floats(s, x, weight, bias)
    pairs = dict(strides=stride, dilations=dilation, pads=padding, output_padding=output_padding)
    window = {name: sizes("", "", value, 0) * (1 + (name == "pads")) for name, value in pairs.items()}
    if any(map(int.__ge__, window["output_padding"], window["strides"])):
        return NotImplemented
    inputs = [weight, bias][: 1 + (bias is not None)]
    return batched(s.g, x, 4, lambda x: s.g.ConvTranspose(x, *inputs, group=groups, **window))


@converts(F.batch_norm)
def _batch_norm(
    s: Site,
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    g, ones = s.g, np.ones(x.shape[1])
    x, weight, bias = _floats(s, x, ones if weight is None else weight, 0 * ones if bias is None else bias)
    if not training:
        return g.BatchNormalization(x, weight, bias, *_floats(s, running_mean, running_var), epsilon=float(eps))
    axes, per_channel = [0, *range(2, x.ndim)], [-1] + [1] * (x.ndim - 2)
    centred = g.Sub(x, reduce(s, "Mean", x, axes, True))
    spread = g.Sqrt(g.Add(reduce(s, "Mean", g.Mul(centred, centred), axes, True), g.cast(eps, s.dtype)))
    return g.Add(g.Mul(g.Div(centred, spread), g.reshape(weight, per_channel)), g.reshape(bias, per_channel))


@converts(F.layer_norm)
def _layer_norm(s: Site, x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    g, rank = s.g, np.size(normalized_shape)
    x, weight, bias = _floats(s, x, weight, bias)
    weight = weight or g.Expand(g.cast(1, s.dtype), g.integers(x.shape[-rank:]))
    return g.LayerNormalization(x, weight, *[bias] * (bias is not None), axis=-rank, epsilon=float(eps))


@converts(F.local_response_norm)
def _lrn(s: Site, x: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Any:
    if x.ndim != 4 or not size % 2 or min(alpha, beta) <= 0:  # ONNX centres an even window on the other side
        return NotImplemented
    return s.g.LRN(*_floats(s, x), size=size, alpha=float(alpha), beta=float(beta), bias=float(k))


@converts(F.leaky_relu)
def _leaky_relu(s: Site, x: Any, negative_slope: float = 0.01) -> Any:
    return s.g.LeakyRelu(*_floats(s, x), alpha=float(negative_slope)) if negative_slope else NotImplemented


@converts(F.prelu)
def _prelu(s: Site, x: Any, weight: Any) -> Any:
    x, weight = _floats(s, x, weight)
    return s.g.PRelu(x, s.g.reshape(weight, [-1] + [1] * (x.ndim - 2) if x.ndim else []))


@converts(F.embedding)
def _embedding(s: Site, indices: Any, weight: Any, padding_idx: int | None = None) -> Any:
    return s.g.Gather(*_floats(s, weight), s.g.cast(indices, np.int64))


@converts(F.interpolate)
def _interpolate(
    s: Site, x: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: Any = None
) -> Any:
    g, (x,), old = s.g, _floats(s, x), x.shape[2:]
    factors = None if scale_factor is None else np.broadcast_to(scale_factor, len(old)).astype(float)
    if mode == "nearest" and (factors is None or not np.isin(factors, range(1, 17)).all()):
        for axis, (n, m) in enumerate(zip(old, s.shape[2:]), 2):  # Resize would round the other way here and there
            if factors is None or n == m:
                step = g.Div(g.cast(n, np.float32), count := g.cast(m, np.float32))
            else:
                step, wide = (
                    g.cast(1 / factors[axis - 2], np.float32),
                    [g.cast(k, float) for k in (n, factors[axis - 2])],
                )
                count = g.cast(Tensor(g.Floor(g.Mul(*wide)), (), np.dtype(float)), np.float32)
                step = g.Where(g.Equal(count, g.cast(n, np.float32)), g.cast(1, np.float32), step)
            places = g.Floor(g.Mul(g.Range(g.cast(0, np.float32), count, g.cast(1, np.float32)), step))
            places = Tensor(g.Min(places, g.Sub(g.cast(n, np.float32), g.cast(1, np.float32))), (m,), np.dtype("f"))
            x = g.Gather(x, g.cast(places, np.int64), axis=axis)
        return x
    target: tuple[Any, Any]
    if factors is None or (align_corners and not any(isinstance(n, Size) for n in old)):
        target = None, g.integers(s.shape)
    else:
        target = g.cast([1, 1, *(1 if n == m else f for n, m, f in zip(old, s.shape[2:], factors))], np.float32), None
    places = "asymmetric" if mode == "nearest" else "align_corners" if align_corners else "half_pixel"
    kind = dict(mode="nearest", nearest_mode="floor") if mode == "nearest" else dict(mode="linear")
    return g.Resize(x, None, *target, coordinate_transformation_mode=places, **kind)


@converts(F.rnn, F.gru, F.lstm)
def _recurrent(
    s: Site,
    x: Any,
    state: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias_ih: Any = None,
    bias_hh: Any = None,
    nonlinearity: str = "tanh",
) -> Any:
    g, size, first = s.g, s.shape[2], s.g.integers([0])
    options: Any
    op, gates, options = {
        F.rnn: ("RNN", [0], dict(activations=[nonlinearity.capitalize()])),
        F.gru: ("GRU", [1, 0, 2], dict(linear_before_reset=1)),
        F.lstm: ("LSTM", [0, 3, 1, 2], {}),
    }[s.op]
    rows = np.add.outer(np.multiply(gates, size), np.arange(size)).ravel()

    def reordered(a: Any) -> Any:
        a = g.cast(np.zeros(len(rows)) if a is None else a, s.dtype)
        return g.Unsqueeze(g.Gather(a, g.constant(rows)), first) if a.value is None else g.constant(a.value[None, rows])

    states = _floats(s, *(state or (None, None) if s.op is F.lstm else [state]))
    weights = reordered(weight_ih), reordered(weight_hh), g.Concat(reordered(bias_ih), reordered(bias_hh), axis=1)
    starts = [h and g.Unsqueeze(h, first) for h in states]
    every, *last = getattr(g, op)(
        *_floats(s, x), *weights, None, *starts, hidden_size=size, outputs=1 + len(states), **options
    )
    return g.Squeeze(every, g.integers([1])), *[g.Squeeze(h, first) for h in last]


@converts(F.scaled_dot_product_attention)
def _attention(
    s: Site,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    rng: Any = None,
    return_weights: bool = False,
) -> Any:
    g, (q, k, v, zero, never) = s.g, _floats(s, query, key, value, 0, -np.inf)
    if dropout_p:
        return NotImplemented
    factor = g.cast(int(q.shape[-1]) ** -0.5 if scale is None else scale, s.dtype)
    scores = g.MatMul(g.Mul(q, factor), g.Transpose(k, perm=[*range(k.ndim - 2), k.ndim - 1, k.ndim - 2]))
    if attn_mask is not None:
        mask = attn_mask if isinstance(attn_mask, Tensor) else g.constant(attn_mask)
        scores = g.Add(scores, g.Where(mask, zero, never) if mask.dtype.kind == "b" else g.cast(mask, s.dtype))
    if is_causal:
        scores = g.Add(scores, g.Trilu(g.Expand(never, g.integers([q.shape[-2], k.shape[-2]])), g.cast(1, np.int64)))
    weights = g.Softmax(scores, axis=-1)
    if attn_mask is not None:  # a query that may look nowhere gives zeros
        weights = g.Where(g.Equal(reduce(s, "Max", scores, -1, True), never), zero, weights)
    return g.MatMul(weights, v), weights


@converts(F.cross_entropy, F.nll_loss)
def _class_loss(
    s: Site,
    x: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0,
) -> Any:
    target = target if isinstance(target, Tensor) else s.g.constant(target)
    if target.dtype.kind == "f" or x.ndim < 2 or label_smoothing:
        return NotImplemented
    x, weight = _floats(s, x, weight)
    logs = s.g.LogSoftmax(x, axis=1) if s.op is F.cross_entropy else x
    inputs = logs, s.g.cast(target, np.int64), *[weight] * (weight is not None)
    return s.g.NegativeLogLikelihoodLoss(*inputs, ignore_index=ignore_index, reduction=reduction)


@converts(F.softmax_loss)
def _softmax_loss(
    s: Site,
    x: Any,
    labels: Any,
    axis: int = 1,
    ignore_label: int | None = None,
    normalization: str = "valid",
    return_probabilities: bool = False,
) -> Any:
    g, (x, zero, one), labels = s.g, _floats(s, x, 0, 1), s.g.cast(labels, np.int64)
    axis %= x.ndim
    counted = g.Not(g.Equal(labels, g.cast(-1 if ignore_label is None else ignore_label, np.int64)))
    places = g.Unsqueeze(g.Where(counted, labels, g.cast(0, np.int64)), g.integers([axis]))
    logs = g.Squeeze(g.GatherElements(g.LogSoftmax(x, axis=axis), places, axis=axis), g.integers([axis]))
    total = g.Neg(g.ReduceSum(g.Where(counted, logs, zero), keepdims=0))
    if normalization == "valid":
        divisor = g.Max(g.ReduceSum(g.Where(counted, one, zero), keepdims=0), one)
    else:
        divisor = one
        for length in dict(full=labels.shape, batch_size=x.shape[:axis], none=())[normalization]:
            divisor = g.Mul(divisor, g.cast(length, s.dtype))
    return g.Div(total, divisor), g.Softmax(x, axis=axis)
