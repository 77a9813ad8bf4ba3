"""The IDX format, in which MNIST and its relatives come."""

import io
import math
import os
import struct

import numpy as np

from ..support.types import Plain
from .unpacking import impostor, read_up_to, unpacked

DTYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
MOST_AXES = 32
MOST_BYTES = 16 << 30
MOST_GROWTH, ALWAYS_SAFE = 100, 256 << 20  # gzip makes real images about 5 times smaller


def read_idx(path: str | os.PathLike[str]) -> Plain:
    """The array in an IDX file, gzipped once, twice or not at all, whatever its name ends in."""
    with unpacked(path) as stream:
        return _read(stream, os.stat(path).st_size)


def _read(stream: io.BufferedIOBase, file_size: int) -> Plain:
    magic = stream.read(4)
    if not magic:
        raise ValueError("the file is empty")
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in DTYPES or magic[3] > MOST_AXES:
        kind = impostor(start := magic + stream.read(196))
        raise ValueError(f"not an IDX file, but {kind}" if kind else f"not an IDX file: it starts with {start[:16]!r}")
    dtype = np.dtype(DTYPES[magic[2]])
    header = _exactly(stream, 4 * magic[3], "the header")
    shape, swapped = (struct.unpack(f"{order}{magic[3]}I", header) for order in "><")
    size, is_packed = math.prod(shape) * dtype.itemsize, not isinstance(stream, io.BufferedReader)
    if size != math.prod(swapped) * dtype.itemsize == file_size - 4 - len(header) and not is_packed:
        raise ValueError(f"not an IDX file: its shape {swapped} is written little-endian, and IDX is big-endian")
    if size > MOST_BYTES:
        raise ValueError(f"the header declares shape {shape}, which is over the limit of {MOST_BYTES >> 30} GiB")
    if is_packed and file_size and size > max(ALWAYS_SAFE, MOST_GROWTH * file_size):  # a pipe has no size
        raise ValueError(
            f"the file is truncated, or is a decompression bomb: shape {shape} needs {size:,} bytes, and it has "
            f"{file_size:,}. If it is whole and you trust it, unpack it first"
        )
    data = _exactly(stream, size, f"shape {shape}")
    if stream.read(1):
        raise ValueError(f"there is more data than shape {shape} needs")
    return np.frombuffer(data, dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)


def _exactly(stream: io.BufferedIOBase, size: int, what: str) -> bytearray:
    if len(data := read_up_to(stream, size)) < size:
        raise ValueError(f"the file is truncated: {what} needs {size} bytes, and there are {len(data)}")
    return data
