"""Transforms that resize: a picture with Pillow, and an array with `F.interpolate`."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import functions as F
from ...guards.arguments import Size, choice, integer, sizes
from ..pictures import is_picture, pillow
from .base import Transform, extent, in_floats, place
from .cropping import crop, random_shapes


class InterpolationMode(enum.Enum):
    """How pixels are resampled. A transform also takes the name as a string, or Pillow's constant."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


def interpolation_mode(op: str, given: Any, options: Sequence[str] | None = None) -> InterpolationMode:
    if isinstance(given, int):
        given = {each.value: each.name.lower() for each in pillow().Resampling}.get(given, given)
    name = given.value if isinstance(given, InterpolationMode) else given
    return InterpolationMode(choice(op, "interpolation", name, options or [each.value for each in InterpolationMode]))


def pillow_filter(mode: InterpolationMode) -> Any:
    return pillow().Resampling[mode.name.removesuffix("_EXACT")]


def _resize(op: str, img: Any, size: Sequence[int], mode: InterpolationMode, antialias: bool | None) -> Any:
    if is_picture(img):
        if antialias is False and not mode.value.startswith("nearest"):
            raise ValueError(f"{op}: Pillow always smooths, so antialias=False needs an array; put ToTensor() first")
        return img.resize(size[::-1], pillow_filter(mode))
    if mode in (InterpolationMode.BOX, InterpolationMode.HAMMING):
        raise ValueError(f"{op}: the interpolation {mode.value!r} needs a Pillow image; put it before ToTensor()")
    smooth = bool(antialias) and not mode.value.startswith("nearest")
    planes = img.reshape(1, -1, *extent(img))
    resized = in_floats(lambda x: F.interpolate(x, size, mode=mode.value, antialias=smooth), planes)
    return resized.reshape(*img.shape[:-2], *size)


@dataclasses.dataclass(eq=False)
class Resize(Transform):
    """To (height, width). One number is the shorter side, unless the longer would then exceed `max_size`."""

    size: Size
    interpolation: Any = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        side, _ = sizes(self._op, "size", self.size, 1)
        self.interpolation = interpolation_mode(self._op, self.interpolation)
        if self.max_size is not None:
            integer(self._op, "max_size", self.max_size, side + 1)
            if np.size(self.size) > 1:
                raise ValueError(f"{self._op}: max_size needs one number as the size, got {self.size}")

    def forward(self, img: Any) -> Any:
        size = sizes(self._op, "size", self.size, 1)
        if np.size(self.size) == 1:
            height, width = extent(img)
            short, long = size[0], size[0] * max(height, width) // min(height, width)
            if self.max_size is not None and long > self.max_size:
                short, long = max(self.max_size * short // long, 1), self.max_size
            size = (short, long) if height <= width else (long, short)
        return _resize(self._op, img, size, self.interpolation, self.antialias)


@dataclasses.dataclass(eq=False)
class RandomResizedCrop(Transform):
    """A random window, resized to `size`. `scale` bounds its share of the area, and `ratio` its width over its height.

    If ten draws give none that fits, it is the largest one in the middle that has such a ratio.
    """

    size: Any
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self.size = sizes(self._op, "size", self.size, 1)
        self.scale, self.ratio = self._span("scale", 0), self._span("ratio", 1e-9)
        self.interpolation = interpolation_mode(self._op, self.interpolation)

    def forward(self, img: Any) -> Any:
        window = crop(img, *self._window(*extent(img)))
        return _resize(self._op, window, self.size, self.interpolation, self.antialias)

    def _window(self, height: int, width: int) -> tuple[int, ...]:
        for h, w in random_shapes(height * width, self.scale, self.ratio):
            if 0 < h <= height and 0 < w <= width:
                return *place((height, width), (h, w)), h, w
        h, w = min(height, round(width / self.ratio[0]) or 1), min(width, round(height * self.ratio[1]) or 1)
        return (height - h) // 2, (width - w) // 2, h, w
