"""The records that the CPU runs. Each class declares its layout, its place in memory and its arithmetic, once."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from ... import functions as F
from ...support.types import Plain, Shape
from .memory import Map, Span

FLOAT, BYTE = "<f4", "u1"
LONGEST_SIDE = 1 << 16  # of a map that is pooled or resized, since each row and column costs an index
TYPES: dict[int, type[Record]] = {}


class Body:
    """The bytes of one record, which starts at `offset` in a file whose weights have `weight_type`."""

    def __init__(self, content: memoryview, offset: int, weight_type: str) -> None:
        self.content, self.offset, self.weight_type, self.position = content, offset, weight_type, 0

    def take(self, dtype: str, shape: Shape) -> Plain:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if not 0 <= self.position <= len(self.content) - size:
            raise ValueError("its fields reach past its end; the file is cut off or damaged")
        self.position += size
        return np.frombuffer(self.content[self.position - size : self.position], dtype).reshape(shape)


class Record(SimpleNamespace):
    """`layout` names the fields after `flags`: u32, or with `:i` i32, or with `:f` float32. `tables` follow them."""

    number: ClassVar[int]
    names: ClassVar[list[str]]
    codes: ClassVar[str]

    def __init_subclass__(cls, number: int, layout: str = "") -> None:
        cls.number, TYPES[number] = number, cls
        if layout:
            fields = [field.partition(":") for field in f"flags {layout}".split()]
            cls.names, cls.codes = [name for name, _, _ in fields], "<" + "".join(code or "I" for _, _, code in fields)

    def tables(self) -> dict[str, tuple[str, Shape]]:
        return {}

    @classmethod
    def read(cls, body: Body) -> Record:
        record = cls(**dict(zip(cls.names, struct.unpack(cls.codes, body.take(BYTE, (4 * len(cls.names),)).tobytes()))))
        vars(record).update({name: body.take(*form) for name, form in record.tables().items()})
        return record

    def write(self, offset: int) -> bytes:
        fields = struct.pack(self.codes, *map(({"flags": 0} | vars(self)).get, self.names))
        tables = [
            np.asarray(getattr(self, name), dtype).reshape(shape) for name, (dtype, shape) in self.tables().items()
        ]
        return fields + b"".join(table.tobytes() for table in tables)

    def sources(self) -> Sequence[Span | Map]:
        return [Span(self.source, FLOAT, (self.n,))]

    def targets(self) -> Sequence[Span | Map]:
        return [Span(self.target, FLOAT, (self.n,))]

    def check(self) -> int:
        """Refuse what cannot be run, given that it lies within memory. Returns the work, beyond moving the arrays."""
        return 0

    def compute(self, *arrays: Plain) -> Any:
        raise NotImplementedError

    def describe(self) -> str:
        return ""


def _check_sides(*sides: int) -> None:
    if max(sides) > LONGEST_SIDE:
        raise ValueError(f"its map has a side of {max(sides):,}, and the limit is {LONGEST_SIDE:,}")


class Add(Record, number=1, layout="a b target n"):
    def sources(self) -> list[Span]:
        return [Span(address, FLOAT, (self.n,)) for address in (self.a, self.b)]

    def compute(self, *arrays: Plain) -> Any:
        return F.Eltwise()(*arrays)


class QuantisedAdd(Record, number=2, layout="a b target n oa:i ma:i sa:i ob:i mb:i sb:i oo:i mo:i so:i"):
    def spans(self, *addresses: int) -> list[Span]:
        return [Span(address, BYTE, (-(-self.n // 8) * 8,)) for address in addresses]

    def sources(self) -> list[Span]:
        return self.spans(self.a, self.b)

    def targets(self) -> list[Span]:
        return self.spans(self.target)

    def check(self) -> int:
        if not (0 <= self.sa < 64 and 0 <= self.sb < 64 and self.so < 64):
            raise ValueError(f"its shifts {self.sa}, {self.sb} and {self.so} must be from 0 to 63")
        return 0

    def compute(self, *arrays: Plain) -> Any:
        a, b = (arrays[0].astype(np.int64) + self.oa) * self.ma, (arrays[1].astype(np.int64) + self.ob) * self.mb
        v = ((a + b) >> self.sa if self.sa == self.sb else (a >> self.sa) + (b >> self.sb)) * self.mo
        if self.so > 0:
            t = v >> (self.so - 1)
            v = (t >> 1) + (t & 1) * np.sign(t)
        return (v + self.oo).clip(0, 255)


class GlobalAverage(Record, number=5, layout="source target plane channels"):
    def sources(self) -> list[Span]:
        return [Span(self.source, FLOAT, (self.channels, 1, self.plane))]

    def targets(self) -> list[Span]:
        return [Span(self.target, FLOAT, (self.channels,))]

    def compute(self, *arrays: Plain) -> Any:
        return F.adaptive_avg_pool2d(arrays[0], 1)


_POOL = "source target iw ih ic ow oh oc kw kh sw sh pw ph"


class QuantisedMaxPool(Record, number=8, layout=_POOL):
    dtype = BYTE

    def sources(self) -> list[Span]:
        return [Span(self.source, self.dtype, (self.ic, self.ih, self.iw))]

    def targets(self) -> list[Span]:
        return [Span(self.target, self.dtype, (self.oc, self.oh, self.ow))]

    def axes(self) -> list[tuple[int, ...]]:
        return [(self.ih, self.kh, self.sh, self.ph, self.oh), (self.iw, self.kw, self.sw, self.pw, self.ow)]

    def check(self) -> int:
        _check_sides(self.ih, self.iw, self.oh, self.ow)
        if self.ic != self.oc or any(k <= p or not s or (m - 1) * s - p >= n for n, k, s, p, m in self.axes()):
            raise ValueError(f"its windows ({self.describe()}) miss its input, or its channels differ")
        return int(self.oc * math.prod(min(k, n) * m for n, k, _, _, m in self.axes()))

    def compute(self, *arrays: Plain) -> Any:
        rows, columns = (F._ops.sliding(n, k, s, p, 1, m, False) for n, k, s, p, m in self.axes())
        pool = F._ops.Pick if self.dtype == BYTE else F._ops.Average
        return pool("pool", rows, columns)(arrays[0][None].astype(np.float32))

    def describe(self) -> str:
        return f"{self.kh}×{self.kw}, stride {self.sh}×{self.sw}, leading padding {self.ph}×{self.pw}"


class AveragePool(QuantisedMaxPool, number=9, layout=f"{_POOL} activation"):
    """The vendor's runtime reads `activation` and does not apply it, so neither does the simulator."""

    dtype = FLOAT

    def describe(self) -> str:
        return super().describe() + f", activation {self.activation} (not applied)" * bool(self.activation)


