"""Higher derivatives at the tip of a cone.

`abs(z)`, `hypot` and the norms have no derivative at 0, and kaiten gives them the gradient 0 there. For a smooth
function of one, such as `norm(z) ** 2`, that makes the first derivative right and the second silently 0. So a cone's op
keeps its inputs and says what its square is, in `squared`. A direct square uses that at a tip, and any other
smooth use raises at second order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.access import last_maker, maker
from ..core.array import NdArray, asarray, plain
from ..core.gradients import Pullback, history, opener
from ..core.interpreter import mode
from ..core.kinds import Selecting
from ..core.peeking import maybe, rarely
from ..core.recording import is_grad_enabled
from ..core.saved import Unavailable
from ..core.tape import Call
from ..support.interrupts import errstate
from ..support.types import ArrayLike, Plain, Value


def _squared(call: Call) -> Any:
    return getattr(call.function, "squared", None)


def square_through_tip(x: ArrayLike, square: NdArray) -> NdArray:
    """`square`, which is `x * x`, with true derivatives even where `x` is at a tip."""
    call = last_maker(x) if isinstance(x, NdArray) and last_maker(square) else None
    if call is None or (squared := _squared(call)) is None or not maybe(at_tip := x == 0):
        return square
    try:
        inputs = opener(as_ops=True)(call, False).inputs
    except Unavailable:  # backward will say so
        return square
    with errstate(all="ignore"):
        mended = asarray(np.where(at_tip, squared(*inputs), square))
    return mended if mended.ndim else mended[()]


def guard_tip(
    call: Call, grad: Value, grads: Sequence[Value], spread: Callable[[Plain], Plain] = np.asarray
) -> tuple[Value, ...]:
    """`grads`, from the rule of a cone, made to refuse a further derivative where that would be wrong.

    `spread` takes an array like the output to one like the input, where the op is not elementwise.
    """
    if not (isinstance(grad, NdArray) and grad.requires_grad and is_grad_enabled()):
        return tuple(grads)
    # Where a gradient arrives at a tip, the kink is real. Where none does but one would nearby, the whole is smooth.
    level = (call.output == 0) & (grad == 0)
    if not rarely(level):
        return tuple(grads)
    cones = [other for other in history([maker(grad)], 0) if _squared(other)]
    mode.get().read(grad, "a second derivative at the tip of a cone")
    if not any(slope.any() for slope in Pullback([grad], cones)([asarray(level, grad.dtype)], record=False)):
        return tuple(grads)
    tip = Tip(call.function.name, spread(plain(level)))
    return tuple(parent and g + tip(x) for parent, g, x in zip(call.parents, grads, call.inputs))


class Tip(Selecting):
    """Zeros, whose derivative is refused where `level` is true."""

    def __init__(self, cone: str, level: Plain) -> None:
        self.cone, self.level = cone, level

    def forward(self, call: Call, x: Plain) -> Plain:
        return np.zeros(self.level.shape, x.dtype)

    def backward(self, call: Call, grad: Value) -> Any:
        if rarely(self.level & (grad != 0)):
            raise ValueError(
                f"{self.cone}: a second derivative cannot pass through its tip at 0. Write the function in terms of "
                "the square, as in np.sum(x * x) or np.linalg.norm(x) ** 2"
            )
        return (None,)

    def usage(self, call: Call, used: Plain) -> Any:
        return (None,)
