"""What the transforms share. Each is a dataclass, whose `__post_init__` checks its settings."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.array import NdArray, asarray
from ...core.random import generator
from ...guards.arguments import number
from ..pictures import is_picture


class Transform:
    """A subclass writes `forward`, which gets a Pillow image or an NdArray."""

    def __call__(self, img: Any) -> Any:
        if is_picture(img):
            return self.forward(img)
        if not isinstance(img, NdArray | np.ndarray):
            raise TypeError(f"{self._op}: needs a Pillow image or an array, got a {type(img).__name__}")
        has_channels_last = isinstance(img, np.ndarray) and img.ndim > 2 and img.shape[-1] <= 4 < img.shape[-3]
        if img.ndim < 2 or has_channels_last or not img.size:
            advice = "; ToTensor() puts the channels first" * has_channels_last
            raise ValueError(f"{self._op}: needs an array of shape (..., C, H, W), got {img.shape}{advice}")
        return self.forward(asarray(img))

    def forward(self, img: Any) -> Any:
        raise NotImplementedError

    @property
    def _op(self) -> str:
        return type(self).__name__

    def _span(self, name: str, least: float = -np.inf, most: float = np.inf, middle: float | None = None) -> Any:
        """A setting as `(low, high)`. If there is a `middle`, one number says how far to reach on each side of it."""
        value = getattr(self, name)
        if middle is not None and not np.ndim(value):
            reach = number(self._op, name, value, 0, most)
            return max(middle - reach, least), middle + reach
        if np.shape(value) != (2,) or not -np.inf < value[0] <= value[1] < np.inf:
            raise ValueError(f"{self._op}: {name} must be (low, high), got {value!r}")
        return tuple(number(self._op, name, each, least, most) for each in value)

    def _untracked(self, x: NdArray, what: str) -> Any:
        if x.requires_grad:
            raise TypeError(f"{self._op}: {what} has no gradient, but the array is tracked; detach it")
        return np.asarray(x)


@dataclasses.dataclass(eq=False)
class Sometimes(Transform):
    """A subclass writes `_change`, which is applied with the chance `p`."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self.p = number(self._op, "p", self.p, 0, 1)

    def forward(self, img: Any) -> Any:
        return self._change(img) if generator().random() < self.p else img

    def _change(self, img: Any) -> Any:
        raise NotImplementedError


def extent(img: Any) -> tuple[int, int]:
    """The height and the width."""
    return (img.height, img.width) if is_picture(img) else (img.shape[-2], img.shape[-1])


def uniform(low: float, high: float) -> float:
    return float(generator().uniform(low, high))


def place(outer: tuple[int, ...], inner: tuple[int, ...]) -> list[int]:
    """The top and the left of a window that lies at random inside an image."""
    return [int(generator().integers(whole - part + 1)) for whole, part in zip(outer, inner)]


def in_floats(function: Callable[[Any], Any], x: Any) -> Any:
    """`function(x)`. Integers go through it as floats, and are rounded back."""
    if x.dtype.kind == "f":
        return function(x)
    limits = (0, 1) if x.dtype.kind == "b" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    y = function(x.astype(np.result_type(x.dtype, np.float32)))
    return np.clip(np.rint(y), *limits).astype(x.dtype)


def fill_for(op: str, img: Any, fill: Any) -> Any:
    """One value, or one for each channel, in the form that this image takes."""
    count = len(img.getbands()) if is_picture(img) else img.shape[-3] if img.ndim > 2 else 1
    values = [number(op, "fill", each) for each in np.ravel(0 if fill is None else fill)]
    if len(values) not in (1, count):
        raise ValueError(f"{op}: fill must be one number, or one for each of {count} channels, got {fill!r}")
    values *= count // len(values)
    if not is_picture(img):
        return np.array(values, img.dtype).reshape((-1, 1, 1)[-img.ndim :])
    return values[0] if img.mode == "F" else int(values[0]) if count == 1 else tuple(map(int, values))
