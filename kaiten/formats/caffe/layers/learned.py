"""Layers with weights."""

import math
from typing import Any

import numpy as np

from .... import functions as F
from ....core.array import NdArray, wrap
from ....core.interpreter import composite
from ....guards.arguments import axis_of
from ....support.types import Shape
from ....transforms.recomputation import update_statistic
from ..fillers import filler
from ..layer import Layer, SameShape, Simple, images, pair, positive, register
from ..schema import Options

_AFFINE = dict(num_output=0, bias_term=True, weight_filler=filler(), bias_filler=filler(), axis=1)
_SIDES = {f"{name}_{side}": 0 for name in ("kernel", "stride", "pad") for side in "hw"}
_WINDOW = {name: [0] for name in ("kernel_size", "stride", "pad", "dilation")} | _SIDES


class _Affine(Layer):
    def fillers(self) -> list[Any]:
        return [self.options.weight_filler, self.options.bias_filler][: 1 + self.options.bias_term]

    def with_bias(self, weight: Shape) -> list[Shape]:
        return [weight, (positive(self.options, "num_output"),)][: 1 + self.options.bias_term]


@register("InnerProduct")
class InnerProduct(_Affine, Simple):
    settings = {"inner_product_param": _AFFINE | dict(transpose=False)}

    def blob_shapes(self, *bottoms: Shape) -> list[Shape]:
        axis = axis_of("InnerProduct", self.options.axis, bottoms[0])
        shape = self.options.num_output, math.prod(bottoms[0][axis:])
        return self.with_bias(shape[::-1] if self.options.transpose else shape)

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        return [(*bottoms[0][: self.options.axis], self.options.num_output)]

    def forward(self, x: NdArray) -> NdArray:
        weight, bias, *_ = *self.blobs, None
        return F.inner_product(x, weight, bias, self.options.axis, self.options.transpose)


@register("Convolution", "DepthwiseConvolution")
class Convolution(_Affine):
    settings = {"convolution_param": _AFFINE | _WINDOW | dict(group=1)}

    def __init__(self, description: Options) -> None:
        super().__init__(description)
        if self.options.axis != 1 or len(self.tops) != len(self.bottoms):
            raise ValueError("it needs axis 1, and one top for each bottom")
        self.kernel, self.stride = pair(self.options, "kernel_size", None, 1), pair(self.options, "stride", 1, 1)
        self.padding, self.dilation = pair(self.options, "pad", 0, 0), pair(self.options, "dilation", 1, 1)

    def groups(self, channels: int) -> int:
        return positive(self.options, "group")

    def blob_shapes(self, *bottoms: Shape) -> list[Shape]:
        channels, filters = images(bottoms[0])[1], self.options.num_output
        if channels % (groups := self.groups(channels)) or filters % groups:
            raise ValueError(f"{channels} channels and {filters} outputs do not divide into {groups} groups")
        first, second = (channels, filters) if isinstance(self, Deconvolution) else (filters, channels)
        return self.with_bias((first, second // groups, *self.kernel))

    def length(self, n: int, span: int, stride: int, padding: int) -> int:
        return (n + 2 * padding - span) // stride + 1

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation)]
        sizes = [map(self.length, images(shape)[2:], spans, self.stride, self.padding) for shape in bottoms]
        return [(shape[0], self.options.num_output, *size) for shape, size in zip(bottoms, sizes)]

    def forward(self, *xs: NdArray) -> list[NdArray]:
        convolve: Any = F.conv_transpose2d if isinstance(self, Deconvolution) else F.conv2d
        window = dict(stride=self.stride, padding=self.padding, dilation=self.dilation)
        return [convolve(x, *self.blobs, groups=self.groups(images(x.shape)[1]), **window) for x in xs]


@register("ConvolutionDepthwise")
class ConvolutionDepthwise(Convolution):
    def groups(self, channels: int) -> int:
        return channels


@register("Deconvolution")
class Deconvolution(Convolution):
    def length(self, n: int, span: int, stride: int, padding: int) -> int:
        return stride * (n - 1) + span - 2 * padding


@register("BatchNorm")
class BatchNorm(SameShape):
    """Its blobs are the sums of the means and of the variances, and the weight of those sums."""

    settings = {"batch_norm_param": dict(use_global_stats=False, moving_average_fraction=0.999, eps=1e-5)}
    _learns = False

    def fillers(self) -> list[Any]:
        return [0.0] * 3

    def blob_shapes(self, *bottoms: Shape) -> list[Shape]:
        return [bottoms[0][1:2] or (1,)] * 2 + [(1,)]

    def _lacks_statistics(self) -> bool:
        may_read = self.options.use_global_stats or "use_global_stats" not in self.options
        return bool(may_read and not self.blobs[2].data.any())

    def forward(self, x: NdArray) -> NdArray:
        options, columns = self.options, x if x.ndim > 1 else x.reshape(-1, 1)
        if options.use_global_stats if "use_global_stats" in options else not self.in_training:
            mean, variance = _averages(*self.blobs)
            y = F.batch_norm(columns, mean, variance, eps=options.eps)
        else:
            y = _batch_norm_in_training(columns, self.blobs, options.moving_average_fraction, options.eps)
        return y if x.ndim > 1 else y.reshape(-1)


