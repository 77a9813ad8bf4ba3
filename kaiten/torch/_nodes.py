"""`grad_fn`: a call on the tape, under the name that PyTorch has for its like."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from ..core.outputs import Output
from ..core.tape import Call
from ..guards.user_function import Checked
from ._tensor import box

_NAMES = dict(
    subtract="Sub", multiply="Mul", divide="Div", power="Pow", negative="Neg", absolute="Abs", mat_mul="Mm",
    linear="Addmm", reshape="View", get_item="Slice", set_item="Copy", copy="Clone", concatenate="Cat", clip="Clamp",
    broadcast_to="Expand", cross_entropy="NllLoss",
)  # fmt: skip

_nodes: weakref.WeakValueDictionary[int, Node] = weakref.WeakValueDictionary()  # by the id of the call that each holds


class Node:
    def __init__(self, call: Call) -> None:
        self._call, self.metadata = call, dict[Any, Any]()

    def name(self) -> str:
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return tuple((node_of(parent) if parent else None, _position(parent)) for parent in self._call.parents)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"


class AccumulateGrad(Node):
    def name(self) -> str:
        return "torch::autograd::AccumulateGrad"

    @property
    def variable(self) -> Any:
        return box(self._call.holder and self._call.holder())


@functools.cache
def _class_named(name: str) -> type[Node]:
    return type(name, (Node,), {})


def _position(call: Call | None) -> int:
    return call.function.position if call and type(call.function) is Output else 0


def _kind(function: Any) -> type[Node]:
    if function is None:
        return AccumulateGrad
    if isinstance(function, Checked):
        return _class_named(f"{function.name}Backward")
    return _class_named(f"{_NAMES.get(function.name) or function.name.title().replace('_', '')}Backward0")


def node_of(call: Any) -> Node:
    call = call.parents[0] if type(call.function) is Output else call
    return _nodes.setdefault(id(call), _kind(call.function)(call))
