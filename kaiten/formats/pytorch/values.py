"""What stands in for each class of plain value that a pickle may name: Python's containers, and NumPy's numbers."""

import argparse
import collections
import re
from typing import Any

import numpy as np

from ...support.types import Plain
from .unpickling import Unbuilt, key, unpickle

MOST_GROWTH, SLACK = 20, 1 << 24  # PyTorch does not compress, and weights that are packed again hardly shrink


def read_plain(content: bytes) -> Any:
    """A pickle that holds only plain values."""
    return unpickle(content, Values(len(content)).allowed(), no_state)


class Values:
    """It counts the memory that a file of this `size` asks for."""

    def __init__(self, size: int) -> None:
        self.bytes_left = MOST_GROWTH * size + SLACK

    def allowed(self) -> dict[str, Any]:
        allowed: dict[str, Any] = {
            "collections.OrderedDict": lambda: collections.OrderedDict(),
            "collections.Counter": lambda tally: collections.Counter(self.copied(tally, dict)),
            "argparse.Namespace": lambda: Unbuilt(self.namespace, argparse.Namespace()),
            "_codecs.encode": lambda text, codec: self.copied(text, str).encode({"latin1": "latin1"}[key(codec)]),
            "numpy.dtype": lambda code, *_: Unbuilt(lambda state: _numpy_dtype(code, state[1])),
            "numpy.ndarray": no_state,
        }
        for home in "builtins", "__builtin__":
            allowed[f"{home}.set"] = lambda items: set(map(key, self.copied(items, list)))
            allowed[f"{home}.complex"] = lambda real, imag: complex(real, imag)
            allowed[f"{home}.bytes"] = lambda: b""
        for home in "numpy.core.multiarray", "numpy._core.multiarray":
            allowed[f"{home}.scalar"] = lambda dtype, data: self.array((1, (), dtype, False, data))[()]
            allowed[f"{home}._reconstruct"] = lambda *_: Unbuilt(self.array)
        return allowed

    def copied(self, value: Any, kind: Any) -> Any:
        """Count what is about to be copied, since a pickle can ask for the same copy any number of times."""
        if type(value) is not kind:
            raise TypeError(f"a {type(value).__name__} stands where a {kind.__name__} should")
        self.bytes_left -= len(value) * (1 if kind in (str, bytes) else 8)
        if self.bytes_left < 0:
            raise ValueError("it repeats its parts beyond reason")
        return value

    def namespace(self, state: Any) -> argparse.Namespace:
        vars(result := argparse.Namespace()).update(self.copied(state, dict))
        return result

    def array(self, state: Any) -> Plain:
        _, shape, dtype, is_fortran, data = state
        if not isinstance(dtype.value, np.dtype):
            raise TypeError("an array has no dtype")
        data = data.encode("latin1") if type(data) is str else data  # as Python 2 wrote it
        flat = np.frombuffer(self.copied(data, bytes), dtype.value).astype(dtype.value.newbyteorder("="))
        return flat.reshape(counts(shape), order="F" if is_fortran else "C")


def no_state(*_: Any) -> Any:
    raise TypeError("something is built that cannot be")


def counts(values: Any) -> tuple[int, ...]:
    if type(values) is not tuple or len(values) > 64 or not all(type(n) is int and 0 <= n < 2**63 for n in values):
        raise ValueError("a shape, a stride or a size is not made of at most 64 integers that are 0 or more")
    return values


def _numpy_dtype(code: Any, order: Any) -> np.dtype[Any]:
    if not re.fullmatch(r"[<>|=](b1|[iu][1248]|f[248]|c8|c16)", name := str.__add__(order, code)):
        raise ValueError(f"it has a NumPy array or scalar of {name[:20]!r}, and only numbers are read")
    return np.dtype(name)
