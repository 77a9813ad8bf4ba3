"""Caffe's ways to give a blob its first values."""

import math
from typing import Any

import numpy as np

from ...core.random import generator
from ...support.types import Plain, Shape
from .schema import Options


def filler(value: float = 0.0) -> dict[str, Any]:
    """The schema of a filler that by default is the constant `value`."""
    norms = ("FAN_IN", "FAN_OUT", "AVERAGE")
    return dict(type="constant", value=value, min=0.0, max=1.0, mean=0.0, std=1.0, sparse=-1, variance_norm=norms)


def fill(options: Options | float, shape: Shape) -> Plain:
    if not isinstance(options, Options):
        return np.full(shape, options, np.float32)
    if options.type == "constant":
        return fill(options.value, shape)
    rng, (outputs, inputs) = generator(), (*shape, 1, 1)[:2]
    fan_in, fan_out = math.prod(shape) / outputs, math.prod(shape) / inputs
    fan = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}[options.variance_norm]
    if options.type in ("gaussian", "msra"):
        values = np.asarray(rng.standard_normal(shape, np.float32))
        values *= options.std if options.type == "gaussian" else math.sqrt(2 / fan)
        values += options.mean if options.type == "gaussian" else 0
        if options.sparse >= 0:
            values *= rng.random(shape, np.float32) < options.sparse / outputs
    elif options.type in ("uniform", "xavier", "positive_unitball"):
        bounds = {"xavier": (-math.sqrt(3 / fan), math.sqrt(3 / fan)), "uniform": (options.min, options.max)}
        low, high = bounds.get(options.type, (0, 1))
        values = np.asarray(rng.random(shape, np.float32))
        values *= high - low
        values += low
        if options.type == "positive_unitball":
            values /= values.sum(tuple(range(1, values.ndim)), keepdims=True)
    elif options.type == "bilinear" and len(shape) == 4 and shape[2] == shape[3]:
        side = 1 - abs(np.arange(shape[3]) - (shape[3] - 1) / 2) / math.ceil(shape[3] / 2)
        values = np.broadcast_to(np.outer(side, side), shape).astype(np.float32)
    else:
        raise ValueError(f"there is no filler {options.type!r} for a blob of shape {shape}")
    return values
