"""Transforms that turn, shift, scale and shear. Pillow does the work, for arrays too, so there is no gradient."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.array import asarray
from ...guards.arguments import number
from ..pictures import is_picture, pillow
from .base import Transform, extent, fill_for, in_floats, uniform
from .resizing import InterpolationMode, interpolation_mode, pillow_filter


class _Warp(Transform):
    degrees: Any
    interpolation: Any
    center: Sequence[float] | None
    fill: Any

    def __post_init__(self) -> None:
        self.degrees = self._span("degrees", middle=0)
        modes = "nearest", "nearest-exact", "bilinear", "bicubic"
        self.interpolation = interpolation_mode(self._op, self.interpolation, modes)
        self.center = self._xy("center")

    def _xy(self, name: str, least: float = -np.inf, most: float = np.inf) -> tuple[float, ...] | None:
        if (value := getattr(self, name)) is not None and np.shape(value) != (2,):
            raise ValueError(f"{self._op}: {name} must be (x, y), got {value!r}")
        return None if value is None else tuple(number(self._op, name, each, least, most) for each in value)

    def _warp(self, img: Any, method: Callable[..., Any]) -> Any:
        """`method` of a picture, or of each plane of an array."""
        fill, resample = fill_for(self._op, img, self.fill), pillow_filter(self.interpolation)
        if is_picture(img):
            return method(img, resample=resample, fillcolor=fill)

        def each_plane(x: Any) -> Any:
            planes = map(pillow().fromarray, x.astype(np.float32).reshape(-1, *x.shape[-2:]))
            fills = np.broadcast_to(fill[..., 0, 0], x.shape[:-2]).astype(float).flat
            y = np.stack([method(plane, resample=resample, fillcolor=value) for plane, value in zip(planes, fills)])
            return y.reshape(x.shape[:-2] + y.shape[1:]).astype(x.dtype)

        return asarray(in_floats(each_plane, self._untracked(img, "warping")))


@dataclasses.dataclass(eq=False)
class RandomRotation(_Warp):
    """Turn anticlockwise, by an angle within ±`degrees` or (low, high). `expand` makes room for the corners."""

    degrees: Any
    interpolation: Any = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Any = 0

    def forward(self, img: Any) -> Any:
        angle = uniform(*self.degrees)
        return self._warp(img, lambda x, **how: x.rotate(angle, expand=self.expand, center=self.center, **how))


@dataclasses.dataclass(eq=False)
class RandomAffine(_Warp):
    """Shear, scale and turn clockwise about `center`, and then shift, each by a random amount.

    `translate` is the largest shift (x, y), as shares of the sides. `shear` is in degrees: a reach or (low, high) along
    x, or four numbers for x and then y.
    """

    degrees: Any
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Any = None
    interpolation: Any = InterpolationMode.NEAREST
    fill: Any = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.translate = self._xy("translate", 0, 1)
        self.scale = None if self.scale is None else self._span("scale", 1e-9)
        if np.shape(self.shear) == (4,):
            self.shear = tuple(number(self._op, "shear", each, -180, 180) for each in self.shear)
        elif self.shear is not None:
            self.shear = self._span("shear", -180, 180, middle=0)

    def forward(self, img: Any) -> Any:
        sides, shears = extent(img)[::-1], (*(self.shear or ()), 0, 0, 0, 0)
        angle, along_x, along_y = np.radians([uniform(*span) for span in (self.degrees, shears[:2], shears[2:4])])
        shift = np.rint([uniform(-share * side, share * side) for share, side in zip(self.translate or (0, 0), sides)])
        # A shear tilts the image of one axis, and stretches the other so that areas stay.
        first = np.array([np.cos(angle - along_y), np.sin(angle - along_y)]) / np.cos(along_y)
        second = np.array([-np.sin(angle), np.cos(angle)]) - np.tan(along_x) * first
        back = np.linalg.inv(uniform(*self.scale or (1, 1)) * np.column_stack([first, second]))
        center = np.divide(sides, 2) if self.center is None else np.array(self.center)
        sources = np.column_stack([back, center - back @ (center + shift)]).ravel().tolist()
        return self._warp(img, lambda x, **how: x.transform(sides, pillow().Transform.AFFINE, sources, **how))
