"""The Functions behind every pooling. They come in pairs, each of which is the other's derivative."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, wrap
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import mode
from kaiten.core.kinds import Routing, Selecting
from kaiten.core.tape import Call
from kaiten.support.types import ArrayLike, Plain, Value

from . import reference
from .windows import Windows


def _run(reference: Any, size: tuple[int, ...], images: Plain, *others: Any) -> Any:
    """`size` is that of the planes before pooling. Kernels number a plane's cells in 32 bits."""
    cells = size[0] * size[1]
    cost = len(images) * images.shape[1] * cells if images.size and cells < 2**31 else 0
    return kernel_for(reference, images, cost)(images, *others)


class Pick(Selecting):
    """Takes one cell of each window: the largest or, given uniform `draws` as a second input, a random one.

    With `return_indices`, the winners' numbers are a second output.
    """

    pushes = ("winners, as row * width + column",)

    def __init__(self, op: str, rows: Windows, columns: Windows, return_indices: bool = False) -> None:
        self.op, self.rows, self.columns, self.return_indices = op, rows, columns, return_indices
        self.keeps_output = return_indices

    @property
    def name(self) -> str:
        return self.op

    def __call__(self, *inputs: ArrayLike) -> Any:
        if mode.get().follows_values and not self.return_indices:  # no interpreter can follow what is on a stack
            return Pick(self.op, self.rows, self.columns, return_indices=True)(*inputs)[0]
        return super().__call__(*inputs)

    def winners(self, call: Call) -> Any:
        winners = call.output[1] if self.return_indices and mode.get().follows_values else call.stack.pop()
        return winners if isinstance(winners, NdArray) else wrap(winners)

    def forward(self, call: Call, x: Plain, *draws: Plain) -> Any:
        pick = reference.pick_at_random if draws else reference.pick_largest
        y, winners = _run(pick, x.shape[2:], x, *draws, self.rows, self.columns)
        call.stack.append(winners)
        return (y, winners.astype(np.int64)) if self.return_indices else y

    def backward(self, call: Call, grad: Value) -> Any:
        """the winning cell of each window gets its g"""
        scatter = Scatter((self.rows.length, self.columns.length))
        return scatter(grad[0] if self.return_indices else grad, self.winners(call))


class Gather(Selecting):
    """Takes the cells that `winners` name from each plane."""

    def keeps(self, call: Call) -> Iterable[int]:
        return (1,)

    def forward(self, call: Call, x: Plain, winners: Plain) -> Any:
        return _run(reference.gather, x.shape[2:], x, winners)

    def backward(self, call: Call, grad: Value) -> Any:
        return Scatter(call.input_shape()[2:])(grad, call.inputs[1])


class Scatter(Routing):
    """Adds each element to the cell that `winners` names for it, in blank planes of `size`."""

    def __init__(self, size: tuple[int, ...]) -> None:
        self.size = size

    def keeps(self, call: Call) -> Iterable[int]:
        return (1,)

    def forward(self, call: Call, y: Plain, winners: Plain) -> Any:
        return _run(reference.scatter, self.size, y, winners, self.size)

    def backward(self, call: Call, grad: Value) -> Any:
        return Gather()(grad, call.inputs[1])


class Average(Selecting):
    """Divides the sum of each window by its divisor. A stride can step over cells."""

    def __init__(self, op: str, rows: Windows, columns: Windows) -> None:
        self.op, self.rows, self.columns = op, rows, columns

    @property
    def name(self) -> str:
        return self.op

    def forward(self, call: Call, x: Plain) -> Any:
        return _run(reference.average, x.shape[2:], x, self.rows, self.columns)

    def backward(self, call: Call, grad: Value) -> Any:
        """each cell gets the g of each window that holds it, over the number of cells that the window counts"""
        return Spread(self)(grad)


class Spread(Routing):
    """Shares each element among the cells of its window: the transpose of `average`."""

    def __init__(self, average: Average) -> None:
        self.average = average

    def forward(self, call: Call, y: Plain) -> Any:
        rows, columns = self.average.rows, self.average.columns
        return _run(reference.spread, (rows.length, columns.length), y, rows, columns)

    def backward(self, call: Call, grad: Value) -> Any:
        return self.average(grad)
