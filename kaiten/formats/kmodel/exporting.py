"""`export`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.array import asarray
from ...core.mode import no_grad
from ...core.types import ArrayLike
from ...program.tracer import trace_for_export
from .. import files
from .lowering import Lowering
from .quantising import pixel_scale


def export(
    model: Callable[..., Any], path: files.PathLike, calibration: ArrayLike, *, mean: Any = None, scale: Any = None
) -> None:
    """Write `model` as a kmodel, in 8 bits for the ranges that it has on `calibration`, a batch of its typical inputs.

    The file takes raw pixels, where the model takes `(pixel - mean) * scale`. Without those two, an input within [0, 1]
    stands for `pixel / 255`. Calibration images of uint8 are raw pixels. A model with no convolution takes floats.
    """
    with files.blaming("export"), no_grad():
        images = asarray(calibration).data
        if images.ndim < 2 or not images.size or not np.isfinite(images).all():
            raise ValueError(f"calibration must be a batch of finite inputs, such as (N, C, H, W); got {images.shape}")
        if images.dtype == np.uint8 and images.ndim == 4:
            step, bias = (np.reshape(part, (-1, 1, 1)) for part in pixel_scale(images, mean, scale))
            mean, scale, images = -bias / step, step, images * step + bias
        images = images.astype(np.float32)
        lowering = Lowering(trace_for_export(model, images[:1]), images)
        files.write(path, lowering.run(lambda: pixel_scale(images, mean, scale)))
