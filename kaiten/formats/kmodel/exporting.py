"""`export`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.array import asarray
from ...core.recording import no_grad
from ...program.tracer import trace_for_export
from ...support.types import ArrayLike
from .. import files
from .lowering import Lowering
from .quantising import given_scale, pixel_scale


def export(
    model: Callable[..., Any], path: files.PathLike, calibration: ArrayLike, *, mean: Any = None, scale: Any = None
) -> None:
    """Write `model` as a kmodel, in 8 bits for the ranges that it has on `calibration`, a batch of its typical inputs.

    The file takes raw pixels, where the model takes `(pixel - mean) * scale`. Without those two, an input within [0, 1]
    stands for `pixel / 255`. Calibration images of integers are raw pixels, and those of floats are the model's own
    inputs. A model that starts with a dense layer takes floats, and is scaled only if `mean` or `scale` is given.
    """
    with files.blaming("export"), no_grad():
        images = asarray(calibration).data
        if images.ndim < 2 or not images.size or images.dtype.kind not in "biuf" or not np.isfinite(images).all():
            raise ValueError(
                f"calibration must be a batch of finite inputs, such as (N, C, H, W); got {images.dtype} {images.shape}"
            )
        given, is_raw = given_scale(mean, scale, images.shape[1]), images.dtype.kind in "iu"
        inputs = images.astype(np.float32)
        if given is not None and is_raw:
            inputs = (images.swapaxes(1, -1) * given.step + given.bias).swapaxes(1, -1).astype(np.float32, "C")
        lowering = Lowering(trace_for_export(model, inputs[:1]), inputs)
        files.write(path, lowering.run(lambda: pixel_scale(images if is_raw else inputs, given), given))
