"""The sets in which parameters and values must lie."""

from __future__ import annotations

from typing import Any

from ...distributions import constraints as _own
from .._paths import missing
from .._tensor import box, unbox


class Constraint:
    is_discrete, event_dim = False, 0

    def check(self, value: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no check method")


class Mirrored(Constraint):
    def __init__(self, inner: _own.Constraint) -> None:
        self._inner, self.is_discrete, self.event_dim = inner, inner.is_discrete, inner.event_dim

    def check(self, value: Any) -> Any:
        return box(self._inner.check(unbox(value)))

    def __repr__(self) -> str:
        return f"Constraint({self._inner.what})"


def interval(lower_bound: Any, upper_bound: Any) -> Constraint:
    return Mirrored(_own.interval(unbox(lower_bound), unbox(upper_bound)))


def integer_interval(lower_bound: Any, upper_bound: Any) -> Constraint:
    return Mirrored(_own.integer_interval(unbox(lower_bound), unbox(upper_bound)))


def greater_than(lower_bound: Any) -> Constraint:
    return Mirrored(_own.Constraint(f"above {lower_bound}", lambda x: x > unbox(lower_bound)))


def greater_than_eq(lower_bound: Any) -> Constraint:
    return Mirrored(_own.Constraint(f"{lower_bound} or more", lambda x: x >= unbox(lower_bound)))


def less_than(upper_bound: Any) -> Constraint:
    return Mirrored(_own.Constraint(f"below {upper_bound}", lambda x: x < unbox(upper_bound)))


def independent(base_constraint: Any, reinterpreted_batch_ndims: int) -> Constraint:
    base = base_constraint
    inner = _own.Constraint(repr(base), lambda x: unbox(base.check(box(x))), base.event_dim, base.is_discrete)
    return Mirrored(_own.independent(inner, reinterpreted_batch_ndims))


globals().update({name: Mirrored(x) for name, x in vars(_own).items() if isinstance(x, _own.Constraint)})
__all__ = [*_own.__all__, "greater_than", "greater_than_eq", "less_than"]
__getattr__ = missing(__name__)