class Quantise(Record, number=11, layout="source target n scale:f bias:f"):
    def targets(self) -> list[Span]:
        return [Span(self.target, BYTE, (self.n,))]

    def compute(self, *arrays: Plain) -> Any:
        levels = (arrays[0] - np.float32(self.bias)) * (1 / np.float32(self.scale))
        return np.floor(np.nan_to_num(levels).astype(float) + 0.5).clip(0, 255)


class Dequantise(Record, number=12, layout="source target n scale:f bias:f"):
    def sources(self) -> list[Span]:
        return [Span(self.source, BYTE, (self.n,))]

    def compute(self, *arrays: Plain) -> Any:
        return arrays[0] * np.float32(self.scale) + np.float32(self.bias)


class Requantise(Record, number=13, layout="source target n"):
    sources, targets = Dequantise.sources, Quantise.targets

    def tables(self) -> dict[str, tuple[str, Shape]]:
        return {"table": (BYTE, (256,))}

    def compute(self, *arrays: Plain) -> Any:
        return self.table[arrays[0]]


class L2Normalise(Record, number=14, layout="source target n"):
    def compute(self, *arrays: Plain) -> Any:
        return arrays[0] / np.sqrt(np.maximum(np.square(arrays[0]).sum(), 1e-10))


class Softmax(Record, number=15, layout="source target n"):
    """The vendor's runtime never subtracts a negative maximum, so logits that are all below about -104 give NaN."""

    def compute(self, *arrays: Plain) -> Any:
        powers = np.exp(arrays[0] - arrays[0].max(initial=0))
        return powers / powers.sum()


