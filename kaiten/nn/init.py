"""PyTorch's initialisers. Each fills an array in place, off the tape, and returns it."""

import math
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np

from ..core.array import NdArray
from ..core.random import Seed, generator
from ..core.views import protect
from ..guards.arguments import choice

A = TypeVar("A", NdArray, np.ndarray[Any, Any])

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def _fill(x: A, values: Any) -> A:
    if x.size:  # which the weight of a lazy layer refuses to tell
        (protect(x) if isinstance(x, NdArray) else x)[...] = values
    return x


def _fans(x: A) -> dict[str, int]:
    if x.ndim < 2:
        raise ValueError(f"fan-in and fan-out need an array with at least 2 axes, got shape {np.shape(x.data)}")
    window = math.prod(x.shape[2:])
    return {"fan_in": max(x.shape[1] * window, 1), "fan_out": max(x.shape[0] * window, 1)}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor by which weights before this function keep the variance steady. `param` is a leaky ReLU's slope."""
    linear = (
        "linear",
        "conv1d",
        "conv2d",
        "conv3d",
        "conv_transpose1d",
        "conv_transpose2d",
        "conv_transpose3d",
        "sigmoid",
    )
    leaky = math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    gains = {**dict.fromkeys(linear, 1.0), "tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": leaky, "selu": 0.75}
    return gains[choice("calculate_gain", "nonlinearity", nonlinearity, gains)]


def constant_(x: A, val: float) -> A:
    return _fill(x, val)


def zeros_(x: A) -> A:
    return _fill(x, 0)


def ones_(x: A) -> A:
    return _fill(x, 1)


def eye_(x: A) -> A:
    if x.ndim != 2:
        raise ValueError(f"eye_: needs a matrix, got shape {x.shape}")
    return _fill(x, np.eye(x.shape[0], x.shape[1]))


def uniform_(x: A, a: float = 0.0, b: float = 1.0, *, rng: Seed = None) -> A:
    return _fill(x, generator(rng).uniform(a, b, x.shape))


def normal_(x: A, mean: float = 0.0, std: float = 1.0, *, rng: Seed = None) -> A:
    return _fill(x, generator(rng).normal(mean, std, x.shape))


def trunc_normal_(x: A, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, *, rng: Seed = None) -> A:
    """Normal values that lie between `a` and `b`, which are values and not numbers of deviations."""
    normal, source = NormalDist(mean, std), generator(rng)
    if not normal.cdf(a) < normal.cdf(b):
        raise ValueError(f"trunc_normal_: a normal with mean {mean} and std {std} has no mass between {a} and {b}")
    values = source.normal(mean, std, x.shape)
    outside = (values < a) | (values > b)
    chances = source.uniform(normal.cdf(a), normal.cdf(b), outside.sum()).clip(1e-300, 1 - 1e-16)
    values[outside] = np.clip([normal.inv_cdf(p) for p in chances], a, b)
    return _fill(x, values)


def xavier_uniform_(x: A, gain: float = 1.0, *, rng: Seed = None) -> A:
    """Glorot's: uniform, with variance `2 * gain² / (fan_in + fan_out)`."""
    bound = gain * math.sqrt(6 / sum(_fans(x).values()))
    return uniform_(x, -bound, bound, rng=rng)


def xavier_normal_(x: A, gain: float = 1.0, *, rng: Seed = None) -> A:
    """Glorot's: normal, with variance `2 * gain² / (fan_in + fan_out)`."""
    return normal_(x, 0, gain * math.sqrt(2 / sum(_fans(x).values())), rng=rng)


def _kaiming_std(x: A, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(x)[choice("kaiming", "mode", mode, _fans(x))])


def kaiming_uniform_(
    x: A, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", *, rng: Seed = None
) -> A:
    """He's: uniform, with variance `gain² / fan`."""
    bound = math.sqrt(3) * _kaiming_std(x, a, mode, nonlinearity)
    return uniform_(x, -bound, bound, rng=rng)


def kaiming_normal_(
    x: A, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", *, rng: Seed = None
) -> A:
    """He's: normal, with variance `gain² / fan`."""
    return normal_(x, 0, _kaiming_std(x, a, mode, nonlinearity), rng=rng)


def orthogonal_(x: A, gain: float = 1.0, *, rng: Seed = None) -> A:
    """Orthonormal rows, or columns if there are fewer of those, with the axes after the first flattened."""
    shape = len(x), _fans(x)["fan_in"]
    q, r = np.linalg.qr(generator(rng).normal(size=(max(shape), min(shape))))
    q = q * np.sign(np.diagonal(r))  # QR's own signs would bias the draw
    return _fill(x, gain * (q if shape[0] >= shape[1] else q.T).reshape(x.shape))
