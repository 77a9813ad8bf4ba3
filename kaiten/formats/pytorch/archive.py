"""The zip file: a pickle, `data.pkl`, whose tensors are views of storages, each a member under `data/`."""

import dataclasses
import io
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ...data.unpacking import read_up_to
from ...support.types import Plain
from .unpickling import Unbuilt, key, unpickle
from .values import Values, counts, no_state

MOST_PICKLE_BYTES = 100_000_000
MOST_EXPANDED = 1 << 28  # elements by which all tensors together may exceed their storages, as after `expand`

_STORAGES = dict(Bool="bool", Byte="uint8", Char="int8", Short="int16", Int="int32", Long="int64", Half="float16")
_STORAGES |= dict(BFloat16="bfloat16", Float="float32", Double="float64")
_STORAGES |= dict(ComplexFloat="complex64", ComplexDouble="complex128")
_DTYPES = [*_STORAGES.values(), "uint16", "uint32", "uint64"]
_DAMAGE = zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError, OverflowError


class Makers(NamedTuple):
    """What PyTorch's own kinds of value become."""

    tensor: Callable[[Plain, bool, bool], Any] = lambda array, requires_grad, is_parameter: array
    dtype: Callable[[str], Any] = str
    device: Callable[[str], Any] = str
    size: Callable[[Any], Any] = tuple


@dataclasses.dataclass
class _Kind:
    """A class of storage."""

    dtype: str


class _Tensor(Unbuilt):
    array: Plain


def is_legacy(start: bytes) -> bool:
    """Whether a file starts with the pickled number that marks the format of before PyTorch 1.6."""
    return start[:1] == b"\x80" and (0x1950A86A20F9469CFC6C).to_bytes(10, "little") in start[:32]


