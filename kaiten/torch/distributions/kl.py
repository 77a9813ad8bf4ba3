"""Kullback-Leibler divergences: by a program's own rules, or else by kaiten's."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from ... import distributions
from ...support.interrupts import quietly
from .._paths import missing
from .._tensor import box
from ._built_in import BuiltIn
from ._composed import Independent
from .utils import _sum_rightmost

_RULES: dict[tuple[type, type], Callable[..., Any]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Any], Any]:
    def register(rule: Any) -> Any:
        _RULES[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Any, q: Any) -> Any:
    for pair in filter(_RULES.__contains__, itertools.product(type(p).__mro__, type(q).__mro__)):
        return _RULES[pair](p, q)
    raise NotImplementedError(f"kl_divergence: has no rule for {type(p).__name__} and {type(q).__name__}")


@register_kl(BuiltIn, BuiltIn)
def _of_built_in(p: BuiltIn, q: BuiltIn) -> Any:
    return box(quietly(distributions.kl_divergence, p._inner, q._inner))


@register_kl(Independent, Independent)
def _of_independent(p: Independent, q: Independent) -> Any:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: has no rule for Independents that take different numbers of axes")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


__all__ = ["kl_divergence", "register_kl"]
__getattr__ = missing(__name__)
