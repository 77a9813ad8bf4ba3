"""Every check on a user's `Function`. Each use is recorded as a `Checked`, which keeps an Op's promises for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..core.access import is_borrowed, operand, unwrap
from ..core.array import NdArray, asarray, plain
from ..core.backend import private_copy
from ..core.function import OUTPUT, Function, Op
from ..core.interpreter import EAGER, mode, running
from ..core.peeking import rarely
from ..core.recording import is_grad_enabled
from ..core.table import provides
from ..core.tape import Call
from ..core.views import read_only
from ..support.trees import leaves, map_leaves
from ..support.types import ArrayLike, Plain, Value


@provides("checked")
class Checked(Op):
    def __init__(self, function: Function) -> None:
        self.function = function

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def rule(self) -> str | None:
        try:
            return inspect.getsource(self.function.backward)
        except (OSError, TypeError):
            return "(its source is not at hand)"

    def keeps(self, call: Call) -> Iterable[int]:
        function = self.function
        return range(OUTPUT if function.keeps_output else 0, len(call.parents) if function.keeps_inputs else 0)

    def __call__(self, *inputs: ArrayLike) -> NdArray:
        return super().__call__(*[x if isinstance(x, NdArray) else operand(x) for x in inputs])

    def forward(self, call: Call, *inputs: Plain) -> Any:
        theirs = Call(self.function, call.parents)
        result = self.function.forward(theirs, *map(read_only, inputs))
        if any(call.parents):
            call.stack = _copy_arrays(theirs.stack)  # a later write must not reach them
        return tuple(map(self.own, result)) if isinstance(result, tuple) and result else self.own(result)

    def own(self, result: Any) -> Any:
        """One result of `forward`, in memory that it shares with nothing."""
        if isinstance(result, NdArray) and result.requires_grad:
            raise TypeError(
                f"{self.name}.forward used a tracked array that is not one of its inputs, whose gradient would be "
                "lost; pass that array as an input"
            )
        if result is None or isinstance(result, tuple):
            raise TypeError(f"{self.name}.forward must return an array or a flat tuple of arrays, not {result!r}")
        y = asarray(result.data if isinstance(result, NdArray) else result)
        return y.data.copy("K") if is_borrowed(y) else y.data if y.ndim else y.data[()]

    @property
    def has_jvp(self) -> bool:
        return getattr(self.function.jvp, "__func__", None) is not Function.jvp

    def run(self, rule: Callable[..., Any], call: Call, *values: Value) -> Any:
        """Run one of the user's rules, on NdArrays if it is being recorded and on plain arrays otherwise."""
        call.function, call.stack = self.function, _copy_arrays(call.stack)
        if is_grad_enabled():
            self.check_stack(call.stack)
            return rule(call, *map_leaves(private_copy, values))  # it may write to them
        call.inputs, call.output = map_leaves(lambda x: read_only(plain(x)), (call.inputs, call.output))
        values = map_leaves(lambda x: private_copy(plain(x)), values)
        if not mode.get().follows_values:
            return rule(call, *values)
        with running(EAGER):
            return rule(call, *values)

    def tangents(self, call: Call, moving: Sequence[Value]) -> tuple[NdArray, ...]:
        """What the user's `jvp` gives, checked."""
        result = self.run(self.function.jvp, call, *moving)
        shapes: Any = call.shape if call.shape and isinstance(call.shape[0], tuple) else [call.shape]
        given = [t if t is None else asarray(t) for t in (result if isinstance(result, tuple) else [result])]
        if result is None or any(t is not None and t.shape != shape for t, shape in zip(given, shapes)):
            raise ValueError(f"{self.name}.jvp must return a tangent in the shape of each output, got {result!r}")
        return tuple(asarray(np.zeros(shape)) if t is None else t.copy("K") for t, shape in zip(given, shapes))

    def backward(self, call: Call, grad: Value) -> Any:
        result = self.run(self.function.backward, call, grad)
        name, count = f"{self.name}.backward", len(call.parents)
        grads = list(result) if isinstance(result, tuple) or (isinstance(result, list) and count > 1) else [result]
        if len(grads) != count:
            raise ValueError(f"{name} returned {len(grads)} gradients for {count} inputs")
        if result is None:
            raise TypeError(f"{name} returned nothing; to give its input no gradient, return (None,)")
        return tuple(
            None if parent is None or g is None else self.checked(asarray(g), position, call, grad)
            for position, (parent, g) in enumerate(zip(call.parents, grads))
        )

    def checked(self, g: NdArray, position: int, call: Call, arrived: Value) -> Value:
        """A gradient that the rule returned, in a form that the walk will not write to."""
        name, shape = f"{self.name}.backward", call.input_shape(position)
        if g.ndim < len(shape) or any(mine not in (1, given) for mine, given in zip(shape[::-1], g.shape[::-1])):
            raise ValueError(f"{name} returned shape {g.shape} for input {position}, which has shape {shape}")
        if not is_grad_enabled():
            return g.copy("K") if call.is_recorded else read_only(unwrap(g))
        if any(a.requires_grad for a in leaves(arrived)) and not g.requires_grad and rarely(g != 0):
            raise RuntimeError(
                f"{name} left the tape, so its result cannot be differentiated again. Compute it from `grad`, "
                "`call.inputs` and `call.output` themselves, and not from their .data"
            )
        return g.copy("K")

    def check_stack(self, stack: list[Any]) -> None:
        def may_vary(item: object) -> bool:
            if isinstance(item, np.ndarray | np.generic | NdArray):
                return item.dtype.kind in "fc"
            return isinstance(item, float | complex) and not any(item is x for x in vars(self.function).values())

        if not self.function.constant_stack and any(map(may_vary, leaves(stack))):
            raise RuntimeError(
                f"{self.name} pushed floats on call.stack, and a higher derivative cannot see through them. "
                "Compute them in backward from call.inputs and call.output or, if they do not vary with the inputs, "
                "set constant_stack = True"
            )


def _copy_arrays(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return item.copy("K")
    if type(item) in (list, tuple):
        return type(item)(map(_copy_arrays, item))
    if type(item) is dict:
        return {key: _copy_arrays(value) for key, value in item.items()}
    return item
