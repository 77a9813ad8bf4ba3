"""Transforms that change the values of pixels."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from ...core.array import asarray
from ...core.random import generator
from ...guards.arguments import choice, sizes
from ..pictures import is_picture, pillow
from .base import Sometimes, Transform, in_floats, uniform

LUMA = 0.2989, 0.587, 0.114


def _channels(op: str, img: Any) -> int:
    if is_picture(img):
        return 1 if pillow().getmodebase(img.mode) == "L" else 3
    if img.ndim < 3 or img.shape[-3] not in (1, 3):
        raise ValueError(f"{op}: needs the shape (..., C, H, W) with 1 or 3 channels, got {img.shape}")
    return int(img.shape[-3])


def _luma(x: Any) -> Any:
    return x if x.shape[-3] == 1 else sum(weight * x[..., i : i + 1, :, :] for i, weight in enumerate(LUMA))


def _eight_bits(op: str, picture: Any, modes: tuple[str, ...] = ("L", "LA", "RGB", "RGBA")) -> Any:
    if picture.mode not in modes:
        raise ValueError(f"{op}: cannot take a picture of mode {picture.mode}; read it with default_loader")
    return picture


def _grey(op: str, img: Any, count: int) -> Any:
    if is_picture(img):
        deep = img.mode[0] in "IF"  # which `convert` would clip
        return (_eight_bits(op, img) if deep else img).convert("L").convert("L" if count == 1 else "RGB")
    _channels(op, img)
    return np.repeat(in_floats(_luma, img), count, -3)


@dataclasses.dataclass(eq=False)
class Normalize(Transform):
    """`(x - mean) / std`, with one number for all channels or one for each.

    >>> kt.vision.transforms.Normalize(0.5, 0.5)(np.array([[[0.0, 1.0]]]))
    NdArray([[[-1.,  1.]]])
    """

    mean: Any
    std: Any
    inplace: bool = False

    def __post_init__(self) -> None:
        mean, std = (np.asarray(each, float) for each in (self.mean, self.std))
        if not (np.isfinite(mean).all() and np.isfinite(std).all() and std.all()):
            raise ValueError(f"{self._op}: mean and std must be finite, and std not 0, got {mean} and {std}")

    def forward(self, img: Any) -> Any:
        if is_picture(img) or img.dtype.kind != "f":
            kind = "a Pillow image" if is_picture(img) else img.dtype
            raise TypeError(f"{self._op}: needs an array of floats, got {kind}; put it after ToTensor()")
        mean, std = (np.asarray(each, img.dtype).reshape(-1, 1, 1) for each in (self.mean, self.std))
        if img.ndim < 3 or not {len(mean), len(std)} <= {1, img.shape[-3]}:
            raise ValueError(
                f"{self._op}: {len(mean)} means and {len(std)} deviations do not fit the shape {img.shape}, "
                "which must be (..., C, H, W)"
            )
        if not self.inplace:
            return (img - mean) / std
        img[...] = (img - mean) / std
        return img


@dataclasses.dataclass(eq=False)
class Grayscale(Transform):
    """The brightness, in 1 channel or in 3 equal ones."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        choice(self._op, "num_output_channels", self.num_output_channels, (1, 3))

    def forward(self, img: Any) -> Any:
        return _grey(self._op, img, self.num_output_channels)


@dataclasses.dataclass(eq=False)
class RandomGrayscale(Sometimes):
    """With the chance `p`, grey in as many channels as before."""

    p: float = 0.1

    def _change(self, img: Any) -> Any:
        return _grey(self._op, img, _channels(self._op, img))


