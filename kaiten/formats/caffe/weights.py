"""The binary files: a caffemodel's blobs by layer, and a mean image.

The schema holds only names and blobs. Forks give the numbers of a layer's other fields different meanings.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from ...support.interrupts import errstate
from ...support.types import Plain, Shape
from .. import files
from .layer import Layer
from .schema import Schema, message_class

MOST_BYTES = (1 << 31) - 1  # protobuf's own limit
MOST_ENTRIES = 100_000  # of layers, and of blobs

_LEGACY = ("num", "channels", "height", "width")
# A packed list of floats has the wire form of a string of bytes, and is far faster to take as one.
_BLOB = {f"{name}={number}": 0 for number, name in enumerate(_LEGACY, 1)} | {
    "data=5": [b""],
    "shape=7": {"dim=1": [0]},
    "double_data=8": [b""],
    "raw_data_type=10": 1,  # NVIDIA's fork
    "raw_data=12": b"",
}
_UNPACKED = {"data=5": [np.float32(0)], "double_data=8": [0.0]}
_NET = {
    "name=1": b"",
    "layer=100": [{"name=1": b"", "type=2": b"", "bottom=3": [b""], "top=4": [b""], "blobs=7": [_BLOB]}],
    "layers=2": [{"layer=1": {"name=1": b"", "blobs=50": [_BLOB]}, "name=4": b"", "blobs=6": [_BLOB]}],
}
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}


class Blob(NamedTuple):
    values: Plain
    legacy: bool  # true if its shape was padded to four axes, on the left

    def fits(self, shape: Shape) -> bool:
        padded = (1,) * (4 - len(shape)) + shape if self.legacy else shape
        return self.values.shape == padded or self.values.size == math.prod(shape) == 1


def _parse(path: files.PathLike, schema: Schema, noun: str) -> Any:
    content = files.read(path, MOST_BYTES)
    if kind := files.impostor(content):
        raise ValueError(f"not a {noun}, but {kind}")
    try:
        return message_class(schema).FromString(content)
    except DecodeError:
        if min(content[:4096]) > 8 and b"{" in content:
            raise ValueError(
                f"this is text, and not a {noun}; the prototxt comes first, and the weights second"
            ) from None
        raise ValueError(f"the file is cut off or damaged, or is not a {noun}") from None


def _blob(message: Any) -> Blob:
    legacy = any(map(message.HasField, _LEGACY))
    shape = tuple(getattr(message, name) for name in _LEGACY) if legacy else tuple(message.shape.dim)
    content, dtype = b"".join(message.data), "<f4"
    if message.double_data:
        content, dtype = b"".join(message.double_data), "<f8"
    elif message.raw_data and (message.raw_data_type in _RAW_TYPES):
        content, dtype = message.raw_data, _RAW_TYPES[message.raw_data_type]
    values = np.frombuffer(content, dtype, len(content) // np.dtype(dtype).itemsize)
    if not content:
        unpacked = message_class(_UNPACKED).FromString(message.SerializeToString())
        values = np.array(unpacked.data or unpacked.double_data)
    if len(shape) > 32 or min(shape, default=1) < 1 or math.prod(shape) != values.size:
        raise ValueError(f"a blob of shape {shape[:32]} holds {values.size:,} numbers; the file is damaged")
    with errstate(all="ignore"):
        return Blob(values.astype(np.float32).reshape(shape), legacy)


def read_layers(path: files.PathLike) -> dict[str, list[Blob]]:
    """The blobs of each layer that has any."""
    net = _parse(path, _NET, "caffemodel")
    found: dict[str, list[Blob]] = {}
    if len(net.layer) + len(net.layers) > MOST_ENTRIES:
        raise ValueError(f"the file has more than {MOST_ENTRIES:,} layers, which is the limit")
    layers = [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]
    if sum(len(layer.blobs) for layer in layers) > MOST_ENTRIES:
        raise ValueError(f"the file has more than {MOST_ENTRIES:,} blobs, which is the limit")
    for layer in layers:
        name = layer.name.decode(errors="replace")
        with files.blaming(f"layer {name!r}"):
            found |= {name: [_blob(blob) for blob in layer.blobs]} if layer.blobs else {}
    if not layers:
        raise ValueError("the file has no layers, so it is cut off or is not a caffemodel")
    return found


def write_layers(path: files.PathLike, name: str, layers: Iterable[Layer]) -> None:
    net = message_class(_NET)(name=name.encode())
    for layer in layers:
        ends = dict(bottom=map(str.encode, layer.bottoms), top=map(str.encode, layer.tops))
        entry = net.layer.add(name=layer.name.encode(), type=type(layer).__name__.encode(), **ends)
        for blob in layer.blobs:
            entry.blobs.add(data=[blob.data.astype("<f4").tobytes()], shape=dict(dim=blob.shape))
    files.write(path, net.SerializeToString())


def read_mean(path: files.PathLike) -> Plain:
    """The float32 array in a `mean.binaryproto`, usually (1, C, H, W) with the channels in BGR order."""
    with files.blaming(path):
        return _blob(_parse(path, _BLOB, "binaryproto")).values
