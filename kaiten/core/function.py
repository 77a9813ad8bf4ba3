"""`Function`, and the `Recorder`, which applies one and puts that on the tape."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..support.types import ArrayLike, Value
from .access import operand
from .array import NdArray, link, wrap
from .interpreter import EAGER, Interpreter, mode
from .recording import paused
from .saved import save
from .table import METHODS
from .tape import Call

__all__ = ["OPERANDS", "OUTPUT", "RECORDER", "Function", "Op"]

# mypy: disable-error-code="no-any-return"
OUTPUT = -1  # the output's position in `Call.saved`
OPERANDS = NdArray, float, int, complex  # Python's numbers stay as they are, so that `x * 0.5` keeps the dtype of `x`


class Function:
    """An operation with a derivative. It holds settings only, so one object can be applied many times.

    >>> class Cube(kt.Function):
    ...     def forward(self, call, x):
    ...         return x**3
    ...     def backward(self, call, grad):
    ...         (x,) = call.inputs
    ...         return 3 * x**2 * grad
    >>> print(kt.grad(kt.grad(Cube()))(2.0))
    12.0

    A subclass may set:

    - `keeps_inputs`, `keeps_output`: False saves memory where `backward` does not read them.
    - `constant_stack`: True promises that the floats on `call.stack` do not vary with the inputs. Nothing
      differentiates through the stack, so without the promise a second derivative through such a call is refused.
    """

    keeps_inputs = True
    keeps_output = True
    constant_stack = False

    def forward(self, call: Call, *inputs: Any, **_: Any) -> Any:
        """Compute the result from plain arrays, as one plain array or a tuple of them."""
        raise NotImplementedError(f"{type(self).__name__} has no forward(self, call, *inputs)")

    def backward(self, call: Call, grad: Value) -> Any:
        """Given the gradient of the output, return that of the input, or a tuple with one (or None) for each input.

        `grad`, `call.inputs` and `call.output` are plain arrays in an ordinary pass, and NdArrays when the gradient is
        itself being recorded. A rule written in NumPy therefore serves every order. If `forward` returned a tuple,
        `grad` and `call.output` are tuples, with zeros for the gradient of an output that was not used.
        """
        raise NotImplementedError(f"{type(self).__name__} has no backward(self, call, grad), so it has no gradient")

    def jvp(self, call: Call, *tangents: Value) -> Any:
        """Optional, for forward mode: the tangent of the output, given that of each input. It sees `call` as `backward`
        does. Without it, forward mode differentiates `backward`."""
        raise NotImplementedError(f"{type(self).__name__} has no jvp(self, call, *tangents)")

    @property
    def name(self) -> str:
        """What error messages call this operation."""
        return type(self).__name__

    def __call__(self, *inputs: ArrayLike) -> NdArray:
        return METHODS["checked"](self)(*inputs)  # an `Op` that stands in for a user's Function, and checks it


class Op(Function):
    """One of kaiten's own Functions. It keeps nothing unless it says so, and nothing checks it.

    In return it promises that `forward` returns new memory, that neither rule writes to its arguments, and that
    `backward` returns `grad`, views of `grad`, or arrays that nothing else refers to.
    """

    keeps_inputs = False
    keeps_output = False
    constant_stack = True
    pushes: tuple[str, ...] = ()  # what `forward` puts on the stack, in words

    @property
    def name(self) -> str:
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def rule(self) -> str | None:
        """What `backward` does, in words that call the arriving gradient g and the output y."""
        return self.backward.__doc__ and inspect.cleandoc(self.backward.__doc__)

    def keeps(self, call: Call) -> Iterable[int]:
        """The positions of the inputs that `backward` will read, and `OUTPUT` if it will read that."""
        return range(OUTPUT if self.keeps_output else 0, len(call.parents) if self.keeps_inputs else 0)

    def __call__(self, *inputs: ArrayLike) -> NdArray:
        for x in inputs:
            if not isinstance(x, OPERANDS):
                return mode.get().apply(self, [x if isinstance(x, OPERANDS) else operand(x) for x in inputs])
        return mode.get().apply(self, inputs)


class Recorder(Interpreter):
    """The interpreter at the bottom, in which every op ends up."""

    def apply(self, op: Op, inputs: Sequence[Any]) -> Any:
        is_recording = not paused.get()
        arrays, parents = [], []
        for x in inputs:
            if isinstance(x, NdArray):
                if x._view is not None:
                    x._view.refresh(x)  # its memory may have been written to
                arrays.append(x._array)
                parents.append(x._call if is_recording else None)
            else:
                arrays.append(x)
                parents.append(None)

        call = Call(op, parents)
        result = op.forward(call, *arrays)
        if type(result) is tuple:
            return METHODS["outputs"](call, inputs, result)
        y = wrap(result)
        if any(parents) and y._array.dtype.kind in "fc":  # otherwise the call is dropped, and its stack with it
            saved: list[Any] = [None] * (len(inputs) + 1)
            for position in op.keeps(call):
                saved[position] = save(y if position == OUTPUT else inputs[position])
            link(y, call).saved = saved
        return y


RECORDER = object.__new__(Recorder)
EAGER.rest_on(RECORDER)
