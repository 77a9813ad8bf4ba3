"""A call has one result. A call that stands for a whole function passes several off as one vector."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .array import NdArray, asarray


def joined(arrays: Sequence[NdArray]) -> NdArray:
    return asarray(np.concatenate([x.ravel() for x in arrays]))


def parted(vector: NdArray, likes: Sequence[Any]) -> list[NdArray]:
    """The inverse of `joined`, given the shapes and dtypes."""
    parts, start = [], 0
    for like in likes:
        part = vector[start : (start := start + math.prod(like.shape))].reshape(like.shape)
        part = (part if like.dtype.kind == "c" or part.dtype.kind != "c" else part.real).astype(like.dtype)
        part._scalar = not like.shape
        parts.append(part)
    return parts
