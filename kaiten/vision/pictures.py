"""Reading a picture as a viewer would show it. Pillow is imported when it is first needed."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import numpy as np

from ..support.extras import require


def pillow(module: str = "Image") -> Any:
    return require(f"PIL.{module}", "vision")


def is_picture(x: object) -> bool:
    return isinstance(x, pillow().Image)


def default_loader(path: str | os.PathLike[str]) -> Any:
    """The picture in a file, upright and in 8-bit RGB, as a Pillow image. What is transparent becomes white."""
    Image = pillow()
    with open(path, "rb") as file:
        try:
            (picture := Image.open(file)).load()
            # This turns the pixels and then rewrites the tags, which fails for the malformed ones of some cameras.
            with contextlib.suppress(Exception):
                pillow("ImageOps").exif_transpose(picture, in_place=True)
            picture = _in_eight_bits(picture)
            if picture.has_transparency_data:
                picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
            return picture.convert("RGB")
        except Image.UnidentifiedImageError:
            reason = "it is in no format that Pillow knows" if file.seek(0, os.SEEK_END) else "it is empty"
        except Exception as error:  # Pillow's decoders raise many kinds
            reason = str(error) or type(error).__name__
    raise ValueError(f"cannot read the picture {os.fspath(path)}: {reason}")


def _in_eight_bits(picture: Any) -> Any:
    """Pillow's own conversion clips at 255, which would turn most of a 16-bit picture white."""
    white = {"I": 65535, "F": 1}.get(picture.mode[0])
    if white is None:
        return picture
    values = np.asarray(picture)
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(
            f"its values run from {values.min()} to {values.max()}, and not within 0 to {white}; "
            "pass a loader that scales them"
        )
    return pillow().fromarray(np.rint(values * (255 / white)).astype(np.uint8))
