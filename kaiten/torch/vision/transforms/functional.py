"""Transforms as functions. Most make one of kaiten's, with its range of random settings narrowed to one value."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....vision import transforms as own
from ....vision.pictures import is_picture
from ....vision.transforms import InterpolationMode, cropping
from ....vision.transforms.base import extent
from ..._dtypes import default_float
from ..._paths import missing
from ..._tables import reraise
from ..._tensor import Tensor, box, lacks, unbox

_BILINEAR, _NEAREST = InterpolationMode.BILINEAR, InterpolationMode.NEAREST


def apply(transform: Any, img: Any) -> Any:
    """One of kaiten's transforms, of a Tensor or a picture."""
    if not isinstance(img, Tensor):
        return box(transform(img))
    try:
        result = transform(img._x)
    except ValueError as error:
        reraise(error)
    is_flipped = result is not img._x and isinstance(transform, own.RandomHorizontalFlip | own.RandomVerticalFlip)
    return img if result is img._x else box(result.copy() if is_flipped else result)


def pil_to_tensor(pic: Any) -> Any:
    return box(own.PILToTensor()(pic))


def to_tensor(pic: Any) -> Any:
    x = own.PILToTensor()(pic).data
    white = 255 if x.dtype == np.uint8 else 1 if is_picture(pic) and pic.mode == "1" else None
    return box(x if white is None else np.divide(x, white, dtype=default_float()))


def to_image(inpt: Any) -> Any:
    return inpt if isinstance(inpt, Tensor) else pil_to_tensor(inpt)


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    return own.ToPILImage(mode)(pic._x if isinstance(pic, Tensor) else pic)


def to_dtype(inpt: Any, dtype: Any = None, scale: bool = False) -> Any:
    """With `scale`, white stays white: 1 in floats, and the largest integer otherwise."""
    old, new = inpt._x.dtype, np.dtype(unbox(dtype) or np.float32)
    if not scale or old == new or old.kind == new.kind == "f":
        return inpt.to(dtype or box(new))
    if new.kind == "f":
        return inpt.to(box(new)) / int(np.iinfo(old).max)
    if old.kind != "f" or new.itemsize > 2:
        lacks(f"the scaling of an image from {old} to {new}")
    return (inpt * (int(np.iinfo(new).max) + 0.999)).to(dtype)


def convert_image_dtype(image: Any, dtype: Any = None) -> Any:
    return to_dtype(image, dtype, True)


def get_image_size(img: Any) -> list[int]:
    return list(extent(img)[::-1])


def normalize(tensor: Any, mean: Any, std: Any, inplace: bool = False) -> Any:
    return apply(own.Normalize(mean, std, inplace), tensor)


def resize(
    img: Any, size: Any, interpolation: Any = _BILINEAR, max_size: int | None = None, antialias: bool | None = True
) -> Any:
    return apply(own.Resize(size, interpolation, max_size, antialias), img)


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    return apply(own.Pad(padding, fill, padding_mode), img)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """What lies outside the image is black."""
    rows, columns = extent(img)
    beyond = [max(int(each), 0) for each in (-left, -top, left + width - columns, top + height - rows)]
    return cropping.crop(pad(img, beyond), int(top) + beyond[1], int(left) + beyond[0], int(height), int(width))


def center_crop(img: Any, output_size: Any) -> Any:
    return apply(own.CenterCrop(output_size), img)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = _BILINEAR,
    antialias: bool | None = True,
) -> Any:
    return resize(crop(img, top, left, height, width), size, interpolation, None, antialias)


def hflip(img: Any) -> Any:
    return apply(own.RandomHorizontalFlip(1), img)


def vflip(img: Any) -> Any:
    return apply(own.RandomVerticalFlip(1), img)


def rotate(
    img: Any, angle: float, interpolation: Any = _NEAREST, expand: bool = False, center: Any = None, fill: Any = None
) -> Any:
    return apply(own.RandomRotation((angle, angle), interpolation, expand, center, fill), img)


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    return apply(own.Grayscale(num_output_channels), img)


def gaussian_blur(img: Any, kernel_size: Any, sigma: Any = None) -> Any:
    sigmas = {*np.ravel(0.15 * np.array(kernel_size) + 0.35 if sigma is None else sigma).tolist()}
    if len(sigmas) > 1:
        lacks("a blur whose sigma differs between the axes")
    return apply(own.GaussianBlur(kernel_size, *sigmas), img)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    return apply(own.ColorJitter(brightness=[brightness_factor] * 2), img)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    return apply(own.ColorJitter(contrast=[contrast_factor] * 2), img)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    return apply(own.ColorJitter(saturation=[saturation_factor] * 2), img)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    return apply(own.ColorJitter(hue=[hue_factor] * 2), img)


to_grayscale = rgb_to_grayscale

__all__ = ["InterpolationMode", "convert_image_dtype", "get_image_size", "pil_to_tensor", "to_pil_image", "to_tensor"]
__all__ += ["center_crop", "crop", "hflip", "pad", "resize", "resized_crop", "rotate", "vflip"]
__all__ += ["adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation"]
__all__ += ["gaussian_blur", "normalize", "rgb_to_grayscale", "to_grayscale"]
__getattr__ = missing(__name__)
