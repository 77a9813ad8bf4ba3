"""Collects records, moves tensors between the chip's three forms as they are needed, and plans both memories."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...runtime.memory import plan
from ...support.types import Plain, Shape
from . import records
from .convolution import POOLS, Convolution
from .memory import KPU_LINES, MAIN_BYTES, Map, Span
from .model import Model
from .quantising import Scale, registers
from .records import FLOAT, Record

RAW = Scale(1.0, 0.0)
LARGEST_MAP = 256, 512


@dataclasses.dataclass(eq=False)
class Block:
    """Memory whose address is yet to be planned."""

    space: str
    size: int


@dataclasses.dataclass
class Bytes:
    """Where a tensor's bytes are. Tensors that differ only in their scale share one of these."""

    main: Block | None = None
    kpu: Block | None = None
    maker: Convolution | None = None


@dataclasses.dataclass(eq=False)
class Tensor:
    """One sample's array, as `floats` in main memory, as `quantised` bytes of some `scale`, or both."""

    shape: Shape
    limits: tuple[float, float]  # over the calibration images
    floats: Block | None = None
    quantised: Bytes | None = None
    scale: Scale = RAW
    pending: Scale | None = None  # what is still to be done to each of the input's `floats`

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def kpu_block(shape: Shape) -> Block:
    if shape[0] > 1024 or min(shape[1:]) < 4 or shape[1] > LARGEST_MAP[0] or shape[2] > LARGEST_MAP[1]:
        raise ValueError(f"the KPU takes up to 1024 channels of 4×4 to 256×512, and this map is {shape}")
    return Block("KPU", Map(0, shape).size)


class Builder:
    def __init__(self) -> None:
        self.records: list[tuple[Record, str]] = []  # each with the layer that it came from
        self.layer = ""

    def add(self, kind: type[Record], size: int, **fields: Any) -> Block:
        """Add a record whose target is `size` bytes of main memory, and return that."""
        self.records.append((kind(target=(target := Block("main", size)), **fields), self.layer))
        return target

    def floats(self, x: Tensor, first: bool = False) -> Block:
        if x.pending is not None and self.records:
            raise ValueError("it reads the scaled input, and only a dense layer can take that scaling in")
        if x.pending is not None or (x.quantised is None and not self.records and not first):
            raise ValueError("a model must start with a convolution or a dense layer")
        if x.floats is None:
            source = self.in_main(x)
            if x.scale.is_uniform:
                step, bias = (float(np.ravel(part)[0]) for part in x.scale)
                x.floats = self.add(records.Dequantise, 4 * x.size, source=source, n=x.size, scale=step, bias=bias)
            else:
                pairs, sizes = np.transpose(np.broadcast_arrays(*x.scale)), (x.shape[0], x.size // x.shape[0])
                fields = dict(source=source, channels=sizes[0], plane=sizes[1], pairs=pairs)
                x.floats = self.add(records.DequantiseChannels, 4 * x.size, **fields)
        return x.floats

    def quantise(self, x: Tensor, limits: tuple[float, float]) -> Tensor:
        """`x` afresh as bytes for `limits`, to which it is clamped."""
        scale = Scale.covering(*limits)
        block = self.add(records.Quantise, x.size, source=self.floats(x), n=x.size, scale=scale.step, bias=scale.bias)
        return Tensor(x.shape, limits, quantised=Bytes(block), scale=scale)

    def make_quantised(self, x: Tensor) -> Bytes:
        """Read `x.scale` only after this."""
        if x.quantised is None:
            x.quantised, x.scale = (new := self.quantise(x, x.limits)).quantised, new.scale
        assert x.quantised is not None
        return x.quantised

    def in_main(self, x: Tensor) -> Block:
        held = self.make_quantised(x)
        if held.main is None:
            if held.maker is None:  # the input, which only a convolution can bring out of the KPU
                raw, ones = dataclasses.replace(x, scale=RAW), np.ones((x.shape[0], 1, 1, 1))
                held.maker = self.convolve(raw, ones, 0 * ones.ravel(), True, 0, RAW, None, 0).maker
            assert held.maker is not None
            held.maker.flags, held.maker.target = 1, (block := Block("main", x.size))
            held.main = block
        return held.main

    def in_kpu(self, x: Tensor) -> Block:
        if (held := self.make_quantised(x)).kpu is None:
            source, held.kpu, (c, h, w) = self.in_main(x), kpu_block(x.shape), x.shape
            self.records.append((records.Upload(source=source, target=held.kpu, c=c, h=h, w=w), self.layer))
        return held.kpu

    def convolve(
        self,
        x: Tensor,
        weight: Plain,
        bias: Plain,
        depthwise: bool,
        padding: int,
        y: Scale,
        leak: float | None,
        pool: int,
    ) -> Bytes:
        (channels, height, width), stride, source = x.shape, POOLS[pool][2], self.in_kpu(x)
        filters, rows, columns = shape = len(weight), height // stride, width // stride
        record = Convolution(
            **dict(flags=0, target=0, source=source, kpu_target=kpu_block(shape), kernel=weight.shape[2] // 2),
            **dict(channels=channels, height=height, width=width, depthwise=depthwise, pool=pool),
            **dict(filters=filters, out_height=rows, out_width=columns),
            **registers(weight, bias, x.scale, padding, y, leak),
        )
        Convolution(**vars(record) | dict(source=0, kpu_target=0)).write(0)  # to learn now if a field overflows
        self.records.append((record, self.layer))
        return Bytes(kpu=record.kpu_target, maker=record)

    def finish(self, outputs: Sequence[Tensor]) -> bytes:
        results = [self.floats(y) for y in outputs]
        for index, (block, y) in enumerate(zip(results, outputs)):
            if block.size != 4 * y.size:
                raise ValueError(f"output {index} has shape {y.shape}, but its record writes {block.size // 4} numbers")
        touched = [_blocks(record) for record, _ in self.records] + [results]
        addresses: dict[Block, int] = {}
        for space, alignment, most, unit in ("KPU", 1, KPU_LINES, "lines"), ("main", 8, MAIN_BYTES, "bytes"):
            steps = [[block for block in blocks if block.space == space] for blocks in touched]
            found, peak = plan({block: block.size for step in steps for block in step}, steps, alignment)
            addresses |= found
            for step, (_, layer) in zip(steps, self.records):
                if any(found[block] + block.size > most for block in step):
                    raise ValueError(f"{layer}: it needs {peak:,} {unit} of {space} memory, and the chip has {most:,}")
        for record, _ in self.records:
            vars(record).update({name: addresses[x] for name, x in vars(record).items() if isinstance(x, Block)})
            if isinstance(record, records.Concat):
                record.parts = [(addresses[block], block.size) for block in record.parts]
        spans = [Span(addresses[block], FLOAT, (y.size,)) for block, y in zip(results, outputs)]
        content = Model([record for record, _ in self.records], spans, peak)._to_bytes()
        if len(content) + peak > MAIN_BYTES:
            largest = max(self.records, key=lambda entry: len(entry[0].write(0)))[1]
            raise ValueError(
                f"the file and its working memory take {len(content) + peak:,} bytes, and the chip has {MAIN_BYTES:,}. "
                f"The largest weights are those of {largest}"
            )
        return content


def _blocks(record: Record) -> list[Block]:
    return [x for x in (*vars(record).values(), *getattr(record, "parts", ())) if isinstance(x, Block)]
