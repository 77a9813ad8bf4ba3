"""`Function`: a program's own forward and backward.

`forward` runs on the program's tensors, off the tape. A kaiten Function then joins its results to its inputs.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import function as kaiten
from ...core.access import on_tape
from ...core.array import NdArray
from ...core.interpreter import mode
from ...core.recording import is_grad_enabled, no_grad
from ...core.tape import Call
from ...support import trees
from .._paths import missing
from .._sparse import SparseTensor, sparse_at
from .._tensor import Tensor, box, lacks, unbox
from .._writing import overwrite

__getattr__ = missing(__name__)


class FunctionCtx:
    needs_input_grad: tuple[bool, ...] = ()
    saved_tensors: tuple[Any, ...] = ()
    _constant: tuple[Tensor, ...] = ()
    _dirty: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        if odd := [x for x in tensors if not isinstance(x, Tensor | None)]:
            raise TypeError(f"save_for_backward: needs tensors, got a {type(odd[0]).__name__}; make that an attribute")
        self.saved_tensors = tensors

    @property
    def saved_variables(self) -> tuple[Any, ...]:
        return self.saved_tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._constant = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        self._dirty = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """False lets `backward` be given None for zeros. It is given the zeros all the same."""


class _Place(int):
    """Stands for a kept tensor: its position among the inputs of a call, followed by the outputs."""

    named: Any = None  # the indices of a sparse one

    def tensor(self, values: list[NdArray]) -> Any:
        return box(values[self]) if self.named is None else sparse_at(values[self], self.named)


def _replaced(tree: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if type(tree) in (list, tuple):
        return type(tree)(_replaced(branch, kind, replace) for branch in tree)
    if type(tree) is dict:
        return {key: _replaced(branch, kind, replace) for key, branch in tree.items()}
    return replace(tree) if isinstance(tree, kind) else tree


class _Joint(kaiten.Function):
    """One use of a Function. Its inputs are the results that `forward` gave, the arguments, and what else was kept."""

    keeps_output = False

    def __init__(self, cls: type[Function], ctx: Any, args: tuple[Any, ...], results: tuple[Any, ...], live: list[int]):
        self.cls, self.ctx, self.live = cls, ctx, live
        self.are_tensors = [isinstance(x, Tensor) for x in args]
        self.forms = [(y._x.shape, y._x.dtype) if isinstance(y, Tensor) else None for y in results]
        tensors = [x for x in args if isinstance(x, Tensor)]
        self.inputs = [results[i]._x.detach() for i in live] + [x._x for x in tensors]
        places = {id(x): k for k, x in enumerate(tensors, len(live))}
        for k, i in enumerate(live, -len(live)):
            if id(results[i]) not in places or id(results[i]) in map(id, ctx._dirty):
                places[id(results[i])] = k

        def place(x: Tensor) -> Any:
            if id(x) not in places:
                if x._x.requires_grad:  # `backward` may go through a tape that `forward` made
                    return x
                places[id(x)] = len(self.inputs)
                self.inputs.append(x._x)
            self.keeps_output |= places[id(x)] < 0
            spot = _Place(places[id(x)])
            if isinstance(x, SparseTensor):
                spot.named = x._named
            return spot

        # A replay or a batch has other numbers, so there every tensor on `ctx` has to come through the call.
        ctx._constant = ctx._dirty = ()
        self.is_followed = mode.get().follows_values
        names = [*vars(ctx)] if self.is_followed else ["saved_tensors"]
        self.kept = {name: _replaced(getattr(ctx, name), Tensor, place) for name in names}
        vars(ctx).update(self.kept)

    @property
    def name(self) -> str:
        return self.cls.__name__

    def forward(self, call: Call, *inputs: Any, **_: Any) -> Any:
        return inputs[: len(self.live)] if len(self.live) > 1 else inputs[0]

    def backward(self, call: Call, grad: Any) -> Any:
        values = [x if isinstance(x, NdArray) else on_tape(x, parent) for x, parent in zip(call.inputs, call.parents)]
        values += trees.leaves(call.output)
        ctx = copy.copy(self.ctx) if self.is_followed else self.ctx
        vars(ctx).update(_replaced(self.kept, _Place, lambda place: place.tensor(values)))
        ctx._inputs, arrived = values, dict(zip(self.live, trees.leaves(grad)))
        try:
            given = (arrived[i] if i in arrived else form and np.zeros(*form) for i, form in enumerate(self.forms))
            grads = self.cls.backward(ctx, *map(box, given))
        finally:
            vars(ctx).update(self.kept, _inputs=())
        grads = self.checked([*grads] if isinstance(grads, tuple | list) else [grads])
        return (*[None] * len(self.live), *grads, *[None] * (len(call.parents) - len(self.live) - len(grads)))

    def checked(self, grads: list[Any]) -> list[Any]:
        """The gradients of the arguments that are tensors."""
        count = len(self.are_tensors)
        if len(grads) < count or any(g is not None for g in grads[count:]):
            raise RuntimeError(f"{self.name}.backward returned {len(grads)} gradients for {count} arguments")
        for position, (g, is_tensor) in enumerate(zip(grads, self.are_tensors)):
            if g is not None and not is_tensor:
                raise RuntimeError(f"{self.name}.backward must return None for argument {position}, which is no tensor")
            if not isinstance(g, Tensor | None):
                raise TypeError(f"{self.name}.backward must return tensors or None, got a {type(g).__name__}")
        return [unbox(g) for g, is_tensor in zip(grads, self.are_tensors) if is_tensor]


class Function:
    generate_vmap_rule = False  # any Function can be mapped

    def __init_subclass__(cls) -> None:
        # A class of its own is not taken for the library's, so `kt.compile` looks at what its objects hold.
        cls._joint = type(cls.__name__, (_Joint,), {})

    _joint: type[_Joint]

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Function needs a static method forward")

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise NotImplementedError("a Function needs a static method backward, if a gradient is to go through it")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a Function is not called; write {type(self).__name__}.apply(...)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        ctx, setup = FunctionCtx(), getattr(cls, "setup_context", None)
        if setup:
            (bound := inspect.signature(cls.forward).bind(*args, **kwargs)).apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            lacks(f"keyword arguments to {cls.__name__}.apply")
        ctx.needs_input_grad = tuple(isinstance(x, Tensor) and x._x.requires_grad for x in args)
        with no_grad():
            result = cls.forward(*args) if setup else cls.forward(ctx, *args)
            if setup:
                setup(ctx, args, result)
        results, dirty = result if isinstance(result, tuple) else (result,), set(map(id, ctx._dirty))
        floats = [i for i, y in enumerate(results) if isinstance(y, Tensor) and y._x.dtype.kind in "fc"]
        live = [i for i in floats if not any(results[i] is y for y in ctx._constant)]
        outputs = [box(y._x.detach()) if i in floats and id(y) not in dirty else y for i, y in enumerate(results)]
        if live and is_grad_enabled() and any(ctx.needs_input_grad):
            joint = cls._joint(cls, ctx, args, results, live)
            for i, y in zip(live, trees.leaves(joint(*vars(joint).pop("inputs")))):
                outputs[i] = overwrite(results[i], y, cls.__name__) if id(results[i]) in dirty else box(y)
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


class InplaceFunction(Function):
    pass


class _Final(Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        return args[0]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("a backward that is marked @once_differentiable cannot be differentiated")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(backward)
    def run(ctx: Any, *arrived: Any) -> Any:
        grads = no_grad(backward)(ctx, *arrived)
        return _replaced(grads, Tensor, lambda g: _Final.apply(g, *arrived, *map(box, ctx._inputs)))

    return run
