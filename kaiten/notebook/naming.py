"""What to call the arrays on a tape: as the student does, wherever that can be found out."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.access import last_maker, unwrap
from ..core.array import NdArray
from ..core.tape import Call
from ..nn import Module
from ..support.lines import users_frame
from ..support.scope import ScopeNames
from ..support.trees import Box
from .notes import SMALL, End, scope_of

_ROLES = dict(labels="labels", target="target", indices="indices", keep="mask", condition="condition", draws="draws")


def holder(call: Call) -> NdArray | None:
    return call.holder() if call.holder else None


def parameters_of(op: Any) -> list[str]:
    """What the op's own rule calls its inputs."""
    listed = [*inspect.signature(op.forward).parameters.values()][1:]
    return [p.name for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD]


class Names(ScopeNames):
    """An array's `.name` comes first, then its place in a model, and then a variable of the calling code."""

    def __init__(self) -> None:
        super().__init__()
        self.variables: dict[Any, str] = {}  # by a call, or by the form and the content of a constant
        frame = users_frame()
        visible = dict(frame.f_locals)
        visible |= {name: x for name, x in frame.f_globals.items() if name not in visible}
        self.taken = set(visible)
        self.models = {name: x for name, x in visible.items() if issubclass(type(x), Module) and name[:1] != "_"}
        self.settled: dict[Call, str] = {}  # the names that would have been shared
        for name, x in visible.items():
            x = x._x if issubclass(type(x), Box) else x
            if issubclass(type(x), NdArray | np.ndarray) and name.isidentifier() and not name.startswith("_"):
                self.variables.setdefault(_key(x), name)

    def of_call(self, call: Call) -> str | None:
        path = self.names.get(id(holder(call)), "")
        path = f"model.{path}" if path[:1].isdigit() else path  # or in a formula it would read as a number
        return self.settled.get(call) or getattr(call, "label", None) or path or self.variables.get(call)

    def tell_apart(self, calls: Sequence[Call]) -> None:
        """Arrays that share a name are given their model's variable before it, or else a number after it."""
        names = {call: name for call in calls if (name := self.of_call(call))}
        uses, seen = Counter(names.values()), Counter[str]()
        paths = {id(x): f"{name}.{path}" for name, model in self.models.items() for path, x in model._named_arrays()}
        for call, name in names.items():
            if uses[name] > 1:
                seen[name] += 1
                path = paths.get(id(holder(call)))
                self.settled[call] = path if path and path not in uses else f"{name}#{seen[name]}"

    def of_constant(self, end: End, call: Call, position: int) -> str | None:
        """Failing all else, it is named after the part that it plays as this input of `call`."""
        if end.name or end.dtype is None:
            return end.name
        content = id(end.content()) if callable(end.content) else end.content
        if name := self.variables.get((end.shape, end.dtype, content)):
            return name
        role = dict(enumerate(parameters_of(call.function))).get(position)
        return _ROLES.get(role or "") or ("input" if role == "x" and end.shape and scope_of(call) else None)


def _key(x: Any) -> Any:
    if isinstance(x, NdArray) and (call := last_maker(x)):
        return call
    a = unwrap(x) if isinstance(x, NdArray) else x
    return a.shape, a.dtype, np.ndarray.tobytes(a) if a.size <= SMALL else id(a)
