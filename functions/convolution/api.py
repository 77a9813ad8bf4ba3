"""The convolution functions, which check their arguments and apply the ops."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.function import Op
from kaiten.core.interpreter import composite
from kaiten.guards.arguments import Size, choice, integer, same_dtype, sizes
from kaiten.support.types import ArrayLike, Shape

from .geometry import Axis, Geometry
from .ops import Conv2d, ConvTranspose2d


@composite
def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> NdArray:
    """Slide filters (F, C / groups, kh, kw) over images (N, C, H, W), or over one image (C, H, W).

    As in PyTorch this is a cross-correlation: the filters are not flipped. `padding` may be "valid" or "same".

    >>> F.conv2d([[[1.0, 2.0, 3.0]]], [[[[1.0, 10.0]]]])
    NdArray([[[21., 32.]]])
    """
    return _convolve("conv2d", 2, x, weight, bias, stride, padding, dilation, groups)


@composite
def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> NdArray:
    """`conv2d` for sequences (N, C, L) or (C, L), with filters (F, C / groups, k)."""
    return _convolve("conv1d", 1, x, weight, bias, stride, padding, dilation, groups)


@composite
def conv3d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> NdArray:
    """`conv2d` for volumes (N, C, D, H, W) or (C, D, H, W), with filters (F, C / groups, kd, kh, kw)."""
    return _convolve("conv3d", 3, x, weight, bias, stride, padding, dilation, groups)


def axes_over(op: str, lengths: Shape, kernel: Shape, stride: Size, padding: Size | str, dilation: Size) -> list[Axis]:
    """The axes along which a kernel slides over an input with these spatial `lengths`."""
    rank = len(lengths)
    strides, dilations = sizes(op, "stride", stride, 1, rank), sizes(op, "dilation", dilation, 1, rank)
    if isinstance(padding, str):
        if choice(op, "padding", padding, ("valid", "same")) == "same" and max(strides) > 1:
            raise ValueError(f"{op}: padding='same' needs stride 1, got {strides}")
        totals = [(k - 1) * d if padding == "same" else 0 for k, d in zip(kernel, dilations)]
    else:
        totals = [2 * p for p in sizes(op, "padding", padding, 0, rank)]
    axes = [Axis(n, k, s, d, t // 2, t - t // 2) for n, k, s, d, t in zip(lengths, kernel, strides, dilations, totals)]
    if any(axis.outputs < 1 for axis in axes):
        spans = tuple(axis.span for axis in axes)
        raise ValueError(f"{op}: window {spans} is larger than input {lengths} with padding {padding}")
    return axes


def _apply(op: Op, x: Any, weight: NdArray, *bias: NdArray) -> NdArray:
    """The ops take a batch of images or volumes, so one sample becomes a batch, and a sequence an image of one row."""
    if x.ndim < weight.ndim:
        return _apply(op, x[None], weight, *bias)[0]
    if x.ndim == 3:
        return op(x[:, :, None], weight[:, :, None], *bias)[:, :, 0]
    return op(x, weight, *bias)


def _convolve(
    op: str,
    rank: int,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
) -> NdArray:
    x, weight, bias = same_dtype(op, x, weight, bias)
    groups = _check_shapes(op, rank, x, weight, bias, groups, transposed=False)
    axes = axes_over(op, x.shape[-rank:], weight.shape[2:], stride, padding, dilation)
    geometry = Geometry.along(axes, x.shape[-rank - 1], len(weight), groups)
    return _apply(Conv2d(geometry), x, weight, *([] if bias is None else [bias]))


@composite
def conv_transpose2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> NdArray:
    """Let each input cell stamp its filters (C, F / groups, kh, kw) on the output: the gradient of `conv2d`.

    The output's height is `(H - 1) * stride - 2 * padding + dilation * (kh - 1) + 1 + output_padding`.

    >>> F.conv_transpose2d([[[1.0, 2.0]]], [[[[1.0, 10.0]]]], stride=2)
    NdArray([[[ 1., 10.,  2., 20.]]])
    """
    return _stamp("conv_transpose2d", 2, x, weight, bias, stride, padding, output_padding, groups, dilation)


@composite
def conv_transpose1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> NdArray:
    """`conv_transpose2d` for sequences (N, C, L) or (C, L), with filters (C, F / groups, k)."""
    return _stamp("conv_transpose1d", 1, x, weight, bias, stride, padding, output_padding, groups, dilation)


@composite
def conv_transpose3d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> NdArray:
    """`conv_transpose2d` for volumes (N, C, D, H, W) or (C, D, H, W), with filters (C, F / groups, kd, kh, kw)."""
    return _stamp("conv_transpose3d", 3, x, weight, bias, stride, padding, output_padding, groups, dilation)


def _stamp(
    op: str,
    rank: int,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    stride: Size,
    padding: Size,
    output_padding: Size,
    groups: int,
    dilation: Size,
) -> NdArray:
    x, weight, bias = same_dtype(op, x, weight, bias)
    groups = _check_shapes(op, rank, x, weight, bias, groups, transposed=True)
    strides, dilations = sizes(op, "stride", stride, 1, rank), sizes(op, "dilation", dilation, 1, rank)
    pads, extras = sizes(op, "padding", padding, 0, rank), sizes(op, "output_padding", output_padding, 0, rank)
    axes = []
    for n, k, s, d, p, extra in zip(x.shape[-rank:], weight.shape[2:], strides, dilations, pads, extras):
        if extra >= max(s, d):
            raise ValueError(
                f"{op}: output_padding {output_padding} must be less than stride {stride} or dilation {dilation}"
            )
        axes.append(Axis((n - 1) * s - 2 * p + d * (k - 1) + 1 + extra, k, s, d, p, p))
    if any(axis.length < 1 for axis in axes):
        raise ValueError(f"{op}: padding {padding} leaves no output of input {x.shape} and weight {weight.shape}")
    missing = [axis.outputs - n for axis, n in zip(axes, x.shape[-rank:])]
    if any(missing):  # an output_padding of a whole stride has room for more cells
        x = np.pad(x, [(0, 0)] * (x.ndim - rank) + [(0, count) for count in missing])
    y = _apply(ConvTranspose2d(Geometry.along(axes, weight.shape[1] * groups, len(weight), groups)), x, weight)
    return y if bias is None else y + bias[:, *[None] * rank]


def _check_shapes(
    op: str, rank: int, x: NdArray, weight: NdArray, bias: NdArray | None, groups: int, transposed: bool
) -> int:
    groups = integer(op, "groups", groups, 1)
    if x.ndim not in (rank + 1, rank + 2) or weight.ndim != rank + 2:
        raise ValueError(
            f"{op}: needs an input with {rank + 2} axes, or {rank + 1} for one sample, and a weight with {rank + 2}; "
            f"got input {x.shape} and weight {weight.shape}"
        )
    if 0 in weight.shape or 0 in x.shape[-rank:]:
        raise ValueError(f"{op}: only the batch may be empty; got input {x.shape} and weight {weight.shape}")
    if len(weight) % groups:
        raise ValueError(f"{op}: weight {weight.shape} cannot be split into {groups} groups along its first axis")
    channels, filters = weight.shape[1] * groups, len(weight)
    if transposed:
        channels, filters = filters, channels
    if x.shape[-rank - 1] != channels:
        raise ValueError(
            f"{op}: input {x.shape} has {x.shape[-rank - 1]} channels, but weight {weight.shape} with groups={groups} "
            f"needs {channels}"
        )
    if bias is not None and bias.shape != (filters,):
        raise ValueError(f"{op}: bias has shape {bias.shape}, but weight {weight.shape} needs ({filters},)")
    return groups
