"""Where a convolution's filters fall on its input."""

from collections.abc import Sequence
from typing import NamedTuple


class Axis(NamedTuple):
    """One spatial axis. Output `i` reads the input cells `i * stride + offset`, which are zero outside the input."""

    length: int
    kernel: int
    stride: int
    dilation: int
    before: int  # padding
    after: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        return (self.before + self.length + self.after - self.span) // self.stride + 1

    @property
    def offsets(self) -> range:
        return range(-self.before, self.span - self.before, self.dilation)


SINGLE = Axis(1, 1, 1, 1, 0, 0)  # stands for an axis that the input lacks


class Geometry(NamedTuple):
    """An image has `rows` and `columns`, and a volume `planes` ahead of those. A sequence is an image of one row."""

    rows: Axis
    columns: Axis
    channels: int
    filters: int
    groups: int
    planes: Axis | None = None

    @classmethod
    def along(cls, axes: Sequence[Axis], channels: int, filters: int, groups: int) -> "Geometry":
        rows, columns = (SINGLE, *axes)[-2:]
        return cls(rows, columns, channels, filters, groups, *axes[:-2])

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (self.planes, self.rows, self.columns) if self.planes else (self.rows, self.columns)

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(axis.length for axis in self.axes)

    @property
    def kernel(self) -> tuple[int, ...]:
        return tuple(axis.kernel for axis in self.axes)

    @property
    def outputs(self) -> tuple[int, ...]:
        return tuple(axis.outputs for axis in self.axes)

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return self.filters, self.channels // self.groups, *self.kernel

    def multiply_adds(self, batch: int) -> int:
        count = batch * self.filters * self.channels // self.groups
        for axis in self.axes:
            count *= axis.kernel * axis.outputs
        return count
