"""The members of a Tensor that concern the tape."""

from __future__ import annotations

from typing import Any

from ..core import views
from ..core.access import maker, unwrap
from ..core.array import NdArray
from ..core.recording import no_grad, recording
from . import _modes  # noqa: F401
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


def _grad(self: Tensor) -> Any:
    return box(self._x.grad) if _is_leaf(self) or "retains_grad" in vars(self) else None


def _set_grad(self: Tensor, grad: Tensor | None) -> None:
    if grad is None or unwrap(grad._x) is not self._x.grad:  # else it is the second half of `p.grad *= scale`
        self._x.grad = unbox(grad)


def retain_grad(self: Tensor) -> None:
    if not self._x.requires_grad:
        raise RuntimeError("retain_grad: this tensor does not require grad")
    if not _is_leaf(self):
        vars(self)["retains_grad"] = True


@offer()
def _detach(input: NdArray) -> NdArray:
    return input.detach()


def _set_data(self: Tensor, value: Tensor) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f".data must be a tensor, got {type(value).__name__}")
    if unwrap(value._x) is unwrap(self._x):  # the second half of `p.data -= step`
        return
    if _is_leaf(self):
        views.share_data(self._x, value._x)
    elif (value.shape, value.dtype) == (self.shape, self.dtype):  # new numbers with the old history
        with recording():
            changed = self._x.copy("K")
        with no_grad():
            changed[...] = value._x
        self._x = changed
    else:
        lacks("a change of shape or dtype through the .data of a tensor that is no leaf")


def backward(self: Tensor, gradient: Tensor | None = None, retain_graph: bool | None = None) -> None:
    self._x.backward(unbox(gradient), bool(retain_graph))


for _method in requires_grad_, retain_grad, backward:
    enter(_method, _method.__name__, function=False)
for _name, _property in dict(
    requires_grad=property(lambda self: self._x.requires_grad, requires_grad_),  # type: ignore[arg-type]
    is_leaf=property(_is_leaf),
    grad=property(_grad, _set_grad),
    data=property(lambda self: box(self._x.detach()), _set_data),
    retains_grad=False,
).items():
    enter(_property, _name, function=False)
