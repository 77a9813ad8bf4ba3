"""The kernel for `activation.py`."""

from typing import Any

import numpy as np

from ...runtime.jit import kernel


def activate(products: Any, sums: Any, *settings: Any) -> Any:
    y = np.empty(products.shape, np.uint8)
    _activate(np.ascontiguousarray(products), np.ascontiguousarray(sums), *settings, y)
    return y


@kernel
def _activate(products: Any, sums: Any, arg_x: int, shr_x: int, channels: Any, segments: Any, y: Any) -> None:
    offset, mul, shift, add = channels[0], channels[1], channels[2], channels[3]
    start, slope, step, base = segments[0], segments[1], segments[2], segments[3]
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            for c in range(y.shape[2]):
                window = np.int64(sums[i, j, min(c, sums.shape[2] - 1)])
                total = np.int64(products[i, j, c]) + (arg_x * window >> shr_x) + offset[c]
                z, s = (total * mul[c] >> shift[c]) + add[c], 0
                for k in range(16):
                    s = k if start[k] < z else s
                scaled = (z - start[s]) * slope[s]
                whole, twice_rest = scaled >> step[s], 2 * (scaled & ((1 << step[s]) - 1))
                whole += (twice_rest + (whole & 1) > 1 << step[s]) * (1 if scaled >= 0 else -1)
                y[i, j, c] = min(max(whole + base[s], 0), 255)
