"""Keeps the arrays that backward needs safe from later changes.

| The array is changed by                     | So                                                         |
|---------------------------------------------|------------------------------------------------------------|
| a write through an NdArray, or an optimizer | `views.protect` first swaps the saved array for a copy     |
| `x.data -= step`                            | we hear of it only afterwards, and backward raises         |
| NumPy, since it is a user's plain array     | a small one was copied; a large one is checked on a sample |
"""

from __future__ import annotations

import functools
import weakref
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.types import Plain
from .backend import private_copy

if TYPE_CHECKING:
    from .tape import Call

__all__ = ["SMALL_BYTES", "Released", "Saved", "Unavailable", "sample"]

SMALL_BYTES = 32 << 10
SAMPLE_SIZE = 128
DIGEST_BYTES = 4  # shorter than any sample, which is how the two are told apart


class Unavailable(RuntimeError):
    """A walk has reached a call that no longer has what its rule reads."""


class Released(Unavailable):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"backward: an earlier backward already passed through this {name} and released what it had saved. Compute "
            "the result again, or pass retain_graph=True the first time. If a value is carried from one step to the "
            "next, .detach() it, and update parameters under kt.no_grad()"
        )


class Saved:
    """A value that calls keep for backward. All calls that keep the same value of an NdArray share one."""

    __slots__ = ("__weakref__", "array", "identity", "private", "sample")

    def __init__(self, array: Any, private: bool = False, identity: object = None) -> None:
        self.array = array  # None once the value is lost
        self.private = private  # true if no one else can reach the array's memory
        self.identity = identity  # see `views.identity`
        self.sample: bytes | None = None

    def load(self, call: Call) -> Any:
        if self.array is None or (self.sample is not None and not self.is_intact()):
            inputs = (call.saved or ())[:-1]
            which = f"input {inputs.index(self)}" if self in inputs else "output"
            raise Unavailable(
                f"backward: {which} of {call.function.name} was changed in place after it was used, so the gradient "
                "would be wrong. Call backward before changing it, or pass a copy"
            )
        return self.array

    def is_intact(self) -> bool:
        return self.array is not None and (
            self.sample is None or self.sample == (_digest if len(self.sample) == DIGEST_BYTES else sample)(self.array)
        )

    def watch_every_element(self) -> None:
        if not self.private and self.is_intact():
            self.sample = _digest(self.array)

    def make_private(self) -> None:
        if not self.private:
            self.array = private_copy(self.array) if self.is_intact() else None
            self.private, self.sample = True, None

    def mark_lost(self) -> None:
        if not self.private:
            self.array = None


def save(x: Any) -> Saved:
    """Keep the present value of an NdArray, without a copy if that is safe, or a Python number."""
    if (data := getattr(x, "_array", None)) is None:
        return Saved(x, True)
    if not x._borrowed:
        if x._saved is not None and (saved := x._saved()) is not None and saved.array is data:
            return saved  # type: ignore[no-any-return]
        saved = Saved(data, False, x._identity)
    elif data.nbytes <= SMALL_BYTES or data.dtype.kind in "iub":
        return Saved(data.copy("K"), True, x._identity)
    else:
        saved = Saved(data, False, x._identity)
        saved.sample = sample(data)
    if x._view is not None:
        x._view.memory.watch(saved)
    x._saved = weakref.ref(saved)  # last, so that after Ctrl-C no later call shares a value that is not watched
    return saved


def _digest(array: Plain) -> bytes:
    return zlib.crc32(array.tobytes()).to_bytes(DIGEST_BYTES)


def sample(array: Plain) -> bytes:
    return array.flat[_sample_positions(array.size)].tobytes()


@functools.lru_cache(maxsize=256)
def _sample_positions(size: int) -> Plain:
    # Multiples of the golden ratio spread evenly and fall into step with no row length.
    spread = np.arange(SAMPLE_SIZE - 1) * 0.6180339887498949 % 1
    return np.append((spread * size).astype(np.intp), size - 1)
