"""The tables that tell the convolution kernels where to read and write."""

from typing import Any, NamedTuple

import numpy as np

from kaiten.support.types import Plain

from .geometry import Axis, Geometry

BAND_BYTES = 192 << 10  # a band's input and output should stay in the second-level cache
FEWEST_PIXELS = 96  # but all the weights are read once for each band, so it must not be too short
MOST_PIXELS = 2048


class Sweep(NamedTuple):
    """One axis of a correlation: result `i` reads at `i * stride + offsets`, and goes to `first + i * step`."""

    source_length: int
    target_length: int
    results: int
    stride: int
    taps: tuple[int, ...]  # the kernel cells that take part
    offsets: tuple[int, ...]
    first: int = 0
    step: int = 1

    @property
    def span(self) -> int:
        return max(self.offsets) - min(self.offsets) + 1

    def extent(self, count: int) -> int:
        return (count - 1) * self.stride + self.span

    @property
    def stays_inside(self) -> bool:
        return min(self.offsets) >= 0 and min(self.offsets) + self.extent(self.results) <= self.source_length


class Plan(NamedTuple):
    tables: tuple[Any, ...]  # as the kernels unpack them
    scratch_size: int  # 0 if the source is read in place
    rows: int  # of results, in one image
    taps: Plain  # positions in a flattened kernel


def _forward_sweep(axis: Axis) -> Sweep:
    return Sweep(axis.length, axis.outputs, axis.outputs, axis.stride, tuple(range(axis.kernel)), tuple(axis.offsets))


def _backward_sweeps(axis: Axis) -> list[Sweep]:
    """The input gradient as correlations of stride 1, one for each of the `stride` phases that an input cell can have.

    Cell `first + i * stride` was read, at `offset`, by output `i + (first - offset) / stride` where that is whole.
    """
    sweeps = []
    for first in range(min(axis.stride, axis.length)):
        pairs = [
            (tap, (first - o) // axis.stride) for tap, o in enumerate(axis.offsets) if (first - o) % axis.stride == 0
        ]
        count = len(range(first, axis.length, axis.stride))
        if pairs:
            taps, offsets = zip(*reversed(pairs))
            sweeps.append(Sweep(axis.outputs, axis.length, count, 1, taps, offsets, first, axis.stride))
    return sweeps


def _plan(rows: Sweep, columns: Sweep, geometry: Geometry, sources: int, targets: int, itemsize: int) -> Plan:
    """`sources` and `targets` are the numbers of channels that are read and written."""
    row_bytes = (rows.stride * columns.extent(columns.results) * sources + columns.results * targets) * itemsize
    wanted = min(max(BAND_BYTES // row_bytes, -(-FEWEST_PIXELS // columns.results)), -(-MOST_PIXELS // columns.results))
    images, band_rows = max(wanted // rows.results, 1), -(-rows.results // -(-rows.results // wanted))

    in_place = rows.stays_inside and columns.stays_inside
    height = rows.source_length if in_place else rows.extent(band_rows)
    width = columns.source_length if in_place else columns.extent(columns.results)
    top, left = min(rows.offsets), min(columns.offsets)
    n, i, j = np.ogrid[:images, :band_rows, : columns.results]
    reads = ((n * height + i * rows.stride) * width + j * columns.stride) * sources
    writes = ((n * rows.target_length + i * rows.step) * columns.target_length + j * columns.step) * targets
    cells = np.add.outer((np.array(rows.offsets) - top) * width, np.array(columns.offsets) - left)
    steps = np.add.outer(cells * sources, np.arange(sources // geometry.groups))

    row_size = columns.target_length * targets
    tables = (
        (rows.results, columns.results, images, band_rows),
        (
            rows.source_length,
            columns.source_length,
            sources,
            rows.stride,
            rows.span,
            top,
            left,
            height,
            width,
            int(in_place),
        ),
        (rows.first * row_size + columns.first * targets, rows.target_length * row_size, rows.step * row_size),
        *(table.astype(np.int64).ravel() for table in (reads, writes, steps)),
    )
    taps = np.add.outer(np.array(rows.taps) * geometry.columns.kernel, columns.taps).ravel()
    return Plan(tables, 0 if in_place else images * height * width * sources, rows.results, taps)


def forward(geometry: Geometry, itemsize: int) -> Plan:
    rows, columns = map(_forward_sweep, geometry[:2])
    return _plan(rows, columns, geometry, geometry.channels, geometry.filters, itemsize)


def backward(geometry: Geometry, itemsize: int) -> tuple[list[Plan], bool]:
    """The plans for the input gradient, and whether they leave out cells that no filter touches."""
    plans = [
        _plan(rows, columns, geometry, geometry.filters, geometry.channels, itemsize)
        for rows in _backward_sweeps(geometry.rows)
        for columns in _backward_sweeps(geometry.columns)
    ]
    return plans, len(plans) < min(geometry.rows.stride, geometry.rows.length) * min(
        geometry.columns.stride, geometry.columns.length
    )


def panels(groups: int, sources: int, targets: int, columns: int, group_step: int, column_step: int) -> Plain:
    """Cut each group's `targets` channels into panels a tile wide.

    A row holds the panel's first source channel, first target channel, width, and first weight.
    """
    table = [
        (g * sources, g * targets + j, min(columns, targets - j), g * group_step + j * column_step)
        for g in range(groups)
        for j in range(0, targets, columns)
    ]
    return np.array(table, np.int64)


def weight_offsets(taps: Plain, sources: int, source_step: int) -> Plain:
    """Where in one filter each step of a tile finds its weight. `taps` is that of a plan."""
    return np.asarray(np.add.outer(taps, np.arange(sources) * source_step), np.int64).ravel()
