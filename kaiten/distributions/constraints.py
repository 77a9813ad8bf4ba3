"""The sets in which parameters and values must lie."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ..support.types import ArrayLike

__all__ = [
    "Constraint",
    "boolean",
    "independent",
    "integer_interval",
    "interval",
    "lower_cholesky",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]


@dataclasses.dataclass(frozen=True)
class Constraint:
    """`check(x)` says of each event, which spans the last `event_dim` axes of `x`, whether it is `what` it must be."""

    what: str
    check: Callable[[Any], Any] = dataclasses.field(repr=False)
    event_dim: int = 0
    is_discrete: bool = False


def interval(lower_bound: ArrayLike, upper_bound: ArrayLike) -> Constraint:
    """With both bounds."""
    are_numbers = np.isscalar(lower_bound) and np.isscalar(upper_bound)
    what = f"in [{lower_bound}, {upper_bound}]" if are_numbers else "between its bounds"
    return Constraint(what, lambda x: (x >= lower_bound) & (x <= upper_bound))


def integer_interval(lower_bound: ArrayLike, upper_bound: ArrayLike) -> Constraint:
    """With both bounds."""
    within = interval(lower_bound, upper_bound)
    return Constraint(f"an integer {within.what}", lambda x: within.check(x) & (np.floor(x) == x), is_discrete=True)


def independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    """The same, for events that span this many more axes."""
    base, axes = base_constraint, tuple(range(-reinterpreted_batch_ndims, 0))
    return dataclasses.replace(base, check=lambda x: base.check(x).all(axes), event_dim=base.event_dim + len(axes))


def _is_simplex(x: Any) -> Any:
    return (x >= 0).all(-1) & (abs(x.sum(-1, dtype=np.float64) - 1) < 1e-6)


def _is_factor(a: Any) -> Any:
    return (np.triu(a, 1) == 0).all((-2, -1)) & (np.linalg.diagonal(a) > 0).all(-1)


def _is_definite(a: Any) -> Any:
    is_symmetric = np.isclose(a, a.mT, atol=1e-6).all((-2, -1))
    return is_symmetric & (np.linalg.eigvalsh(np.where(np.isfinite(a), a, 0).astype(np.float64)) > 0).all(-1)


real = Constraint("a number", lambda x: x == x)
real_vector = independent(real, 1)
positive = Constraint("positive", lambda x: x > 0)
nonnegative = Constraint("0 or more", lambda x: x >= 0)
unit_interval = interval(0, 1)
boolean = Constraint("0 or 1", lambda x: (x == 0) | (x == 1), is_discrete=True)
nonnegative_integer = dataclasses.replace(integer_interval(0, np.inf), what="an integer, 0 or more")
one_hot = Constraint("all 0 but for one 1", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), 1, is_discrete=True)
simplex = Constraint("chances that sum to 1", _is_simplex, 1)
lower_cholesky = Constraint("lower triangular, with a positive diagonal", _is_factor, 2)
positive_definite = Constraint("symmetric and positive definite", _is_definite, 2)
