"""The activations and dropouts of `functional` that kaiten lacks, or defines otherwise. They work on NdArrays."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ... import functions as F
from ... import random
from .._dtypes import as_float
from .._sizes import axis

_SELU_FLOOR = -1.7580993408473766  # what SELU tends to, far to the left


def _along(op: str, function: Any, x: Any, dim: int | None, dtype: Any) -> Any:
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        warnings.warn(f"{op} was given no dim, and takes dim={dim}; say which you mean", stacklevel=2)
    x, dim = x if dtype is None else x.astype(dtype), axis(op, dim, x.ndim)
    return function(x, dim) if x.ndim else function(x[None])[0]


def softmax(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return _along("softmax", F.softmax, input, dim, dtype)


def log_softmax(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return _along("log_softmax", F.log_softmax, input, dim, dtype)


def softmin(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return _along("softmin", F.softmax, -input, dim, dtype)


def gumbel_softmax(logits: Any, tau: Any = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Any:
    """A softmax of noisy logits. With `hard` its value is one-hot, and its gradient still the softmax's."""
    y = F.softmax((logits + random.gumbel(size=logits.shape, dtype=logits.dtype)) / tau, dim)
    if not hard:
        return y
    return np.moveaxis(F.one_hot(y.argmax(dim), y.shape[dim]), -1, dim).astype(y.dtype) + (y - y.detach())


def sigmoid(input: Any) -> Any:
    return F.sigmoid(as_float(input))


def tanh(input: Any) -> Any:
    return F.tanh(as_float(input))


def relu(input: Any) -> Any:
    return F.relu(input) if input.dtype.kind == "f" else np.maximum(input, 0)


def threshold(input: Any, threshold: float, value: float) -> Any:
    return F.threshold(input, threshold, value)


def rrelu(input: Any, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Any:
    """A leaky ReLU whose slopes are drawn in training, and are their mean otherwise."""
    if lower > upper:
        raise ValueError(f"rrelu: lower={lower} is more than upper={upper}")
    if not training:
        return F.leaky_relu(input, (lower + upper) / 2)
    return np.where(input > 0, input, input * random.uniform(lower, upper, input.shape, input.dtype))


def check_chance(op: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the chance of dropping must be between 0 and 1, got {p}")


def _dropping(name: str) -> Any:
    def drop(input: Any, p: float = 0.5, training: bool = True) -> Any:
        check_chance(name, p)
        if not training or p == 1:
            return input * 0 if training else input
        if name == "dropout2d" and input.ndim not in (3, 4):  # PyTorch takes any axes after the channels
            return F.dropout1d(input.reshape(*input.shape[:2], -1), p).reshape(input.shape)
        return getattr(F, name)(input, p)

    drop.__name__ = name
    return drop


dropout, dropout1d, dropout2d, dropout3d = (_dropping(f"dropout{rank}") for rank in ("", "1d", "2d", "3d"))


def _to_floor(op: str, x: Any, p: float, training: bool, shape: Any) -> Any:
    """Drop to SELU's floor, and then restore a mean of 0 and a variance of 1."""
    check_chance(op, p)
    if not training or p in (0, 1):
        return x * 0 if training and p else x
    dropped = np.where(random.random(shape) < p, _SELU_FLOOR, x)
    return (dropped - p * _SELU_FLOOR) * ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5


def alpha_dropout(input: Any, p: float = 0.5, training: bool = False) -> Any:
    return _to_floor("alpha_dropout", input, p, training, input.shape)


def feature_alpha_dropout(input: Any, p: float = 0.5, training: bool = False) -> Any:
    return _to_floor("feature_alpha_dropout", input, p, training, input.shape[:2] + (1,) * (input.ndim - 2))
