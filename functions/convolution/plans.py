"""The tables that tell the convolution kernels where to read and write."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kaiten.support.types import Plain

from .geometry import SINGLE, Axis, Geometry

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
    rows: int  # of results, in all the planes of one sample
    columns: int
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


def _evenly(count: int, most: int) -> int:
    """The length of the fewest equal pieces, of `most` at most, that cover `count`."""
    return -(-count // -(-count // max(most, 1)))


def _offsets(strides: Any, *positions: Any) -> Plain:
    """Where in memory each combination of the positions along several axes is."""
    return np.asarray(sum(stride * grid for stride, grid in zip(strides, np.ix_(*positions))), np.int64).ravel()


def _strides(*shape: int) -> list[int]:
    """Those of a stack of contiguous arrays of this shape, in elements."""
    return [math.prod(shape[i:]) for i in range(len(shape) + 1)]


def _plan(sweeps: Sequence[Sweep], geometry: Geometry, sources: int, targets: int, itemsize: int) -> Plan:
    """`sources` and `targets` are the numbers of channels that are read and written.

    A band is some rows of one plane, some whole planes of one sample, or some whole samples.
    """
    planes, rows, columns = sweeps
    row_reads = planes.span * rows.stride * columns.extent(columns.results) * sources
    row_bytes, all_rows = (row_reads + columns.results * targets) * itemsize, planes.results * rows.results
    wanted = min(max(BAND_BYTES // row_bytes, -(-FEWEST_PIXELS // columns.results)), -(-MOST_PIXELS // columns.results))
    samples = max(wanted // all_rows, 1)
    band = _evenly(planes.results, wanted // rows.results), _evenly(rows.results, wanted), columns.results

    in_place = all(sweep.stays_inside for sweep in sweeps)
    held = [sweep.source_length if in_place else sweep.extent(count) for sweep, count in zip(sweeps, band)]
    source, target = _strides(*held, sources), _strides(*(sweep.target_length for sweep in sweeps), targets)
    reads = _offsets(source, range(samples), *(np.arange(n) * s.stride for s, n in zip(sweeps, band)))
    writes = _offsets(target, range(samples), *(np.arange(n) * s.step for s, n in zip(sweeps, band)))
    cells = [np.subtract(sweep.offsets, min(sweep.offsets)) for sweep in sweeps]
    origin = sum(sweep.first * stride for sweep, stride in zip(sweeps, target[1:]))
    reach = [(s.source_length, s.stride, s.span, min(s.offsets), n) for s, n in zip(sweeps, held)]
    tables = (
        (planes.results, rows.results, samples, *band),
        (sources, int(in_place), *reach),
        (origin, target[0], planes.step * target[1], rows.step * target[2]),
        reads,
        writes,
        _offsets(source[1:], *cells, range(sources // geometry.groups)),
    )
    taps = _offsets(_strides(geometry.rows.kernel, geometry.columns.kernel), *(sweep.taps for sweep in sweeps))
    return Plan(tables, 0 if in_place else samples * source[0], all_rows, columns.results, taps)


def forward(geometry: Geometry, itemsize: int) -> Plan:
    sweeps = [_forward_sweep(axis) for axis in (SINGLE, *geometry.axes)[-3:]]
    return _plan(sweeps, geometry, geometry.channels, geometry.filters, itemsize)


def backward(geometry: Geometry, itemsize: int) -> tuple[list[Plan], bool]:
    """The plans for the input gradient, and whether they leave out cells that no filter touches."""
    phases = itertools.product(*map(_backward_sweeps, (SINGLE, *geometry.axes)[-3:]))
    plans = [_plan(sweeps, geometry, geometry.filters, geometry.channels, itemsize) for sweeps in phases]
    return plans, len(plans) < math.prod(min(axis.stride, axis.length) for axis in geometry.axes)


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
    return _offsets((1, source_step), taps, range(sources))