@dataclasses.dataclass(eq=False)
class ColorJitter(Transform):
    """Scale brightness, contrast and saturation, and turn the hue, by random amounts and in a random order.

    Each is (low, high), or a reach around no change. The hue is in turns, within ±0.5. White is 1, or 255 in uint8.
    """

    brightness: Any = 0
    contrast: Any = 0
    saturation: Any = 0
    hue: Any = 0

    def __post_init__(self) -> None:
        self.hue = self._span("hue", -0.5, 0.5, middle=0)
        for name in ("brightness", "contrast", "saturation"):
            setattr(self, name, self._span(name, 0, middle=1))

    def forward(self, img: Any) -> Any:
        is_grey = _channels(self._op, img) == 1
        for name in generator().permutation(["brightness", "contrast", "saturation", "hue"]).tolist():
            amount = uniform(*getattr(self, name))
            if amount != (name != "hue") and not (is_grey and name in ("saturation", "hue")):
                img = (self._of_picture if is_picture(img) else self._of_array)(img, name, amount)
        return img

    def _of_picture(self, picture: Any, name: str, amount: float) -> Any:
        _eight_bits(self._op, picture)
        if name != "hue":
            enhancer = getattr(pillow("ImageEnhance"), "Color" if name == "saturation" else name.title())
            return enhancer(picture).enhance(amount)
        hue, *others = picture.convert("RGB").convert("HSV").split()
        turned = pillow().merge("HSV", [hue.point(lambda h: (h + int(amount * 255)) % 256), *others]).convert("RGB")
        return pillow().merge(picture.mode, turned.split() + picture.split()[3:])

    def _of_array(self, img: Any, name: str, amount: float) -> Any:
        white = 1 if img.dtype.kind in "fb" else np.iinfo(img.dtype).max

        def blend(x: Any) -> Any:
            dull = 0 if name == "brightness" else _luma(x)
            dull = np.mean(dull, (-2, -1), keepdims=True) if name == "contrast" else dull
            return np.clip(amount * x + (1 - amount) * dull, 0, white)

        def turn(x: Any) -> Any:
            from matplotlib.colors import hsv_to_rgb, rgb_to_hsv

            hsv = rgb_to_hsv(np.moveaxis(self._untracked(x, "the hue"), -3, -1).clip(0, white) / white)
            hsv[..., 0] = (hsv[..., 0] + amount) % 1
            return asarray(np.moveaxis(hsv_to_rgb(hsv) * white, -1, -3), x.dtype)

        # Clipping would ruin an image that is on another scale. Bicubic resizing overshoots by less than this.
        low, high = img.data.min(), img.data.max()
        if low < -0.5 * white or high > 1.5 * white:
            raise ValueError(
                f"{self._op}: needs values from 0 to {white}, got {low:g} to {high:g}; put it before Normalize"
            )
        return in_floats(turn if name == "hue" else blend, img)


@dataclasses.dataclass(eq=False)
class GaussianBlur(Transform):
    """Blur with a kernel of odd (width, height), whose deviation is `sigma` or is drawn from it. Edges reflect."""

    kernel_size: Any
    sigma: Any = (0.1, 2.0)

    def __post_init__(self) -> None:
        self.kernel_size = sizes(self._op, "kernel_size", self.kernel_size, 1)
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"{self._op}: kernel_size must be odd, got {self.kernel_size}")
        self.sigma = self.sigma if np.ndim(self.sigma) else (self.sigma, self.sigma)
        self.sigma = self._span("sigma", 1e-9)

    def forward(self, img: Any) -> Any:
        sigma = uniform(*self.sigma)

        def blur(x: Any) -> Any:  # Pillow's own takes no kernel size
            for side in self.kernel_size:
                weights, length = np.exp(-0.5 * ((np.arange(side) - side // 2) / sigma) ** 2), x.shape[-1]
                padded = x[..., np.pad(np.arange(length), side // 2, "reflect")]
                terms = (w * padded[..., i : i + length] for i, w in enumerate((weights / weights.sum()).tolist()))
                x = np.swapaxes(sum(terms), -1, -2)
            return x

        if not is_picture(img):
            return in_floats(blur, img)
        planes = in_floats(blur, np.stack(_eight_bits(self._op, img).split()))
        return pillow().frombytes(img.mode, img.size, planes.transpose(1, 2, 0).tobytes())