def read(file: BinaryIO, makers: Makers | None = None) -> Any:
    """Tensors that shared memory still do. NumPy has no bfloat16, so that becomes float32."""
    try:
        size = file.seek(0, io.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            return _Reader(archive, size, makers or Makers()).everything()
    except _DAMAGE as error:
        raise ValueError(f"it is a zip archive, as torch.save writes, but damaged or truncated ({error})") from None


class _Reader(Values):
    def __init__(self, archive: zipfile.ZipFile, size: int, makers: Makers) -> None:
        pickles = [name for name in archive.namelist() if re.fullmatch(r"[^/]+/data\.pkl", name)]
        if len(pickles) != 1:
            raise ValueError("not a safetensors file, but a zip archive, and not one that torch.save wrote")
        self.archive, self.folder, self.makers = archive, pickles[0].removesuffix("data.pkl"), makers
        if f"{self.folder}constants.pkl" in archive.namelist():
            raise ValueError("it is a TorchScript program; load it in PyTorch and save its state_dict()")
        super().__init__(size)
        self.expansion_left = MOST_EXPANDED
        self.storages: dict[tuple[str, str], Plain] = {}
        has_order = f"{self.folder}byteorder" in archive.namelist()
        self.order: Any = ">" if has_order and self.member("byteorder", 10) == b"big" else "<"

    def member(self, name: str, most: int) -> bytearray:
        try:
            entry = self.archive.getinfo(self.folder + name)
        except KeyError:
            raise ValueError(f"it lacks its member {name[:100]!r}") from None
        self.bytes_left -= entry.file_size
        if entry.file_size > most or self.bytes_left < 0:
            raise ValueError(f"its member {name[:100]!r} declares {entry.file_size:,} bytes, which is too many")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
            raise ValueError(f"its member {name[:100]!r} is packed in a way that PyTorch does not read either")
        with self.archive.open(entry) as stream:
            return read_up_to(stream, entry.file_size)  # type: ignore[arg-type]

    def everything(self) -> Any:
        make = self.makers
        allowed: dict[str, Any] = {f"torch.{name}Storage": _Kind(dtype) for name, dtype in _STORAGES.items()}
        allowed |= {f"torch.{name}": Unbuilt(no_state, make.dtype(name)) for name in _DTYPES}
        self.dtypes = {id(allowed[f"torch.{name}"]): name for name in _DTYPES}
        allowed |= {
            "torch.storage.UntypedStorage": _Kind("uint8"),
            "torch._utils._rebuild_tensor_v2": self.tensor,
            "torch._utils._rebuild_tensor_v3": self.tensor_of_bytes,
            "torch._utils._rebuild_parameter": lambda data, tracked, hooks: self.made(data.array, tracked, True),
            "torch.Size": lambda sizes: make.size(counts(sizes)),
            "torch.device": lambda *parts: make.device(":".join(map(str, key(parts)))),
        }
        return unpickle(bytes(self.member("data.pkl", MOST_PICKLE_BYTES)), allowed | self.allowed(), self.storage)

    def storage(self, reference: Any) -> Plain:
        _, kind, name, _device, count = reference
        if type(kind) is not _Kind or type(name) is not str:
            raise TypeError("a storage is not named as one")
        if (name, kind.dtype) not in self.storages:
            stored = np.dtype("uint16" if kind.dtype == "bfloat16" else kind.dtype)
            size = counts((count,))[0] * stored.itemsize
            if len(content := self.member(f"data/{name}", size)) != size:
                raise ValueError(f"the storage {name[:100]!r} has {len(content):,} bytes, and should have {size:,}")
            flat = np.frombuffer(content, stored.newbyteorder(self.order)).astype(stored, copy=False)
            if kind.dtype == "bfloat16":  # the upper half of a float32
                flat = (flat.astype(np.uint32) << 16).view(np.float32)
            self.storages[name, kind.dtype] = flat.view(np.uint8) != 0 if kind.dtype == "bool" else flat
        return self.storages[name, kind.dtype]

    def tensor_of_bytes(self, storage: Any, *rest: Any) -> Any:
        *form, dtype = rest[:6]
        dtype = np.dtype(self.dtypes[id(dtype)])
        self.check_storage(storage)
        if self.order != "<" or dtype.kind != "u":
            raise ValueError(f"it has a tensor of {dtype} in a form that is not supported")
        return self.tensor(storage.view(dtype), *form, *rest[6:])

    def check_storage(self, storage: Any) -> None:
        if not isinstance(storage, np.ndarray) or storage.ndim != 1:
            raise TypeError("a tensor has no storage")

    def tensor(self, storage: Any, start: int, shape: Any, steps: Any, tracked: Any, _: Any, lazy: Any = None) -> Any:
        self.check_storage(storage)
        count, _ = math.prod(counts(shape)), counts((start,))
        last = start + sum((size - 1) * step for size, step in zip(shape, counts(steps), strict=True))
        if count and last >= storage.size:
            raise ValueError(
                f"a tensor of shape {shape} with strides {steps} reaches past its {storage.size:,} elements"
            )
        self.expansion_left -= count if lazy else max(count - storage.size, 0)
        if self.expansion_left < 0:
            raise ValueError(f"a tensor declares the shape {shape}, but its storage has only {storage.size:,} elements")
        strides = [
            step * storage.itemsize * (size > 1) or storage.itemsize * (size == 1) for size, step in zip(shape, steps)
        ]
        array: Any = (
            np.ndarray(shape, storage.dtype, storage, start * storage.itemsize, strides)
            if count
            else np.empty(shape, storage.dtype)
        )
        for flag, finish in dict(
            conj=np.conjugate, neg=np.negative
        ).items():  # which PyTorch puts off until they are needed
            array = np.asarray(finish(array)) if lazy and lazy.get(flag) else array
        return self.made(array, tracked, False)

    def made(self, array: Plain, tracked: Any, is_parameter: bool) -> _Tensor:
        result = _Tensor(no_state, self.makers.tensor(array, tracked is True, is_parameter))
        result.array = array
        return result
