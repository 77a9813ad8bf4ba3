"""`Call`, one entry on the tape."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .mode import paused
from .types import Shape, Value

if TYPE_CHECKING:
    from .array import NdArray
    from .function import Function
    from .saved import Saved
    from .scope import Scope
    from .tracing import Line

# Numbers the calls. A call is always newer than the calls that made its inputs, so newest first is a valid backward
# order.
clock = itertools.count().__next__

SMALL = 16  # a call remembers arrays of up to this many elements, for drawing


class Call:
    """One application of a Function.

    There is no list of calls anywhere. An NdArray points to the call that made it, and each call to the calls that made
    its inputs. All links point backwards, so the tape is freed as soon as its last result is dropped.

    A Function's `forward` and `backward` use:

    - `stack`: a list on which `forward` pushes the constants that `backward` needs.
    - `needs`: for each input, whether its gradient is wanted.
    - `inputs` and `output`, in `backward` only.
    """

    __slots__ = (
        "__weakref__",
        "dtype",
        "ends",
        "function",
        "gradient",
        "holder",
        "inputs",
        "label",
        "order",
        "origin",
        "output",
        "owns_grad",
        "parents",
        "saved",
        "scope",
        "shape",
        "stack",
        "used",
        "value",
    )

    function: Function
    parents: Sequence[Call | None]  # the call that made each input, or None for a constant; a leaf has no parents
    stack: list[Any]
    saved: dict[int, Saved] | None  # the inputs kept for backward by position, and the output at -1; None once released
    order: int
    origin: Line  # the user's line, if the call was made under `kt.debug()`
    shape: Shape  # of the output
    dtype: np.dtype[Any]
    holder: Callable[[], NdArray | None] | None  # a weak reference to the array whose `.grad` this call fills
    inputs: tuple[Value, ...]
    output: Value
    owns_grad: bool  # true if nothing else will read the gradient that arrives
    used: Callable[[], Any]  # for a rule that asks: works out which elements of the output the result depends on

    # For drawing. These outlive the release, and are left unset where they do not apply.
    scope: Scope | None  # the module that was running
    label: str | None  # the name that the user gave the output
    value: bytes  # of a small output
    gradient: bytes  # of a small output, from the last backward
    ends: tuple[Any, ...]  # for each leaf or constant among the inputs: its position, name, shape, dtype and bytes

    def __init__(self, function: Function, parents: Sequence[Call | None]) -> None:
        self.function = function
        self.parents = parents
        self.stack = []

    @property
    def needs(self) -> list[bool]:
        """For each input, whether its gradient is wanted. `backward` may return None for the others."""
        return [parent is not None for parent in self.parents]

    @property
    def is_recorded(self) -> bool:
        """In `backward`: whether the gradient is itself going on the tape. If not, a rule may take a fused shortcut."""
        return not paused.get()

    def input_shape(self, position: int = 0) -> Shape:
        """The shape of an input whose gradient is wanted, which is known even if the input was not kept."""
        parent = self.parents[position]
        assert parent is not None
        return parent.shape

    def __repr__(self) -> str:
        return f"<call of {self.function.name}>"
