"""Max, average and stochastic pooling, whose windows slide by a fixed stride."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import composite
from kaiten.core.peeking import rarely
from kaiten.core.random import Seed, draw
from kaiten.guards.arguments import Size, choice, integer
from kaiten.support.types import ArrayLike

from ..activation.rectifiers import relu, relu6
from .images import Images
from .ops import Average
from .windows import Windows

ACTIVATIONS = {None: None, "linear": None, "relu": relu, "relu6": relu6}


@composite
def max_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size | str = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest cell of each window of (N, C, H, W) images, or of one (C, H, W) image.

    The first of equal cells wins and takes all the gradient, a NaN wins, and padding never does. `return_indices` adds
    each winner's number `h * W + w`. Caffe's pooling is `ceil_mode=True`; `padding="same"` is TensorFlow's.

    >>> F.max_pool2d([[[1.0, 9.0, 2.0, 3.0]]], (1, 2), stride=1, return_indices=True)
    (NdArray([[[9., 9., 3.]]]), NdArray([[[1, 1, 3]]]))
    """
    images = Images("max_pool2d", x)
    return images.pick(images.sliding_windows(kernel_size, stride, padding, dilation, ceil_mode), return_indices)


@composite
def max_pool1d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size | str = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` for sequences (N, C, L) or (C, L)."""
    images = Images("max_pool1d", x, rank=1)
    return images.pick(images.sliding_windows(kernel_size, stride, padding, dilation, ceil_mode), return_indices)


@composite
def max_pool3d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size | str = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` for volumes (N, C, D, H, W) or (C, D, H, W). A winner's number is `(d * H + h) * W + w`."""
    images = Images("max_pool3d", x, rank=3)
    return images.pick(images.sliding_windows(kernel_size, stride, padding, dilation, ceil_mode), return_indices)


@composite
def avg_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size | str = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    activation: str | None = None,
) -> NdArray:
    """The mean of each window of (N, C, H, W) images, or of one (C, H, W) image.

    The defaults are PyTorch's, and `ceil_mode=True` gives Caffe's. `padding="same"` is TensorFlow's and the K210's, and
    always divides by the number of real cells. `activation`, "relu" or "relu6", follows the division.

    >>> F.avg_pool2d([[[1.0, 2.0, 3.0, 4.0]]], (1, 3), 2, (0, 1), ceil_mode=True)
    NdArray([[[1., 3., 2.]]])
    >>> F.avg_pool2d([[[1.0, 2.0, 3.0, 4.0]]], (1, 3), 2, "same")
    NdArray([[[2. , 3.5]]])
    """
    images = Images("avg_pool2d", x)
    activate = ACTIVATIONS[choice(images.op, "activation", activation, ACTIVATIONS)]
    y = _average(images, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
    return y if activate is None else activate(y)


@composite
def avg_pool1d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size | str = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> NdArray:
    """`avg_pool2d` for sequences (N, C, L) or (C, L)."""
    return _average(Images("avg_pool1d", x, rank=1), kernel_size, stride, padding, ceil_mode, count_include_pad, None)


@composite
def avg_pool3d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size | str = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> NdArray:
    """`avg_pool2d` for volumes (N, C, D, H, W) or (C, D, H, W)."""
    images = Images("avg_pool3d", x, rank=3)
    return _average(images, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def _average(
    images: Images,
    kernel_size: Size,
    stride: Size | None,
    padding: Size | str,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
) -> NdArray:
    axes = images.sliding_windows(kernel_size, stride, padding, 1, ceil_mode, count_padding)
    if divisor is not None:
        if integer(images.op, "divisor_override", divisor) == 0 or (isinstance(padding, str) and padding == "same"):
            raise ValueError(f"{images.op}: cannot use divisor_override={divisor} with padding={padding!r}")
        axes = [*(_dividing_by(axis, 1) for axis in axes[:-1]), _dividing_by(axes[-1], divisor)]
    return images.average(axes)


def _dividing_by(axis: Windows, divisor: float) -> Windows:
    return axis._replace(divisors=np.full(len(axis.starts), float(divisor)))


@composite
def stochastic_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    training: bool = True,
    *,
    rng: Seed = None,
    return_indices: bool = False,
) -> Any:
    """Zeiler and Fergus's pooling of non-negative (N, C, H, W) images, on Caffe's windows (which round up).

    In training each window gives one cell, drawn with a chance proportional to its value. Otherwise it gives what that
    draw averages to, `Σx² / Σx`. A window of zeros gives 0.

    >>> F.stochastic_pool2d([[[[1.0, 3.0]]]], (1, 2), training=False)
    NdArray([[[[2.5]]]])
    """
    images = Images("stochastic_pool2d", x, unbatched=False)
    rows, columns = images.sliding_windows(kernel_size, stride, 0, 1, ceil_mode=True)
    x = images.x
    if rarely(x < 0):
        where = tuple(map(int, np.argwhere(x.data < 0)[0]))
        raise ValueError(f"stochastic_pool2d: cells are chances and cannot be negative, got {x.data[where]} at {where}")
    if training:
        draws = draw(rng, (*x.shape[:2], len(rows.starts), len(columns.starts)), np.float64)
        return images.pick((rows, columns), return_indices, draws.astype(x.dtype, copy=False))
    if return_indices:
        raise ValueError("stochastic_pool2d: return_indices needs training=True; otherwise no cell is drawn")
    window_sum = Average(images.op, _dividing_by(rows, 1), _dividing_by(columns, 1))
    wide = asarray(x, np.promote_types(x.dtype, np.float64))  # the square of a float32 can leave float32's range
    total = window_sum(wide)
    return asarray(window_sum(wide * wide) / (total + (total == 0)), x.dtype)
