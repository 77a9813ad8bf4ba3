"""A kmodel file: its container, and running it."""

from __future__ import annotations

import contextlib
import io
import itertools
import math
import struct
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.array import asarray, plain
from ...support import markup
from ...support.interrupts import errstate
from ...support.types import ArrayLike, Plain
from .. import files
from .convolution import Convolution
from .memory import KPU_LINES, LINE, MAIN_BYTES, Map, Span
from .records import FLOAT, TYPES, Body, Dense, Record

HEADER = struct.Struct("<7I")  # version, flags, arch, layers, lowest KPU line, bytes of main memory, outputs
MOST_BYTES = 16 << 20  # a board's flash
MOST_RECORDS = 10_000  # and outputs, and parts of all concatenations together
MOST_WORK = 1 << 30  # in elements; real models take a hundredth of that


def load(path: files.PathLike) -> Model:
    """Read a kmodel of version 3, or the one in a `.kfpkg`, and check that it stays within the chip's memory."""
    with files.blaming(path):
        content = files.read(path, MOST_BYTES)
        return parse(_unpacked(content) if content.startswith(b"PK") else content)


@contextlib.contextmanager
def _in_package() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile and zlib have many kinds
        raise ValueError(f"the package is cut off or damaged ({error})") from None


def _unpacked(content: bytes) -> bytes:
    with _in_package():
        archive = zipfile.ZipFile(io.BytesIO(content))
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX")]
    for member in members:  # zipfile unpacks the other methods without a bound, however little is asked for
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename!r} is neither stored nor deflated; unpack the package yourself")
    with _in_package(), archive:
        models = [m for m in members if m.filename.lower().endswith(".kmodel")]
        models = models or [m for m in members[:100] if archive.open(m).read(4) in (b"\3\0\0\0", b"LDMK")]
        unpacked = [archive.open(member).read(MOST_BYTES + 1) for member in models[:1]]
    if len(models) != 1:
        raise ValueError(f"the package must hold one kmodel, but has {[member.filename for member in members[:9]]}")
    if len(unpacked[0]) > MOST_BYTES:
        raise ValueError(f"{models[0].filename} is larger than {MOST_BYTES:,} bytes, which is the limit")
    return unpacked[0]