class Concat(Record, number=16, layout="target count"):
    def tables(self) -> dict[str, tuple[str, Shape]]:
        return {"parts": ("<u4", (self.count, 2))}

    def sources(self) -> list[Span]:
        return [Span(address, BYTE, (size,)) for address, size in np.asarray(self.parts).tolist()]

    def targets(self) -> list[Span]:
        return [Span(self.target, BYTE, (sum(int(size) for _, size in self.parts),))]

    def compute(self, *arrays: Plain) -> Any:
        return np.concatenate(arrays)


class QuantisedConcat(Concat, number=17):
    pass


class Dense(Record, number=18, layout="source target inputs n activation"):
    def tables(self) -> dict[str, tuple[str, Shape]]:
        return {"weight": (FLOAT, (self.n, self.inputs)), "bias": (FLOAT, (self.n,))}

    def sources(self) -> list[Span]:
        return [Span(self.source, FLOAT, (self.inputs,))]

    def check(self) -> int:
        if self.activation > 2:
            raise ValueError(f"there is no activation {self.activation}")
        return 0

    def compute(self, *arrays: Plain) -> Any:
        y = F.linear(arrays[0], self.weight, self.bias)
        return (F.relu, F.relu6)[self.activation - 1](y) if self.activation else y

    def describe(self) -> str:
        return ("", "ReLU", "ReLU6")[int(self.activation)]


class Flatten(Record, number=20, layout="source target w h c"):
    dtype = FLOAT

    def sources(self) -> list[Span]:
        return [Span(self.source, self.dtype, (self.c, self.h, self.w))]

    def targets(self) -> Sequence[Span | Map]:
        return [Span(self.target, FLOAT, (self.h, self.w, self.c))]

    def compute(self, *arrays: Plain) -> Any:
        return F.transpose(arrays[0], (1, 2, 0))


class Resize(Flatten, number=22, layout="source target w h c ow oh align_corners"):
    def targets(self) -> list[Span]:
        return [Span(self.target, self.dtype, (self.c, self.oh, self.ow))]

    def check(self) -> int:
        _check_sides(self.h, self.w, self.oh, self.ow)
        return 0

    def compute(self, *arrays: Plain) -> Any:
        # Both axes at once: resizing one after the other can make something far larger than either map.
        rows, columns = (
            np.minimum((np.arange(m, dtype=np.float32) * np.float32(n / m)).astype(int), n - 1)
            for n, m in ((self.h, self.oh), (self.w, self.ow))
        )
        return arrays[0][:, rows[:, None], columns]


class QuantisedResize(Resize, number=23):
    dtype = BYTE


class DequantiseChannels(Record, number=24, layout="source target channels plane"):
    def tables(self) -> dict[str, tuple[str, Shape]]:
        return {"pairs": (FLOAT, (self.channels, 2))}

    def sources(self) -> list[Span]:
        return [Span(self.source, BYTE, (self.channels, self.plane))]

    def targets(self) -> list[Span]:
        return [Span(self.target, FLOAT, (self.channels, self.plane))]

    def compute(self, *arrays: Plain) -> Any:
        return arrays[0] * self.pairs[:, :1] + self.pairs[:, 1:]


class Logistic(Record, number=25, layout="source target n"):
    def compute(self, *arrays: Plain) -> Any:
        return F.sigmoid(arrays[0])


class AddPadding(Record, number=10241, layout="source target channels"):
    def sources(self) -> list[Span]:
        return [Span(self.source, BYTE, (self.channels, 1, 1))]

    def targets(self) -> list[Map]:
        return [Map(self.target, (self.channels, 4, 4))]

    def compute(self, *arrays: Plain) -> Any:
        return arrays[0]


class RemovePadding(Record, number=10242, layout="source target n"):
    targets = Quantise.targets

    def sources(self) -> list[Span]:
        return [Span(self.source, BYTE, (16 * self.n - 15,))]

    def compute(self, *arrays: Plain) -> Any:
        return arrays[0][::16]


class Upload(Flatten, number=10243, layout="source target w h c"):
    dtype = BYTE

    def targets(self) -> list[Map]:
        return [Map(self.target, (self.c, self.h, self.w))]

    def compute(self, *arrays: Plain) -> Any:
        return arrays[0]
