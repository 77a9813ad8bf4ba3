"""Layers without weights that work on neighbourhoods of images."""

from typing import Any

import numpy as np

from .... import functions as F
from ....core.array import NdArray
from ....support.types import Shape
from ..layer import Layer, SameShape, Simple, images, pair, positive, register
from ..schema import Options


@register("Pooling")
class Pooling(Layer):
    settings = {
        "pooling_param": {
            "pool": ("MAX", "AVE", "STOCHASTIC"),
            **dict.fromkeys(("kernel_size", "kernel_h", "kernel_w", "stride", "stride_h", "stride_w"), 0),
            **dict.fromkeys(("pad", "pad_h", "pad_w"), 0),
            **dict(global_pooling=False, ceil_mode=True, round_mode=("CEIL", "FLOOR")),
        }
    }
    bottom_counts, top_counts = (1,), (1, 2)

    def __init__(self, description: Options) -> None:
        super().__init__(description)
        options = self.options
        self.stride, self.padding = pair(options, "stride", 1, 1), pair(options, "pad", 0, 0)
        self.kernel = None if options.global_pooling else pair(options, "kernel_size", None, 1)
        self.ceil = options.ceil_mode and options.round_mode == "CEIL"
        if "ceil_mode" in options and "round_mode" in options and options.ceil_mode != (options.round_mode == "CEIL"):
            raise ValueError("ceil_mode and round_mode contradict each other")
        if self.kernel and any(map(int.__ge__, self.padding, self.kernel)):
            raise ValueError(f"the pad {self.padding} must be smaller than the kernel {self.kernel}")
        sized = any(name in options for name in ("kernel_size", "kernel_h", "kernel_w"))
        if options.global_pooling and (sized or (self.stride, self.padding) != ((1, 1), (0, 0))):
            raise ValueError("global_pooling takes no kernel, stride or pad")
        if (len(self.tops) == 2 and options.pool != "MAX") or (options.pool == "STOCHASTIC" and any(self.padding)):
            raise ValueError("only MAX pooling has a second top, and STOCHASTIC pooling takes no pad")
        if options.pool == "STOCHASTIC" and not self.ceil:
            raise ValueError("STOCHASTIC pooling always rounds up")

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        (n, c), size = images(bottoms[0])[:2], bottoms[0][2:]
        axes = zip(size, self.kernel or size, self.stride, self.padding)
        return [(n, c, *(F._ops.count_windows(*axis, self.ceil) for axis in axes))] * len(self.tops)

    def forward(self, x: NdArray) -> Any:
        kernel = self.kernel or images(x.shape)[2:]
        if self.options.pool == "STOCHASTIC":
            return F.stochastic_pool2d(x, kernel, self.stride, self.in_training)
        if self.options.pool == "AVE":
            return F.avg_pool2d(x, kernel, self.stride, self.padding, self.ceil)
        if len(self.tops) == 1:
            return F.max_pool2d(x, kernel, self.stride, self.padding, ceil_mode=self.ceil)
        y, mask = F.max_pool2d(x, kernel, self.stride, self.padding, ceil_mode=self.ceil, return_indices=True)
        return y, mask.astype(y.dtype)


@register("FractionalPooling")
class FractionalPooling(Simple):
    """Caffe has no such layer, so this spelling is kaiten's own."""

    settings = {
        "fractional_pooling_param": dict(pool=("MAX", "AVE"), ratio=[0.0], pseudo_random=False, overlapping=False)
    }

    def ratios(self) -> list[float]:
        if len(ratios := self.options.ratio) not in (1, 2) or not min(ratios) >= 1:
            raise ValueError(f"it needs one or two ratios of at least 1, got {ratios}")
        return [ratios[0], ratios[-1]]

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        size = np.array(images(bottoms[0])[2:], np.float32) / np.array(self.ratios(), np.float32)
        return [(*bottoms[0][:2], *map(int, size))]

    def forward(self, x: NdArray) -> Any:
        pool = F.fractional_max_pool2d if self.options.pool == "MAX" else F.fractional_avg_pool2d
        return pool(x, self.ratios(), self.options.pseudo_random, self.options.overlapping)


@register("LRN")
class LRN(SameShape):
    _regions = "ACROSS_CHANNELS", "WITHIN_CHANNEL"
    settings = {"lrn_param": dict(local_size=5, alpha=1.0, beta=0.75, k=1.0, norm_region=_regions)}

    def __init__(self, description: Options) -> None:
        super().__init__(description)
        if not pair(self.options, "local_size", 5, 1)[0] % 2:
            raise ValueError(f"local_size must be odd, got {self.options.local_size}")

    def forward(self, x: NdArray) -> Any:
        options, size = self.options, self.options.local_size
        if options.norm_region == "ACROSS_CHANNELS":
            return F.local_response_norm(x, size, options.alpha, options.beta, options.k)
        return x * (1 + options.alpha * F.avg_pool2d(x * x, size, 1, size // 2)) ** -options.beta


@register("Upsample")
class Upsample(Simple):
    """Repeats each cell. SegNet's layer of this name, which takes a mask, is another one."""

    settings = {"upsample_param": dict(scale=0.0)}

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        if self.options.scale % 1:
            raise ValueError(f"scale must be a whole number, got {self.options.scale}")
        return [(*bottoms[0][:2], *(n * positive(self.options, "scale") for n in images(bottoms[0])[2:]))]

    def forward(self, x: NdArray) -> NdArray:
        self.top_shapes(x.shape)
        return F.interpolate(x, scale_factor=self.options.scale)


@register("Interp")
class Interp(Simple):
    """DeepLab's bilinear resizing, which keeps the corners in place. A negative pad crops."""

    settings = {"interp_param": dict(height=0, width=0, zoom_factor=1, shrink_factor=1, pad_beg=0, pad_end=0)}
    bottom_counts = (1, 2)

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        options, by_factor = self.options, "zoom_factor" in self.options or "shrink_factor" in self.options
        if max(options.pad_beg, options.pad_end) > 0:
            raise ValueError("pad_beg and pad_end must not be positive")
        if by_factor + ("height" in options or "width" in options) + (len(bottoms) == 2) != 1:
            raise ValueError("it needs just one of: factors, a height and a width, or a second bottom")
        size = images(bottoms[-1])[2:] if len(bottoms) == 2 else (options.height, options.width)
        if by_factor:
            shrink, zoom = positive(options, "shrink_factor"), positive(options, "zoom_factor")
            size = tuple((n + options.pad_beg + options.pad_end - 1) // shrink * zoom + 1 for n in bottoms[0][2:])
        return [(*images(bottoms[0])[:2], *size)]

    def forward(self, x: NdArray, *like: NdArray) -> NdArray:
        size = self.top_shapes(x.shape, *[other.shape for other in like])[0][2:]
        if self.options.pad_beg or self.options.pad_end:
            kept = slice(-self.options.pad_beg, self.options.pad_end or None)
            x = x[:, :, kept, kept]
        return F.interpolate(x, size, mode="bilinear", align_corners=True)
