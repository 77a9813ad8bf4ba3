"""Transforms that only pick, move and fill pixels."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.random import generator
from ...guards.arguments import Size, choice, integer, number, sizes
from ..pictures import is_picture, pillow
from .base import Sometimes, Transform, extent, fill_for, place, uniform

PADDING_MODES = "constant", "edge", "reflect", "symmetric"
ATTEMPTS = 10


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    if is_picture(img):
        return img.crop((left, top, left + width, top + height))
    return img[..., top : top + height, left : left + width]


def random_shapes(area: int, scale: Sequence[float], ratio: Sequence[float]) -> list[tuple[int, int]]:
    """Sides of rectangles to try, whose share of `area` is uniform, and whose second over first is so in its log."""
    draws = [(area * uniform(*scale), math.exp(uniform(*np.log(ratio)))) for _ in range(ATTEMPTS)]
    return [(round(math.sqrt(part / aspect)), round(math.sqrt(part * aspect))) for part, aspect in draws]


def _margins(op: str, padding: Any) -> tuple[int, ...]:
    """Left, top, right and bottom."""
    if len(given := np.ravel(padding).tolist()) not in (1, 2, 4):
        raise ValueError(f"{op}: padding must be 1, 2 or 4 integers, got {padding!r}")
    return tuple(integer(op, "padding", each, 0) for each in given) * (4 // len(given))


def _pad(op: str, img: Any, padding: Any, fill: Any = 0, mode: Any = "constant") -> Any:
    (left, top, right, bottom), (height, width) = _margins(op, padding), extent(img)
    if not left + top + right + bottom:
        return img
    if mode == "constant" and is_picture(img):
        return pillow("ImageOps").expand(img, (left, top, right, bottom), fill_for(op, img, fill))
    source: Any = "edge" if mode == "constant" else mode
    rows, columns = np.pad(np.arange(height), (top, bottom), source), np.pad(np.arange(width), (left, right), source)
    if is_picture(img):
        padded = img.crop((0, 0, len(columns), len(rows)))  # which has the mode and the palette
        padded.frombytes(pillow().fromarray(np.asarray(img)[rows][:, columns]).tobytes())
        return padded
    padded = img[..., rows[:, None], columns]
    if mode != "constant":
        return padded
    inside = np.pad(np.ones((height, width), bool), ((top, bottom), (left, right)))
    return np.where(inside, padded, fill_for(op, img, fill))


@dataclasses.dataclass(eq=False)
class Pad(Transform):
    """A border. `padding` is one width, (left and right, top and bottom), or (left, top, right, bottom).

    `padding_mode` is "constant", "edge", "reflect" or "symmetric", as for `np.pad`.
    """

    padding: Size
    fill: Any = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        _margins(self._op, self.padding)
        choice(self._op, "padding_mode", self.padding_mode, PADDING_MODES)

    def forward(self, img: Any) -> Any:
        return _pad(self._op, img, self.padding, self.fill, self.padding_mode)


@dataclasses.dataclass(eq=False)
class CenterCrop(Transform):
    """The middle, of this `size`: one side, or (height, width). A smaller image is padded with zeros."""

    size: Any

    def __post_init__(self) -> None:
        self.size = sizes(self._op, "size", self.size, 1)

    def forward(self, img: Any) -> Any:
        down, across = (max(part - whole, 0) for whole, part in zip(extent(img), self.size))
        img = _pad(self._op, img, (across // 2, down // 2, (across + 1) // 2, (down + 1) // 2))
        top, left = (round((whole - part) / 2) for whole, part in zip(extent(img), self.size))
        return crop(img, top, left, *self.size)


@dataclasses.dataclass(eq=False)
class RandomCrop(Transform):
    """A window of this `size` at a random place, after padding as `Pad` does."""

    size: Any
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self.size = sizes(self._op, "size", self.size, 1)
        _margins(self._op, 0 if self.padding is None else self.padding)
        choice(self._op, "padding_mode", self.padding_mode, PADDING_MODES)

    def forward(self, img: Any) -> Any:
        if self.padding is not None:
            img = _pad(self._op, img, self.padding, self.fill, self.padding_mode)
        lack = [max(part - whole, 0) for whole, part in zip(extent(img), self.size)]
        if any(lack) and not self.pad_if_needed:
            raise ValueError(f"{self._op}: size {self.size} exceeds the image's {extent(img)}; pass pad_if_needed=True")
        img = _pad(self._op, img, lack[::-1], self.fill, self.padding_mode)
        return crop(img, *place(extent(img), self.size), *self.size)


class RandomHorizontalFlip(Sometimes):
    """Swap left and right, with the chance `p`."""

    def _change(self, img: Any) -> Any:
        return pillow("ImageOps").mirror(img) if is_picture(img) else img[..., ::-1]


class RandomVerticalFlip(Sometimes):
    """Swap top and bottom, with the chance `p`."""

    def _change(self, img: Any) -> Any:
        return pillow("ImageOps").flip(img) if is_picture(img) else img[..., ::-1, :]


@dataclasses.dataclass(eq=False)
class RandomErasing(Sometimes):
    """With the chance `p`, set a rectangle of an array to `value`: a number, one for each channel, or "random".

    `scale` bounds its share of the area, and `ratio` its height over its width.
    """

    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Any = 0
    inplace: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.scale, self.ratio = self._span("scale", 0, 1), self._span("ratio", 1e-9)
        if not isinstance(self.value, str) or self.value != "random":
            for each in np.ravel(self.value).tolist():
                number(self._op, 'value, unless it is "random",', each)

    def forward(self, img: Any) -> Any:
        if is_picture(img):
            raise TypeError(f"{self._op}: needs an array, got a Pillow image; put it after ToTensor()")
        return super().forward(img)

    def _change(self, img: Any) -> Any:
        whole = extent(img)
        for width, height in random_shapes(math.prod(whole), self.scale, self.ratio):
            if height < whole[0] and width < whole[1]:
                (top, left), erased = place(whole, (height, width)), img if self.inplace else img.copy()
                erased[..., top : top + height, left : left + width] = (
                    generator().normal(size=(*img.shape[-3:-2], height, width)).astype(img.dtype)
                    if isinstance(self.value, str)
                    else fill_for(self._op, img, self.value)
                )
                return erased
        return img
