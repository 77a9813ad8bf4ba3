"""Pictures in files, as tensors of bytes."""

from __future__ import annotations

import enum
import io
import os
from typing import Any

from ...vision.pictures import pillow
from .._paths import alias, missing
from .._tensor import Tensor
from .transforms.functional import pil_to_tensor

ImageReadMode = enum.Enum("ImageReadMode", ["UNCHANGED", "GRAY", "GRAY_ALPHA", "RGB", "RGB_ALPHA"], start=0)
_MODES = dict(GRAY="L", GRAY_ALPHA="LA", RGB="RGB", RGB_ALPHA="RGBA", RGBA="RGBA", UNCHANGED=None)


def decode_image(input: Any, mode: Any = ImageReadMode.UNCHANGED, apply_exif_orientation: bool = False) -> Any:
    """A path, or a tensor of a file's bytes, as (C, H, W)."""
    wanted = _MODES[mode.upper() if isinstance(mode, str) else mode.name]
    Image = pillow()
    try:
        with Image.open(io.BytesIO(input.numpy().tobytes()) if isinstance(input, Tensor) else input) as picture:
            upright = pillow("ImageOps").exif_transpose(picture) if apply_exif_orientation else picture
            return pil_to_tensor(upright.convert(wanted) if wanted else upright)
    except OSError as error:
        raise RuntimeError(f"cannot read the picture: {error}") from None


def read_image(
    path: str | os.PathLike[str], mode: Any = ImageReadMode.UNCHANGED, apply_exif_orientation: bool = False
) -> Any:
    return decode_image(path, mode, apply_exif_orientation)


__all__ = ["ImageReadMode", "decode_image", "read_image"]
__getattr__ = missing(__name__)
__path__: list[str] = []  # so that the path below can be imported
alias("vision.io.image", __name__)
