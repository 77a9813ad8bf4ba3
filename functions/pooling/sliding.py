"""Max, average and stochastic pooling, whose windows slide by a fixed stride."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import composite
from kaiten.core.peeking import rarely
from kaiten.core.random import Seed, draw
from kaiten.guards.arguments import Size, choice, integer, real, sizes
from kaiten.support.types import ArrayLike

from ..activation.rectifiers import relu, relu6
from . import windows
from .ops import Average, Pick
from .windows import Windows

ACTIVATIONS = {None: None, "linear": None, "relu": relu, "relu6": relu6}


class Images:
    """The input of a pooling over `rank` axes as (N, C, H, W) images, and the way back to its own axes."""

    def __init__(self, op: str, x: ArrayLike, rank: int = 2, unbatched: bool = True) -> None:
        x = real(op, x)
        if x.ndim != rank + 2 and not (unbatched and x.ndim == rank + 1):
            axes = "C, H, W" if rank == 2 else "C, L"
            raise ValueError(f"{op}: needs an input shaped (N, {axes}){f' or ({axes})' * unbatched}, got {x.shape}")
        if 0 in x.shape[-rank:]:
            raise ValueError(f"{op}: there is nothing to pool in an input of shape {x.shape}")
        self.op, self.rank, self.size = op, rank, x.shape[-rank:]
        added = x.ndim == rank + 1, False, rank == 1
        self.added_axes = tuple(0 if new else slice(None) for new in added) if any(added) else ()
        self.x: NdArray = x[tuple(None if new else slice(None) for new in added)] if any(added) else x

    def restore(self, y: NdArray) -> NdArray:
        return y[self.added_axes] if self.added_axes else y

    def sliding_windows(
        self,
        kernel_size: Size,
        stride: Size | None,
        padding: Size | str,
        dilation: Size,
        ceil_mode: bool,
        count_padding: bool = False,
    ) -> tuple[Windows, Windows]:
        op, rank = self.op, self.rank
        kernels, dilations = sizes(op, "kernel_size", kernel_size, 1, rank), sizes(op, "dilation", dilation, 1, rank)
        strides = kernels if stride is None else sizes(op, "stride", stride, 1, rank)
        spans = tuple((k - 1) * d + 1 for k, d in zip(kernels, dilations))
        if isinstance(padding, str) and choice(op, "padding", padding, ("same", "valid")) == "same":
            counts = [-(-n // s) for n, s in zip(self.size, strides)]
            pads = tuple(
                max((m - 1) * s + span - n, 0) // 2 for m, s, span, n in zip(counts, strides, spans, self.size)
            )
            count_padding = False
        else:
            pads = sizes(op, "padding", 0 if isinstance(padding, str) else padding, 0, rank)
            ceil_mode = ceil_mode and not isinstance(padding, str)
            counts = [windows.count_windows(*axis, ceil_mode) for axis in zip(self.size, spans, strides, pads)]
        if any(p >= span for p, span in zip(pads, spans)):
            raise ValueError(f"{op}: padding {pads} must be smaller than the window {spans}")
        if min(counts) < 1:
            raise ValueError(
                f"{op}: window {spans} is larger than input {self.size}{f' with padding {pads}' * any(pads)}"
            )
        axes = [
            windows.sliding(*axis, bool(count_padding))
            for axis in zip(self.size, kernels, strides, pads, dilations, counts)
        ]
        if max(dilations) > 1 and any((axis.starts >= axis.stops).any() for axis in axes):
            raise ValueError(
                f"{op}: with dilation {dilations} and padding {pads}, a window misses the input {self.size}"
            )
        return axes[0] if rank == 2 else windows.adaptive(1, 1), axes[-1]

    def pick(self, axes: tuple[Windows, Windows], return_indices: bool, *draws: ArrayLike) -> Any:
        result = Pick(self.op, *axes, bool(return_indices))(self.x, *draws)
        return tuple(map(self.restore, result)) if return_indices else self.restore(result)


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
    rows, columns = images.sliding_windows(kernel_size, stride, padding, 1, ceil_mode, count_include_pad)
    if divisor_override is not None:
        if integer(images.op, "divisor_override", divisor_override) == 0 or padding == "same":
            raise ValueError(f"avg_pool2d: cannot use divisor_override={divisor_override} with padding={padding!r}")
        rows, columns = _dividing_by(rows, divisor_override), _dividing_by(columns, 1)
    y = images.restore(Average(images.op, rows, columns)(images.x))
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
    images = Images("avg_pool1d", x, rank=1)
    axes = images.sliding_windows(kernel_size, stride, padding, 1, ceil_mode, count_include_pad)
    return images.restore(Average(images.op, *axes)(images.x))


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
