"""Higher derivatives at the tip of a cone.

`abs(z)`, `hypot` and the norms have no derivative at 0, and kaiten gives them the gradient 0 there. For a smooth
function of one, such as `norm(z) ** 2`, that makes the first derivative right and the second silently 0. So a cone's op
says what its square is, in `squared`. A direct square uses that at a tip, and any other smooth use raises at second
order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.access import last_maker, maker, on_tape
from ..core.array import NdArray, asarray, plain
from ..core.gradients import Pullback, history
from ..core.interpreter import mode
from ..core.kinds import Routing
from ..core.tape import Call
from ..support.types import ArrayLike, Plain, Value


def _squared(call: Call) -> Any:
    return getattr(call.function, "squared", None)


def _at_tip(parent: Call | None, dtype: np.dtype[Any]) -> NdArray:
    """An input of a cone, on the tape, as it is wherever the result is 0."""
    return on_tape(np.zeros(parent.shape, parent.dtype) if parent else np.zeros((), dtype), parent)


def square_through_tip(x: ArrayLike, square: NdArray) -> NdArray:
    """`square`, which is `x * x`, with true derivatives even where `x` is at a tip."""
    call = last_maker(x) if isinstance(x, NdArray) and last_maker(square) else None
    # An interpreter that follows values passes the op down, and so comes back here.
    if call is None or (squared := _squared(call)) is None or mode.get().follows_values or x.data.all():
        return square
    mended = asarray(np.where(x.data == 0, squared(*[_at_tip(p, x.dtype) for p in call.parents]), square))
    return mended if mended.ndim else mended[()]


def guard_tip(
    call: Call, grad: Value, grads: Sequence[Value], spread: Callable[[Plain], Plain] = np.asarray
) -> tuple[Value, ...]:
    """`grads`, from the rule of a cone, made to refuse a further derivative where that would be wrong.

    `spread` takes an array like the output to one like the input, where the op is not elementwise.
    """
    if not (isinstance(grad, NdArray) and grad.requires_grad):
        return tuple(grads)
    # Where a gradient arrives at a tip, the kink is real. Where none does but one would nearby, the whole is smooth.
    level = (plain(call.output) == 0) & (grad.data == 0)
    if not level.any():
        return tuple(grads)
    cones = [other for other in history([maker(grad)], 0) if _squared(other)]
    if not any(slope.any() for slope in Pullback([grad], cones)([asarray(level, grad.dtype)], record=False)):
        return tuple(grads)
    tip = Tip(call.function.name, spread(level))
    return tuple(parent and g + tip(_at_tip(parent, grad.dtype)) for parent, g in zip(call.parents, grads))


class Tip(Routing):
    """Zeros, whose derivative is refused where `level` is true."""

    def __init__(self, cone: str, level: Plain) -> None:
        self.cone, self.level = cone, level

    def forward(self, call: Call, x: Plain) -> Plain:
        return np.zeros(self.level.shape, x.dtype)

    def backward(self, call: Call, grad: Value) -> Any:
        if (self.level & (grad != 0)).any():
            raise ValueError(
                f"{self.cone}: a second derivative cannot pass through its tip at 0. Write the function in terms of "
                f"the "
                "square, as in np.sum(x * x) or np.linalg.norm(x) ** 2"
            )
        return (None,)

    def usage(self, call: Call, used: Plain) -> Any:
        return (None,)
