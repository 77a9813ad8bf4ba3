"""Dropout."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, wrap
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite
from kaiten.core.kinds import Elementwise, Selecting
from kaiten.core.random import Seed, draw
from kaiten.core.tape import Call
from kaiten.guards.arguments import drop_chance, real
from kaiten.support.types import ArrayLike, Plain, Shape, Value


def kept(x: Plain, keep: Plain, scale: float) -> Any:
    return np.where(keep, x, 0) * scale  # a product with `keep` would turn a dropped infinity into a NaN


class Dropout(Selecting, Elementwise):
    """`x * keep / (1 - p)`, for a boolean second input `keep`."""

    def __init__(self, p: float) -> None:
        self.scale = 1 / (1 - p)

    def keeps(self, call: Call) -> Iterable[int]:
        return (1,)

    def forward(self, call: Call, x: Plain, keep: Plain) -> Any:
        return kernel_for(kept, x, x.size)(x, keep, self.scale)

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets 0 where it was dropped, and elsewhere g over the chance of being kept"""
        keep = call.inputs[1]
        return np.where(keep, grad, 0) * self.scale if call.is_recorded else self.forward(call, grad, keep), None


def _drop(op: str, x: NdArray, p: float, training: bool, rng: Seed, shape: Shape) -> NdArray:
    p = drop_chance(op, p)
    if not training or p == 0:
        return x
    keep = draw(rng, shape, np.float32) >= p
    return Dropout(p)(x, keep if isinstance(keep, NdArray) else wrap(keep))


@composite
def dropout(x: ArrayLike, p: float = 0.5, training: bool = True, *, rng: Seed = None) -> NdArray:
    """In training, zero each element with chance `p` and scale the rest by `1 / (1 - p)`. Otherwise return `x`.

    >>> sorted(set(F.dropout(np.ones(100), 0.75).tolist()))
    [0.0, 4.0]
    """
    x = real("dropout", x)
    return _drop("dropout", x, p, training, rng, x.shape)


@composite
def dropout2d(x: ArrayLike, p: float = 0.5, training: bool = True, *, rng: Seed = None) -> NdArray:
    """`dropout` of whole channels of (N, C, H, W) images. As in PyTorch, three axes are taken as (N, C, L)."""
    x = real("dropout2d", x)
    if x.ndim not in (3, 4):
        raise ValueError(f"dropout2d: needs an input shaped (N, C, H, W) or (N, C, L), got {x.shape}")
    return _drop("dropout2d", x, p, training, rng, x.shape[:2] + (1,) * (x.ndim - 2))


@composite
def dropout1d(x: ArrayLike, p: float = 0.5, training: bool = True, *, rng: Seed = None) -> NdArray:
    """`dropout` of whole channels of sequences (N, C, L) or (C, L)."""
    return _drop_channels("dropout1d", "L", x, p, training, rng)


@composite
def dropout3d(x: ArrayLike, p: float = 0.5, training: bool = True, *, rng: Seed = None) -> NdArray:
    """`dropout` of whole channels of volumes (N, C, D, H, W) or (C, D, H, W)."""
    return _drop_channels("dropout3d", "DHW", x, p, training, rng)


def _drop_channels(op: str, axes: str, x: ArrayLike, p: float, training: bool, rng: Seed) -> NdArray:
    x, rank, names = real(op, x), len(axes), ", ".join(axes)
    if x.ndim - rank not in (1, 2):
        raise ValueError(f"{op}: needs an input shaped (N, C, {names}) or (C, {names}), got {x.shape}")
    return _drop(op, x, p, training, rng, x.shape[:-rank] + (1,) * rank)
