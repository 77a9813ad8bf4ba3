"""The record that the KPU runs: a convolution with its batch norm, activation and pooling, in exact integers."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from ... import functions as F
from ...core.backend import kernel_for
from ...support.types import Plain
from .activation import activate
from .memory import Map, Span, lines_and_channels
from .records import BYTE, Body, Record

# A line for each 64-bit word, with fields as `name:first bit:width`. A last `s` marks two's complement, and a last `m`
# a number that is stored minus one.
REGISTERS = """
    interrupt:0:1 ram_flag:1:1 full_add:2:1 depthwise:3:1
    source:0:15 kpu_target:32:15
    channels:0:10:m filters:32:10:m filters_per_load:48:10:m
    width:0:10:m height:10:9:m out_width:32:10:m out_height:42:9:m
    kernel:0:3 pad_type:3:1 pool:4:4 first_stride:8:1 bypass_conv:9:1 load_para:10:1 burst:16:8 pad_value:24:8
    load_coor:0:1 loads:1:6:m bytes_per_load:15:17
    column_offset:0:4 row_offset:4:12
    in_lines:0:15 in_row_lines:16:4 coef_size:20:8 in_together:28:3 load_act:31:1
    out_lines:0:15 out_row_lines:16:4 out_together:20:3
    shr_w:0:4 shr_x:4:4 arg_w:8:24:s arg_x:32:24:s
    arg_add:0:40:s
    send_out:0:1 out_plane:16:16:m out_size:32:32:m
