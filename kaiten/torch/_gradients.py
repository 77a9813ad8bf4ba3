"""The members of a Tensor that concern the tape."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from ..core import views
from ..core.access import maker, set_grad, unwrap
from ..core.array import NdArray
from ..core.recording import no_grad, recording
from . import _passes
from ._accumulated import gradient_of, replacing_data, set_gradient
from ._nodes import node_of
from ._tables import enter, offer
from ._tensor import Tensor, box, lacks, unbox


def _is_leaf(self: Tensor) -> bool:
    return (call := maker(self._x)) is None or not call.parents


def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    if not _is_leaf(self) and not requires_grad:
        raise RuntimeError("requires_grad can be turned off only for a leaf; use .detach()")
    if requires_grad and self._x.dtype.kind not in "fc":
        raise RuntimeError(f"only tensors of floats or complex numbers can require gradients, and not {self.dtype}")
    self._x.requires_grad = requires_grad
    return self


def _grad(self: Tensor) -> Tensor | None:
    if _is_leaf(self) or "retains_grad" in vars(self):
        return gradient_of(self._x)
    warnings.warn("only a leaf tensor gets a .grad, unless you call .retain_grad() on it before backward", stacklevel=2)
    return None


def _set_grad(self: Tensor, grad: Tensor | None) -> None:
    if grad is not None and not _is_leaf(self):
        retain_grad(self)
    set_gradient(self._x, grad)


def retain_grad(self: Tensor) -> None:
    if not self._x.requires_grad:
        raise RuntimeError("retain_grad: this tensor does not require grad")
    if not _is_leaf(self) and "retains_grad" not in vars(self):
        vars(self)["retains_grad"] = True
        set_grad(self._x, None)  # kaiten gives one to any array that is held


def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> Any:
    return self._x.register_hook(lambda grad: unbox(hook(box(grad))))


def detach_(self: Tensor) -> Tensor:
    if _is_leaf(self):
        self._x.requires_grad = False
    else:
        self._x = self._x.detach()
    return self


@offer()
def _detach(input: NdArray) -> NdArray:
    return input.detach()


def _set_data(self: Tensor, value: Tensor) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f".data must be a tensor, got {type(value).__name__}")
    if unwrap(value._x) is unwrap(self._x):  # the second half of `p.data -= step`
        return
    if _is_leaf(self):
        replacing_data(self, lambda: views.share_data(self._x, value._x))
    elif (value.shape, value.dtype) == (self.shape, self.dtype):  # new numbers with the old history
        with recording():
            changed = self._x.copy("K")
        with no_grad():
            changed[...] = value._x
        self._x = changed
    else:
        lacks("a change of shape or dtype through the .data of a tensor that is no leaf")


def backward(
    self: Tensor, gradient: Any = None, retain_graph: Any = None, create_graph: bool = False, inputs: Any = None
) -> None:
    _passes.backward(self, gradient, retain_graph, create_graph, inputs)


for _method in requires_grad_, retain_grad, register_hook, detach_, backward:
    enter(_method, _method.__name__, function=False)
for _name, _property in dict(
    requires_grad=property(lambda self: self._x.requires_grad, requires_grad_),  # type: ignore[arg-type]
    is_leaf=property(_is_leaf),
    grad=property(_grad, _set_grad, lambda self: _set_grad(self, None)),
    _grad=property(_grad, _set_grad),
    grad_fn=property(lambda self: None if _is_leaf(self) else node_of(maker(self._x))),
    data=property(lambda self: box(self._x.detach()), _set_data),
    retains_grad=False,
).items():
    enter(_property, _name, function=False)
