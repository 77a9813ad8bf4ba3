"""A class for each of kaiten's distributions, whose instances hold one as `_inner`."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any

from ... import distributions
from ...core.array import NdArray
from ...support.interrupts import quietly
from .._dtypes import as_float
from .._tensor import Size, box, unbox
from .constraints import Mirrored
from .distribution import Distribution
from .utils import as_tensors


class BuiltIn(Distribution):
    _inner: Any

    def __getattr__(self, name: str) -> Any:
        """The parameters, in whichever form they were given."""
        if "_inner" not in vars(self) or (not hasattr(type(self._inner), name) and name not in vars(self._inner)):
            raise AttributeError(f"kaiten.torch's {self._title} has no attribute {name!r}", name=name, obj=self)
        value = getattr(self._inner, name)
        return Size(value) if name == "param_shape" else box(value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.arg_constraints and "_inner" in vars(self):
            self._inner = copy.copy(self._inner)
            setattr(self._inner, name, unbox(value))
        else:
            super().__setattr__(name, value)

    def _parameters(self) -> dict[str, Any]:
        return box(self._inner._parameters())  # type: ignore[no-any-return]

    def _hold_inner(self, inner: Any) -> None:
        self._inner, self._validate_args = inner, inner._validate_args
        self._batch_shape, self._event_shape = Size(inner.batch_shape), Size(inner.event_shape)

    @property
    def support(self) -> Any:
        return Mirrored(self._inner.support)

    def expand(self, batch_shape: Sequence[int]) -> Any:
        (new := copy.copy(self))._hold_inner(self._inner.expand(tuple(batch_shape)))
        return new


def _method(name: str) -> Any:
    def method(self: BuiltIn, *args: Any, **kwargs: Any) -> Any:
        return box(quietly(getattr(self._inner, name), *unbox(args), **unbox(kwargs)))

    method.__name__ = method.__qualname__ = name
    return method


for _name in "sample", "rsample", "log_prob", "cdf", "icdf", "entropy", "enumerate_support":
    setattr(BuiltIn, _name, _method(_name))
for _name in "mean", "mode", "variance", "stddev":
    setattr(BuiltIn, _name, property(lambda self, name=_name: box(quietly(getattr, self._inner, name))))  # type: ignore[misc]


def _mirrored(kind: Any) -> type:
    signature = inspect.signature(kind.__init__)

    def __init__(self: BuiltIn, *args: Any, **kwargs: Any) -> None:
        (bound := signature.bind(self, *args, **kwargs)).apply_defaults()
        given = {name: x for name, x in [*bound.arguments.items()][1:] if x is not None}
        names = [name for name in given if name in kind.arg_constraints]
        arrays: list[NdArray] = [as_float(x._x) for x in as_tensors(*[given[name] for name in names])]
        self._hold_inner(kind(**{"validate_args": self._validate_args} | unbox(given) | dict(zip(names, arrays))))

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    members = {name: getattr(kind, name) for name in ("has_rsample", "has_enumerate_support")}
    members |= dict(arg_constraints={name: Mirrored(each) for name, each in kind.arg_constraints.items()})
    members |= dict(__init__=__init__, __module__=__package__, __doc__=f"See `kaiten.distributions.{kind.__name__}`.")
    return type(kind.__name__, (BuiltIn,), members)


DISTRIBUTIONS = {
    name: _mirrored(kind)
    for name in distributions.__all__
    if getattr(kind := getattr(distributions, name), "arg_constraints", None)
}