@composite
def _averages(means: NdArray, variances: NdArray, weight: NdArray) -> list[NdArray]:
    factor = 1 / total if (total := weight.item()) else 0
    return [wrap(means.data * factor), wrap(variances.data * factor)]


@composite
def _batch_norm_in_training(x: NdArray, sums: list[NdArray], fraction: float, eps: float) -> NdArray:
    mean, variance = np.zeros((2, x.shape[1]))
    y = F.batch_norm(x, mean, variance, training=True, momentum=1, eps=eps)
    for total, latest in zip(sums, (mean, variance, np.ones(1))):
        update_statistic(total, fraction * total.data + latest)
    return y


def aligned(x: NdArray, other: NdArray, axis: int) -> NdArray:
    """`other`, ready to broadcast against `x` with its first axis at `axis`."""
    if not other.ndim:
        return other
    axis = axis_of("its axis", axis, x.shape)
    if x.shape[axis : axis + other.ndim] != other.shape:
        raise ValueError(f"shape {other.shape} does not fit {x.shape} at axis {axis}")
    return other.reshape(other.shape + (1,) * (x.ndim - axis - other.ndim))


@register("Bias")
class Bias(SameShape):
    settings = {"bias_param": dict(axis=1, num_axes=1, filler=filler())}
    bottom_counts = (1, 2)

    def fillers(self) -> list[Any]:
        return [self.options.filler][: 2 - len(self.bottoms)]

    def blob_shapes(self, *bottoms: Shape) -> list[Shape]:
        count = self.options.num_axes
        rest = bottoms[0][axis_of("its axis", self.options.axis, bottoms[0]) :] if count else ()
        if len(bottoms) == 1 and not -1 <= count <= len(rest):
            raise ValueError(f"num_axes {count} does not fit shape {bottoms[0]} from axis {self.options.axis} on")
        return [bottoms[1] if len(bottoms) == 2 else rest if count == -1 else rest[:count]] * len(self.blobs)

    def forward(self, x: NdArray, *given: NdArray) -> NdArray:
        return x + aligned(x, (*given, *self.blobs)[0], self.options.axis)


@register("Scale")
class Scale(Bias):
    settings = {"scale_param": dict(axis=1, num_axes=1, filler=filler(), bias_term=False, bias_filler=filler())}

    def fillers(self) -> list[Any]:
        own = [self.options.filler if "filler" in self.options else 1.0][: 2 - len(self.bottoms)]
        return own + [self.options.bias_filler] * self.options.bias_term

    def forward(self, x: NdArray, *given: NdArray) -> NdArray:
        factor, *bias = *given, *self.blobs
        if self.options.axis == 1 and not given and x.ndim > 1 and factor.shape == x.shape[1:2]:
            # One pass over `x` in place of two.
            return F.batch_norm(x, np.zeros(factor.shape), np.ones(factor.shape), factor, next(iter(bias), None), eps=0)
        y = x * aligned(x, factor, self.options.axis)
        return y + aligned(x, bias[0], self.options.axis) if bias else y


@register("PReLU")
class PReLU(SameShape):
    settings = {"prelu_param": dict(filler=filler(), channel_shared=False)}

    def fillers(self) -> list[Any]:
        return [self.options.filler if "filler" in self.options else 0.25]

    def blob_shapes(self, *bottoms: Shape) -> list[Shape]:
        return [() if self.options.channel_shared else bottoms[0][1:2]]

    def forward(self, x: NdArray) -> Any:
        return F.prelu(x, *self.blobs)


@register("Normalize")
class Normalize(SameShape):
    settings = {"norm_param": dict(across_spatial=True, channel_shared=True, scale_filler=filler(), eps=1e-10)}

    def fillers(self) -> list[Any]:
        return [self.options.scale_filler if "scale_filler" in self.options else 1.0]

    blob_shapes = PReLU.blob_shapes

    def forward(self, x: NdArray) -> Any:
        axes = tuple(range(1, x.ndim)) if self.options.across_spatial else 1
        return x / np.sqrt((x * x).sum(axes, keepdims=True) + self.options.eps) * aligned(x, self.blobs[0], 1)
