"""`Function`, and what happens when one is applied."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from .array import NdArray, asarray, wrap
from .call import SMALL, Call, clock
from .debugging import check_forward, debugging
from .mode import paused
from .saved import Saved, save
from .scope import current_scope
from .tracing import tracer
from .types import ArrayLike, Plain, Value

PYTHON_SCALARS = (float, int, bool, complex)
OUTPUT = -1  # the output's position in `Call.saved`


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

    _takes_scalars = False  # true if Python numbers reach `forward` as they are, so that `x * 0.5` keeps x's dtype
    _trusted = False  # true if the rules need no guards: see `Primitive`
    _reuses_grad = False  # true if `backward` writes its first result over `grad` where `call.owns_grad` allows
    _elementwise = False  # true if each output element depends only on the matching element of each input
    _has_shortcut = False  # true if it defines `_shortcut`
    _encloses = False  # true if it defines `_way_in`
    _asks_usage = False  # true if `backward` needs `call.used`
    _overwrites_grad = True  # true if `backward` may write to `grad`

    def forward(self, call: Call, *inputs: Any, **_: Any) -> Any:
        """Compute the result, as one plain array, from plain arrays."""
        raise NotImplementedError(f"{type(self).__name__} has no forward(self, call, *inputs)")

    def backward(self, call: Call, grad: Value) -> Any:
        """Given the gradient of the output, return that of the input, or a tuple with one (or None) for each input.

        `grad`, `call.inputs` and `call.output` are plain arrays in an ordinary pass, and NdArrays when the gradient is
        itself being recorded. A rule written in NumPy therefore serves every order.
        """
        raise NotImplementedError(f"{type(self).__name__} has no backward(self, call, grad), so it has no gradient")

    @property
    def name(self) -> str:
        """What error messages call this operation."""
        name = type(self).__name__
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower() if self._trusted else name

    def __call__(self, *inputs: ArrayLike) -> NdArray:
        if (active := tracer.get()) is not None:
            left = self._left_to_another(inputs)
            return active.apply(self, inputs) if left is None else left  # type: ignore[no-any-return]
        recording = not paused.get()
        arrays: list[Any] = []
        parents: list[Call | None] = []
        ends: tuple[Any, ...] = ()
        for x in inputs:
            if isinstance(x, NdArray):
                if x._view is not None:
                    x._view.refresh(x)
                a = x._array
                if recording and (
                    x._call is None or x._call is x._leaf
                ):  # the tape holds no other record of what this was
                    ends += len(arrays), x._name, a.shape, a.dtype, a.tobytes() if a.size <= SMALL else None
                arrays.append(a)
                parents.append(x._call if recording else None)
            elif self._takes_scalars and type(x) in PYTHON_SCALARS:
                ends += len(arrays), None, (), None, x
                arrays.append(x)
                parents.append(None)
            elif type(x) is not np.ndarray and (left := self._left_to_another(inputs)) is not None:
                return left  # type: ignore[no-any-return]
            else:
                return Function.__call__(self, *[self._operand(x) for x in inputs])

        call = Call(self, parents)
        y = wrap(self.forward(call, *arrays)) if self._trusted else self._guarded_forward(call, arrays)

        if any(parents) and y._array.dtype.kind in "fc":
            call.saved = saved = {}
            for position in self._keeps(call):
                x = y if position == OUTPUT else inputs[position]
                saved[position] = save(x) if isinstance(x, NdArray) else Saved(x, private=True)
            call.ends = ends
            link(y, call)
        if debugging.get():
            check_forward(call, arrays, y._array)
            for kept in saved.values() if y._call else ():
                kept.watch_every_element()
        return y

    def _keeps(self, call: Call) -> Iterable[int]:
        """The positions of the inputs that `backward` will read, and `OUTPUT` if it will read that."""
        return range(OUTPUT if self.keeps_output else 0, len(call.parents) if self.keeps_inputs else 0)

    def _shortcut(self, call: Call, grad: Plain) -> Any:
        """`backward` for an ordinary pass, straight from the entry on the tape, or None to take the usual way.

        On small arrays, opening a call costs more than its rule does.
        """

    def _way_in(self, call: Call, release: bool) -> Call:
        """For a call that stands for many: one that leads an ordinary pass into those, in its place."""
        raise NotImplementedError

    def _left_to_another(self, inputs: tuple[Any, ...]) -> Any:
        """The result, if an operand of another library's does the work: see `foreign`."""

    def _operand(self, x: ArrayLike) -> Any:
        return x if self._takes_scalars and type(x) in PYTHON_SCALARS else asarray(x)

    def _guarded_forward(self, call: Call, arrays: list[Plain]) -> NdArray:
        """Run a user's `forward`, and see that it shares no memory that a later write could change."""
        result = self.forward(call, *map(read_only, arrays))
        if isinstance(result, NdArray) and result.requires_grad:
            raise TypeError(
                f"{self.name}.forward used a tracked array that is not one of its inputs, whose gradient would be "
                "lost; pass that array as an input"
            )
        if result is None or isinstance(result, tuple):
            raise TypeError(f"{self.name}.forward must return one array, not {type(result).__name__}")
        if any(call.parents):
            call.stack = copy_arrays(call.stack)
        y = asarray(result.data if isinstance(result, NdArray) else result)
        return wrap(y._array.copy("K")) if y._borrowed else y


def link(y: NdArray, call: Call) -> None:
    """Put `call` on the tape as the maker of `y`."""
    array = y._array
    call.order, call.shape, call.dtype, call.scope = clock(), array.shape, array.dtype, current_scope.get()
    if array.size <= SMALL:
        call.value = array.tobytes()
    call.holder = weakref.ref(y)
    y._call = call


def read_only(array: Plain) -> Plain:
    view = array.view()
    view.flags.writeable = False
    return view


def copy_arrays(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return item.copy("K")
    if type(item) in (list, tuple):
        return type(item)(map(copy_arrays, item))
    if type(item) is dict:
        return {key: copy_arrays(value) for key, value in item.items()}
    return item


class Leaf(Function):
    """Stands on the tape for an array that the user asked to track."""

    _trusted = True

    def start(self, x: NdArray) -> Call:
        call = Call(self, ())
        call.saved, call.label = {}, x._name
        link(x, call)
        return call


LEAF = Leaf()