def parse(content: bytes) -> Model:
    version = int.from_bytes(content[4:8] if content.startswith(b"LDMK") else content[:4], "little")
    if content.startswith((b"\0\0\0\3", b"KMDL")):
        raise ValueError("this kmodel is byte-swapped for flashing; use the file from before that step")
    if content.startswith(b"LDMK") and version < 4:
        raise ValueError(f"the file is cut off or damaged: only versions from 4 on start with LDMK, and not {version}")
    if content.startswith(b"LDMK") or version in (1, 2, 4, 5):
        raise ValueError(f"this is a kmodel of version {version}, and kaiten reads only version 3")
    if version != 3:
        raise ValueError("not a kmodel" + (f", but {kind}" if (kind := files.impostor(content)) else ""))
    _, flags, arch, count, _, main_bytes, outputs = HEADER.unpack_from(content.ljust(HEADER.size, b"\xff"))
    offset = HEADER.size + 8 * (outputs + count)
    if offset > len(content):
        raise ValueError("the file is cut off or damaged: it ends within its tables")
    if arch or max(count, outputs) > MOST_RECORDS:
        raise ValueError(f"it is for chip {arch} and not the K210, or has over {MOST_RECORDS:,} layers or outputs")
    pairs = np.frombuffer(content, "<u4", 2 * (outputs + count), HEADER.size).reshape(-1, 2).tolist()
    for index, (address, size) in enumerate(pairs[:outputs]):
        if address % 4 or size % 4:
            raise ValueError(f"output {index} has {size} bytes at {address}, which are not whole float32 numbers")
    layers = []
    for index, (number, size) in enumerate(pairs[outputs:]):
        with files.blaming(f"layer {index}"):
            if number not in TYPES:
                raise ValueError(f"the vendor's runtime runs no record of type {number}")
            if offset + size > len(content) + 4:  # real files leave the last padding out
                raise ValueError("the file is cut off or damaged: it ends within this layer")
            body = Body(memoryview(content)[offset : offset + size], offset, "u1" if flags & 1 else "<u2")
            layers.append(TYPES[number].read(body))
        offset += size
    return Model(layers, [Span(address, FLOAT, (size // 4,)) for address, size in pairs[:outputs]], main_bytes)


class Model:
    """What `load` returns. `run` simulates it, and `print` lists its `layers` and its memory map."""

    def __init__(self, layers: Sequence[Record], outputs: Sequence[Span], main_bytes: int) -> None:
        self.layers, self._outputs, self._main_bytes = list(layers), outputs, main_bytes
        if main_bytes > MAIN_BYTES:
            raise ValueError(f"it needs {main_bytes:,} bytes of main memory, and the chip has {MAIN_BYTES:,}")
        if not (layers and outputs and isinstance(layers[0], Convolution | Dense)):
            raise ValueError("it must start with a convolution or a dense layer, and have an output")
        if sum(getattr(layer, "count", 0) for layer in layers) > MOST_RECORDS:
            raise ValueError(f"its concatenations join more than {MOST_RECORDS:,} parts in all")
        work = 0
        for index, layer in enumerate(layers):
            with files.blaming(f"layer {index} ({type(layer).__name__})"):
                work += sum(map(self._check, [*layer.sources(), *layer.targets()])) + layer.check()
                if work > MOST_WORK:
                    raise ValueError("the model takes far more work than any that the chip could run")
        with files.blaming("the outputs"):
            if sum(map(self._check, outputs)) > MAIN_BYTES:
                raise ValueError("together they are larger than the chip's memory")

    def _check(self, place: Span | Map) -> int:
        end = KPU_LINES if isinstance(place, Map) else self._main_bytes
        if min(place.shape) < 1 or place.address + place.size > end:
            raise ValueError(f"{_where(place)} is empty, or outside the {end:,} {place.unit} of {place.space} memory")
        return math.prod(place.shape) + 1000

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.layers[0].sources()[0].shape

    def run(self, x: ArrayLike) -> list[Plain]:
        """The outputs, as flat float32 arrays, for one sample: uint8 pixels (C, H, W), or floats for a dense layer."""
        memory = self._new_memory()
        for _ in self._steps(x, memory):
            pass
        return [output.read(memory["main"]) for output in self._outputs]

    def intermediates(self, x: ArrayLike) -> list[Plain]:
        """What each of `layers` writes, for one sample."""
        memory = self._new_memory()
        return [target.read(memory[target.space]) for target in self._steps(x, memory)]

    def _new_memory(self) -> dict[str, Plain]:
        return {"main": np.zeros(self._main_bytes, np.uint8), "KPU": np.zeros(KPU_LINES * LINE, np.uint8)}

    def _steps(self, x: ArrayLike, memory: dict[str, Plain]) -> Iterator[Span | Map]:
        entrance = self.layers[0].sources()[0]
        entrance.write(memory[entrance.space], _sample(asarray(x).data, entrance))
        for layer in self.layers:
            with errstate(all="ignore"):
                y = plain(layer.compute(*[source.read(memory[source.space]) for source in layer.sources()]))
                for target in layer.targets():
                    target.write(memory[target.space], y)
            yield layer.targets()[0]

    def _lines_in_use(self) -> tuple[int, int]:
        maps = [
            place for layer in self.layers for place in (*layer.sources(), *layer.targets()) if isinstance(place, Map)
        ]
        return min((m.address for m in maps), default=KPU_LINES), max((m.address + m.size for m in maps), default=0)

    def _to_bytes(self) -> bytes:
        offset, bodies = HEADER.size + 8 * (len(self._outputs) + len(self.layers)), []
        for layer in self.layers:
            body = layer.write(offset)
            bodies.append(body + bytes(-(offset + len(body)) % 8))
            offset += len(bodies[-1])
        pairs = [(y.address, y.size) for y in self._outputs] + [(r.number, len(b)) for r, b in zip(self.layers, bodies)]
        header = HEADER.pack(3, 1, 0, len(self.layers), self._lines_in_use()[0], self._main_bytes, len(self._outputs))
        return b"".join([header, np.array(pairs, "<u4").tobytes(), *bodies])

    def __repr__(self) -> str:
        rows = [["", "Layer", "", "Parameters", "Reads", "Writes"]]
        for index, layer in enumerate(self.layers):
            count = sum(getattr(layer, name).size for name in ("weights", "weight") if hasattr(layer, name))
            first = [str(index), type(layer).__name__, layer.describe(), f"{count:,}" * bool(count)]
            for places in itertools.zip_longest(
                map(_where, layer.sources()), map(_where, layer.targets()), fillvalue=""
            ):
                rows.append([*first, *places])
                first = [""] * 4
        low, high = self._lines_in_use()
        lines = [markup.columns(rows, "rllrll"), *(f"Output {i}: {_where(y)}" for i, y in enumerate(self._outputs))]
        return "\n".join(lines) + (
            f"\nMain memory: {self._main_bytes:,} of {MAIN_BYTES:,} bytes. "
            f"KPU RAM: {max(high - low, 0):,} of {KPU_LINES:,} lines."
        )


def _where(place: Span | Map) -> str:
    kind = "f32" if getattr(place, "dtype", "") == FLOAT else "u8"
    return f"{kind} {'×'.join(map(str, place.shape))} at {place.space} {place.address}..{place.address + place.size}"


def _sample(x: Plain, entrance: Span | Map) -> Any:
    takes_pixels, shape = isinstance(entrance, Map), entrance.shape
    fits = [n for n in x.shape if n > 1] == [n for n in shape if n > 1] if takes_pixels else x.size == shape[0]
    if not fits or not x.size or x.dtype.kind == "c":
        raise ValueError(f"run: needs one real sample of shape {shape}, got {x.dtype} {x.shape}")
    if takes_pixels and not ((x >= 0) & (x <= 255) & (x == np.round(x))).all():
        raise ValueError("run: the chip takes raw pixels, whole numbers from 0 to 255; the file does its own scaling")
    return x.reshape(shape)
