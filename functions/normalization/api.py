"""The normalisation functions."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, wrap
from kaiten.core.interpreter import composite, mode
from kaiten.guards.arguments import integer, number, real
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Shape
from kaiten.transforms.recomputation import update_statistic

from ..extremes import squares_badly
from .ops import BatchNorm, LayerNorm


def _shaped(op: str, name: str, value: ArrayLike, shape: Shape, x: NdArray) -> NdArray:
    array = asarray(value)
    if array.shape != shape:
        raise ValueError(f"{op}: input {x.shape} needs a {name} of shape {shape}, got {array.shape}")
    return array


def _affine(op: str, x: NdArray, weight: ArrayLike, bias: ArrayLike, shape: Shape) -> list[NdArray]:
    """The weight and bias as vectors in the dtype of `x`. They default to ones and zeros."""
    given = [
        wrap(np.full(shape, default, x.dtype))
        if value is None
        else asarray(real(op, _shaped(op, name, value, shape, x)), x.dtype)
        for name, value, default in [("weight", weight, 1), ("bias", bias, 0)]
    ]
    return given if len(shape) == 1 else [a.ravel() for a in given]


def _per_channel(x: NdArray, weight: NdArray, bias: NdArray) -> NdArray:
    shape = (len(weight),) + (1,) * (x.ndim - 2)
    return x * weight.reshape(shape) + bias.reshape(shape)


def _running(op: str, x: NdArray, mean: ArrayLike, variance: ArrayLike, training: bool) -> list[NdArray]:
    """The running statistics, which may both be None in training."""
    running = []
    if not training or mean is not None or variance is not None:
        for name, value in [("running_mean", mean), ("running_var", variance)]:
            if not isinstance(value, NdArray | np.ndarray) and (training or value is None):
                raise TypeError(f"{op}: {name} must be an array, got {type(value).__name__}")
            running.append(_shaped(op, name, value, x.shape[1:2], x))
            if running[-1].requires_grad or running[-1].dtype.kind != "f":
                raise TypeError(f"{op}: {name} must be an untracked array of floats")
    return running


@composite
def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike = None,
    bias: ArrayLike = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> NdArray:
    """Give each channel of (N, C, ...) mean 0 and variance 1, then scale it by `weight` and shift it by `bias`.

    In training the batch's own statistics are used, and the running ones, unless they are None, move towards them in
    place by `momentum`. Otherwise the running ones are used.

    >>> F.batch_norm([[1.0], [3.0]], None, None, training=True, eps=0)
    NdArray([[-1.],
             [ 1.]])
    """
    op = "batch_norm"
    x, eps = real(op, x), number(op, "eps", eps, 0)
    if x.ndim < 2:
        raise ValueError(f"{op}: needs an input shaped (N, C, ...), got {x.shape}")
    weight, bias = _affine(op, x, weight, bias, x.shape[1:2])
    running = _running(op, x, running_mean, running_var, training)
    if not x.size:
        return _per_channel(x, weight, bias)
    if not training:
        return BatchNorm(eps)(x, weight, bias, *[statistic.astype(float) for statistic in running])

    count, momentum = x.size // x.shape[1], number(op, "momentum", momentum)
    if count == 1:
        raise ValueError(f"{op}: training needs more than one value for each channel, got input {x.shape}")
    y, mean, variance = BatchNorm(eps)(x, weight, bias)
    if running:
        _move_towards(running[0], running[1], mean.detach(), variance.detach(), momentum, count / (count - 1))
    return y


@composite
def instance_norm(
    x: ArrayLike,
    running_mean: ArrayLike = None,
    running_var: ArrayLike = None,
    weight: ArrayLike = None,
    bias: ArrayLike = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> NdArray:
    """`batch_norm` of each sample of (N, C, L, ...) by itself.

    Running statistics, if given, move towards the mean of the samples' own. Without `use_input_stats` they are used.

    >>> F.instance_norm([[[1.0, 3.0]], [[10.0, 50.0]]], eps=0)
    NdArray([[[-1.,  1.]],
    <BLANKLINE>
             [[-1.,  1.]]])
    """
    op = "instance_norm"
    x, eps = real(op, x), number(op, "eps", eps, 0)
    if x.ndim < 3:
        raise ValueError(f"{op}: needs an input shaped (N, C, L, ...), got {x.shape}")
    weight, bias = _affine(op, x, weight, bias, x.shape[1:2])
    running = _running(op, x, running_mean, running_var, use_input_stats)
    if not (use_input_stats and x.size):
        return batch_norm(x, running_mean, running_var, weight, bias, use_input_stats, eps=eps)

    (samples, channels), count, momentum = x.shape[:2], math.prod(x.shape[2:]), number(op, "momentum", momentum)
    if count == 1:
        raise ValueError(f"{op}: needs more than one value in each channel of a sample, got input {x.shape}")
    columns = x.reshape(samples, channels, count).transpose(2, 0, 1).reshape(count, samples * channels)
    y, *statistics = BatchNorm(eps)(columns, np.tile(weight, samples), np.tile(bias, samples))
    if running:
        mean, variance = (each.detach().reshape(samples, channels).mean(0) for each in statistics)
        _move_towards(running[0], running[1], mean, variance, momentum, count / (count - 1))
    return asarray(y.reshape(count, samples, channels).transpose(1, 2, 0).reshape(x.shape))


@composite
def _move_towards(
    running_mean: NdArray, running_var: NdArray, mean: NdArray, variance: NdArray, momentum: float, unbias: float
) -> None:
    for average, latest in (running_mean, mean.data), (running_var, variance.data * unbias):
        update_statistic(average, (1 - momentum) * average.data + momentum * latest)


@composite
def layer_norm(
    x: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: ArrayLike = None,
    bias: ArrayLike = None,
    eps: float = 1e-5,
) -> NdArray:
    """Give the last axes, of `normalized_shape`, mean 0 and variance 1 in each sample, then scale and shift them."""
    op = "layer_norm"
    x, shape = real(op, x), tuple(np.ravel(normalized_shape).tolist())
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"{op}: input {x.shape} does not end in the normalized shape {shape}")
    weight, bias = _affine(op, x, weight, bias, shape)
    if not x.size:
        return asarray(x * weight.reshape(shape) + bias.reshape(shape))
    normalize = LayerNorm(number(op, "eps", eps, 0))
    if len(shape) == 1:
        return normalize(x, weight, bias)
    return normalize(x.reshape(-1, math.prod(shape)), weight, bias).reshape(x.shape)


def group_norm(
    x: ArrayLike, num_groups: int, weight: ArrayLike = None, bias: ArrayLike = None, eps: float = 1e-5
) -> NdArray:
    """Normalise each group of channels of each sample of (N, C, ...), then scale and shift each channel."""
    op = "group_norm"
    x, groups, eps = real(op, x), integer(op, "num_groups", num_groups, 1), number(op, "eps", eps, 0)
    if x.ndim < 2 or x.shape[1] % groups:
        raise ValueError(f"{op}: the channels (axis 1) of input {x.shape} do not divide into {groups} groups")
    weight, bias = _affine(op, x, weight, bias, x.shape[1:2])
    size = math.prod(x.shape[1:]) // groups
    return _per_channel(layer_norm(x.reshape(len(x) * groups, size), size, eps=eps).reshape(x.shape), weight, bias)


@composite
def local_response_norm(x: ArrayLike, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> NdArray:
    """AlexNet's: `x / (k + alpha * m) ** beta`, where `m` is the mean of `x²` over `size` neighbouring channels."""
    op = "local_response_norm"
    x, size = real(op, x), integer(op, "size", size, 1)
    if x.ndim < 3:
        raise ValueError(f"{op}: needs an input shaped (N, C, L, ...), got {x.shape}")
    k, alpha, beta = number(op, "k", k), number(op, "alpha", alpha) / size, number(op, "beta", beta)

    def neighbours(a: Any) -> list[Any]:
        padded = np.pad(a, [(0, 0), (size // 2, (size - 1) // 2)] + [(0, 0)] * (x.ndim - 2))
        return [padded[:, i : i + x.shape[1]] for i in range(size)]

    with errstate(over="ignore"):
        base = k + alpha * functools.reduce(operator.add, neighbours(x * x))
    # A trace takes the faster way.
    if mode.get().follows_values or min(k, alpha) < 0 or not squares_badly(base.data).any():
        return asarray(x * base**-beta)
    root: Any = functools.reduce(np.hypot, neighbours(x * math.sqrt(alpha)), math.sqrt(k))
    return asarray(x / root * root ** (1 - 2 * beta))
