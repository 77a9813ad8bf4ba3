"""What the KPU does to a convolution's sums, in int64."""

from typing import Any

import numpy as np

from ...support.types import Plain


def activate(products: Plain, sums: Plain, arg_x: int, shr_x: int, channels: Plain, segments: Plain) -> Any:
    """On (H, W, C) arrays. `sums` holds each window's sum, in one channel for all or in one for each."""
    offset, mul, shift, add = channels
    total = products.astype(np.int64) + (arg_x * sums.astype(np.int64) >> shr_x) + offset
    z, segment = (total * mul >> shift) + add, np.zeros(products.shape, np.uint8)
    for k, start in enumerate(segments[0]):
        segment[start < z] = k
    start, slope, step, base = segments[:, segment]
    scaled = (z - start) * slope
    whole, twice_rest = scaled >> step, 2 * (scaled & ((1 << step) - 1))
    # Ties go to even. Below zero the vendor's reference steps down where it should step up.
    whole += (twice_rest + (whole & 1) > 1 << step) * np.where(scaled >= 0, 1, -1)
    return np.clip(whole + base, 0, 255).astype(np.uint8)