""".strip().splitlines()
BATCH_NORM = "mul:0:24:s add:24:32:s shift:56:4"
SEGMENT = "step:0:8 slope:8:16:s start:24:36:s"
NOT_MODELLED = "ram_flag full_add pad_type first_stride bypass_conv column_offset row_offset coef_size"
ALIGNMENTS = 8, 128, 128, 256  # of the registers and the three tables, in the file
BYTES_PER_LOAD, MOST_LOADS = 30720, 64
LARGEST_PLANE = 1 << 16

# By number: what it takes of each window, the window's side, and the stride.
POOLS = [
    *[("none", 1, 1), ("max", 2, 2), ("mean", 2, 2), ("max", 4, 4), ("mean", 4, 4)],
    *[("top left", 2, 2), ("top right", 2, 2), ("top left", 4, 4), ("mean", 2, 1), ("max", 2, 1)],
]


def _fields(layout: str) -> list[tuple[str, int, int, str]]:
    parts = [[*field.split(":"), ""] for field in layout.split()]
    return [(name, int(first), int(width), mark) for name, first, width, mark, *_ in parts]


def unpack(layout: str, words: Any) -> dict[str, Any]:
    values = {}
    for name, first, width, mark in _fields(layout):
        bits = ((words >> first) & ((1 << width) - 1)).astype(np.int64)
        values[name] = bits - (bits >> (width - 1) << width) * (mark == "s") + (mark == "m")
    return values


def pack(layout: str, values: Mapping[str, Any]) -> Any:
    words: Any = np.uint64(0)
    for name, first, width, mark in _fields(layout):
        value = np.asarray(values.get(name, 0), np.int64) - (mark == "m")
        if ((value + (1 << (width - 1)) * (mark == "s")) >> width).any():
            raise ValueError(f"its {name} does not fit the {width} bits that the KPU has for that")
        words = words | (value & ((1 << width) - 1)).astype(np.uint64) << first
    return words


class Convolution(Record, number=10240, layout="target registers_at weights_at batch_norm_at activation_at"):
    """Its result goes to KPU RAM and, with bit 0 of `flags`, to main memory too."""

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return self.filters, 1 if self.depthwise else self.channels, *[1 + 2 * self.kernel] * 2

    @classmethod
    def read(cls, body: Body) -> Record:
        def table(offset: int, dtype: str, *shape: int) -> Plain:
            body.position = offset - body.offset
            return body.take(dtype, shape)

        r: Any = super().read(body)
        for layout, word in zip(REGISTERS, table(r.registers_at, "<u8", len(REGISTERS))):
            vars(r).update({name: int(value) for name, value in unpack(layout, word).items()})
        if name := next((name for name in NOT_MODELLED.split() if getattr(r, name)), None):
            raise ValueError(f"it sets the register {name}, which the simulator does not model")
        if r.kernel > 1 or r.pool >= len(POOLS):
            raise ValueError(f"there is no kernel type {r.kernel} or no pool type {r.pool}")
        r.weights = table(r.weights_at, body.weight_type, *r.weight_shape)
        vars(r).update(unpack(BATCH_NORM, table(r.batch_norm_at, "<u8", r.filters)))
        vars(r).update(unpack(SEGMENT, table(r.activation_at, "<u8", 16)), base=body.take(BYTE, (16,)))
        return r  # type: ignore[no-any-return]

    def registers(self) -> bytes:
        """The chip needs more than the simulator does. All of that follows from the sizes."""
        per_filter, plane = self.weights[0].nbytes, self.out_width * self.out_height
        per_load = min(self.filters, BYTES_PER_LOAD // per_filter)
        if plane > LARGEST_PLANE:
            raise ValueError(
                f"the KPU writes up to {LARGEST_PLANE:,} pixels a channel, after its pooling, "
                f"and this output is {self.out_height}×{self.out_width}"
            )
        if (loads := -(-self.filters // per_load)) > MOST_LOADS:
            raise ValueError(
                f"the KPU takes a layer's weights in up to {MOST_LOADS} loads of {BYTES_PER_LOAD:,} bytes, which is "
                f"{MOST_LOADS * per_load} filters of this size, and this has {self.filters}"
            )
        derived = dict(filters_per_load=per_load, bytes_per_load=per_load * per_filter, loads=loads)
        derived |= dict(load_para=1, burst=15, load_coor=1, load_act=1, out_plane=plane, out_size=plane * self.filters)
        for side, width, height in ("in", self.width, self.height), ("out", self.out_width, self.out_height):
            lines, together = lines_and_channels(width)
            derived |= {f"{side}_lines": lines * height, f"{side}_row_lines": lines, f"{side}_together": together}
        return np.array([pack(layout, vars(self) | derived) for layout in REGISTERS], "<u8").tobytes()

    def write(self, offset: int) -> bytes:
        batch_norm, segments = (pack(layout, vars(self)).astype("<u8").tobytes() for layout in (BATCH_NORM, SEGMENT))
        tables = self.registers(), self.weights.tobytes(), batch_norm, segments + self.base.astype(BYTE).tobytes()
        content, places, start = b"", [], offset + struct.calcsize(self.codes)
        for table, alignment in zip(tables, ALIGNMENTS):
            content += bytes(-(start + len(content)) % alignment)
            places.append(start + len(content))
            content += table
        return struct.pack(self.codes, self.flags, self.target, *places) + content

    def sources(self) -> list[Map]:
        return [Map(self.source, (self.channels, self.height, self.width))]

    def targets(self) -> list[Span | Map]:
        shape = self.filters, self.out_height, self.out_width
        return [Map(self.kpu_target, shape), *[Span(self.target, BYTE, shape)] * (self.flags & 1)]

    def check(self) -> int:
        stride = POOLS[self.pool][2]
        if (self.height // stride, self.width // stride) != (self.out_height, self.out_width):
            raise ValueError(f"its output size does not follow from its input size and a stride of {stride}")
        if (self.depthwise and self.channels != self.filters) or self.step.max() > 62:
            raise ValueError("it is depthwise but changes the number of channels, or its activation shifts too far")
        return int(self.width * self.height * (self.filters + self.weights.size // 16))

    def compute(self, *arrays: Plain) -> Any:
        # The sums are exact in float64.
        border, groups = [(0, 0), (self.kernel,) * 2, (self.kernel,) * 2], self.channels if self.depthwise else 1
        x = np.pad(arrays[0], border, constant_values=self.pad_value).transpose(1, 2, 0).astype(float, "C")
        products, sums = (
            F.conv2d(x.transpose(2, 0, 1), weights, groups=groups).data.transpose(1, 2, 0)
            for weights in (self.weights.astype(float), np.ones((groups, *self.weights.shape[1:])))
        )
        offsets = (
            self.arg_w * self.weights.sum((1, 2, 3), np.int64) >> self.shr_w
        ) + self.arg_add * self.weights.shape[1]
        tables = (
            np.array([offsets, self.mul, self.shift, self.add]),
            np.array([self.start, self.slope, self.step, self.base]),
        )
        y = kernel_for(activate, products, products.size)(products, sums, self.arg_x, self.shr_x, *tables)
        return self.pooled(y.transpose(2, 0, 1))

    def pooled(self, y: Plain) -> Any:
        takes, side, stride = POOLS[self.pool]
        y = np.pad(y, [(0, 0), (0, 1), (0, 1)], "edge") if side > stride else y
        cells = [y[:, i::stride, j::stride][:, : self.out_height, : self.out_width] for i, j in np.ndindex(side, side)]
        if takes in ("max", "mean"):
            return np.max(cells, 0) if takes == "max" else np.sum(cells, 0) // side**2
        return cells[takes == "top right"]

    def describe(self) -> str:
        (takes, side, stride), kernel = POOLS[self.pool], self.weight_shape[2]
        pooling = f", {takes} of {side}×{side} with stride {stride}" * bool(self.pool)
        return f"{kernel}×{kernel}{' depthwise' * self.depthwise}{pooling}"
