"""The chip's two memories, and where an array lies in them."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...support.types import Plain, Shape

MAIN_BYTES = 6 << 20
LINE, KPU_LINES = 64, 32768


@dataclass
class Span:
    """A dense array in main memory. While a file is being written, its `address` stands for one yet to be planned."""

    address: Any
    dtype: str
    shape: Shape

    space: ClassVar[str] = "main"
    unit: ClassVar[str] = "bytes"

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def read(self, memory: Plain) -> Plain:
        return memory[self.address : self.address + self.size].copy().view(self.dtype).reshape(self.shape)

    def write(self, memory: Plain, values: Any) -> None:
        memory[self.address : self.address + self.size] = (
            np.ascontiguousarray(values, self.dtype).reshape(-1).view("u1")
        )


def lines_and_channels(width: int) -> tuple[int, int]:
    """How many lines a row of a KPU map takes, and how many channels share each line."""
    return -(-width // LINE), 4 if width <= 16 else 2 if width <= 32 else 1


@dataclass
class Map:
    """A uint8 image (C, H, W) in KPU RAM, from the line `address` on."""

    address: Any
    shape: Shape

    space: ClassVar[str] = "KPU"
    unit: ClassVar[str] = "lines"

    @property
    def size(self) -> int:
        (channels, height, _), (lines, together) = self.shape, lines_and_channels(self.shape[2])
        return lines * height * -(-channels // together)

    def _groups(self, memory: Plain) -> Plain:
        """A view shaped (groups, channels in a group, H, W)."""
        (_, height, width), (lines, together) = self.shape, lines_and_channels(self.shape[2])
        rows = memory[self.address * LINE : (self.address + self.size) * LINE]
        return rows.reshape(-1, height, together, lines * LINE // together).swapaxes(1, 2)[..., :width]

    def read(self, memory: Plain) -> Plain:
        return self._groups(memory).reshape(-1, *self.shape[1:])[: self.shape[0]].copy()

    def write(self, memory: Plain, values: Plain) -> None:
        """`values` may be smaller than the map, and then fill only its top left corner."""
        groups = self._groups(memory)
        for place in range(together := groups.shape[1]):
            part = values[place::together]
            groups[: len(part), place, : part.shape[1], : part.shape[2]] = part
