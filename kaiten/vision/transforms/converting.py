"""Between pictures and arrays. As in torchvision, a plain ndarray is a picture (H, W, C) here."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from ...core.array import NdArray, asarray
from ..pictures import is_picture, pillow


def _channels_first(op: str, pic: Any) -> Any:
    if not is_picture(pic) and not isinstance(pic, np.ndarray):
        raise TypeError(f"{op}: needs a Pillow image or an ndarray (H, W, C), got a {type(pic).__name__}")
    if (pixels := np.asarray(pic)).ndim not in (2, 3):
        raise ValueError(f"{op}: needs the shape (H, W, C) or (H, W), got {pixels.shape}")
    if is_picture(pic) and pic.mode == "1":
        pixels = pixels != 0  # Pillow's True has all its bits set
    return np.array(np.atleast_3d(pixels).transpose(2, 0, 1), pixels.dtype.newbyteorder("="), order="C")


@dataclasses.dataclass(eq=False)
class ToTensor:
    """A picture as an NdArray (C, H, W). Pixels of 1, 8 or 16 bits become float32 in [0, 1], and others stay.

    >>> kt.vision.transforms.ToTensor()(np.uint8([[0, 51, 255]]))
    NdArray([[[0. , 0.2, 1. ]]], dtype=float32)
    """

    def __call__(self, pic: Any) -> NdArray:
        x = _channels_first("ToTensor", pic)
        white = {"bool": 1, "uint8": 255, "uint16": 65535}.get(x.dtype.name)
        return asarray(x if white is None else x / np.float32(white))


@dataclasses.dataclass(eq=False)
class PILToTensor:
    """A picture as an NdArray (C, H, W), with the values and the dtype that it has."""

    def __call__(self, pic: Any) -> NdArray:
        return asarray(_channels_first("PILToTensor", pic))


@dataclasses.dataclass(eq=False)
class ToPILImage:
    """An NdArray (C, H, W) or an ndarray (H, W, C) as a Pillow image. Floats have white at 1, unless `mode` is "F"."""

    mode: str | None = None

    def __call__(self, pic: Any) -> Any:
        if not isinstance(pic, NdArray | np.ndarray):
            raise TypeError(f"ToPILImage: needs an array, got a {type(pic).__name__}")
        x = np.moveaxis(pic.data, 0, -1) if isinstance(pic, NdArray) and pic.ndim == 3 else asarray(pic).data
        if x.ndim not in (2, 3) or (x := np.atleast_3d(x)).shape[2] > 4:
            raise ValueError(
                f"ToPILImage: needs an NdArray (C, H, W) or an ndarray (H, W, C) of at most 4 channels, got an "
                f"{type(pic).__name__} of shape {pic.shape}"
            )
        if x.dtype.kind == "f":
            x = x.astype(np.float32) if self.mode == "F" else (x * 255).clip(0, 255).astype(np.uint8)
        picture = pillow().fromarray(x[..., 0] if x.shape[2] == 1 else x)
        if self.mode in (None, picture.mode):
            return picture
        if x.dtype != np.uint8 or self.mode not in {3: ("YCbCr", "HSV"), 4: ("CMYK", "RGBX")}.get(x.shape[2], ()):
            raise ValueError(f"ToPILImage: mode {self.mode!r} does not fit {x.shape[2]} channels of {x.dtype}")
        return pillow().frombytes(self.mode, picture.size, x.tobytes())
