"""Layers that move elements. Most make views, so running one on zeros finds its shapes for free."""

import itertools
from typing import Any

import numpy as np

from .... import functions as F
from ....core.array import NdArray
from ....guards.arguments import axis_of
from ....support.types import Shape
from ..layer import MANY, SHAPE, Layer, SameShape, Simple, images, positive, register


def _along(x: NdArray, axis: int, start: int | None, stop: int | None) -> NdArray:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def _resized(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _axis(layer: Layer, shape: Shape, old_name: str = "axis") -> int:
    if old_name != "axis" and old_name in layer.options and "axis" in layer.options:
        raise ValueError(f"give axis or {old_name}, but not both")
    return axis_of("its bottom", getattr(layer.options, old_name if old_name in layer.options else "axis"), shape)


@register("Split")
class Split(Layer):
    bottom_counts, top_counts = (1,), MANY

    def forward(self, x: NdArray) -> list[NdArray]:
        return [x] * len(self.tops)


@register("Silence")
class Silence(Layer):
    top_counts = (0,)

    def forward(self, *xs: NdArray) -> list[NdArray]:
        return []


@register("Concat")
class Concat(Layer):
    settings = {"concat_param": dict(axis=1, concat_dim=1)}
    top_counts = (1,)

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        axis = _axis(self, bottoms[0], "concat_dim")
        if len({(len(shape), _resized(shape, axis, 0)) for shape in bottoms}) > 1:
            raise ValueError(f"its bottoms {', '.join(map(str, bottoms))} differ in more than axis {axis}")
        return [_resized(bottoms[0], axis, sum(shape[axis] for shape in bottoms))]

    def forward(self, *xs: NdArray) -> Any:
        return np.concatenate(xs, _axis(self, xs[0].shape, "concat_dim"))


@register("Tile")
class Tile(Simple):
    settings = {"tile_param": dict(axis=1, tiles=0)}

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        axis = _axis(self, bottoms[0])
        return [_resized(bottoms[0], axis, bottoms[0][axis] * positive(self.options, "tiles"))]

    def forward(self, x: Any) -> Any:
        axis = _axis(self, x.shape)
        copies = np.broadcast_to(np.expand_dims(x, axis), (*x.shape[:axis], self.options.tiles, *x.shape[axis:]))
        return copies.reshape(self.top_shapes(x.shape)[0])


@register("Slice")
class Slice(Layer):
    settings = {"slice_param": dict(axis=1, slice_dim=1, slice_point=[0])}
    bottom_counts, top_counts = (1,), MANY

    def forward(self, x: NdArray) -> list[NdArray]:
        axis, count = _axis(self, x.shape, "slice_dim"), len(self.tops)
        length = x.shape[axis]
        points = self.options.slice_point or [length // count * i for i in range(1, count)]
        rising = all(a < b for a, b in itertools.pairwise([0, *points, length]))
        if len(points) != count - 1 or not rising or (length % count and not self.options.slice_point):
            where = f"at {points}" if self.options.slice_point else "evenly"
            raise ValueError(f"axis {axis} of shape {x.shape} cannot be cut {where} into {count} tops")
        return [_along(x, axis, start, stop) for start, stop in itertools.pairwise([0, *points, None])]


@register("Crop")
class Crop(Layer):
    settings = {"crop_param": dict(axis=2, offset=[0])}
    bottom_counts, top_counts = (2,), (1,)

    def forward(self, x: NdArray, like: NdArray) -> NdArray:
        axis, given = _axis(self, x.shape), self.options.offset or [0]
        offsets = given * (x.ndim - axis) if len(given) == 1 else given
        fits = all(0 <= start <= n - m for start, n, m in zip(offsets, x.shape[axis:], like.shape[axis:]))
        if x.ndim != like.ndim or len(offsets) != x.ndim - axis or not fits:
            raise ValueError(f"{like.shape} cannot be cut from {x.shape} at offset {given}, from axis {axis} on")
        return x[(*[slice(None)] * axis, *(slice(start, start + n) for start, n in zip(offsets, like.shape[axis:])))]


@register("Flatten")
class Flatten(Simple):
    settings = {"flatten_param": dict(axis=1, end_axis=-1)}

    def forward(self, x: NdArray) -> NdArray:
        return F.flatten(x, self.options.axis, self.options.end_axis)


@register("Reshape")
class Reshape(Simple):
    settings = {"reshape_param": dict(shape=SHAPE, axis=0, num_axes=-1)}

    def forward(self, x: NdArray) -> NdArray:
        options, dims = self.options, self.options.shape.dim
        start = options.axis if options.axis >= 0 else x.ndim + options.axis + 1
        stop = x.ndim if options.num_axes == -1 else start + options.num_axes
        if not 0 <= start <= stop <= x.ndim or 0 in dims[x.ndim - start :] or min(dims, default=0) < -1:
            raise ValueError(f"dim {dims}, axis {options.axis} and num_axes {options.num_axes} do not fit {x.shape}")
        return x.reshape((*x.shape[:start], *(n or x.shape[start + i] for i, n in enumerate(dims)), *x.shape[stop:]))


@register("Permute")
class Permute(Simple):
    settings = {"permute_param": dict(order=[0])}

    def forward(self, x: NdArray) -> NdArray:
        return x.transpose([*self.options.order, *(axis for axis in range(x.ndim) if axis not in self.options.order)])


@register("Transpose")
class Transpose(Simple):
    settings = {"transpose_param": dict(dim=[0])}

    def forward(self, x: NdArray) -> NdArray:
        return F.transpose(x, self.options.dim)


@register("ShuffleChannel")
class ShuffleChannel(SameShape):
    settings = {"shuffle_channel_param": dict(group=1)}

    def forward(self, x: NdArray) -> NdArray:
        (batch, channels, *size), groups = images(x.shape), positive(self.options, "group")
        if channels % groups:
            raise ValueError(f"{channels} channels do not divide into {groups} groups")
        return x.reshape(batch, groups, channels // groups, *size).swapaxes(1, 2).reshape(x.shape)
