"""Derivatives of a function at a point, from kaiten's transforms. `vectorize` changes no result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...core.recording import recording
from .. import func as transforms
from .._paths import missing
from .._tensor import Tensor, lacks

__getattr__ = missing(__name__)

Func = Callable[..., Any]


def _spread(inputs: Any, strict: bool) -> tuple[tuple[Any, ...], Any]:
    """The arguments, and their `argnums`."""
    if strict:
        lacks("strict=True in autograd.functional")
    if not all(isinstance(x, Tensor) for x in (inputs if isinstance(inputs, tuple) else [inputs])):
        raise TypeError(f"the inputs must be a tensor or a tuple of tensors, got {type(inputs).__name__}")
    return (inputs, tuple(range(len(inputs)))) if isinstance(inputs, tuple) else ((inputs,), 0)


def _or_one(v: Any, like: Any) -> Any:
    if v is None and not (isinstance(like, Tensor) and like._x.size == 1):
        raise RuntimeError("v can be left out only where it would be a single number")
    return like.new_ones(like.shape) if v is None else v


def _along(strategy: str) -> Any:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f'the strategy must be "reverse-mode" or "forward-mode", got {strategy!r}')
    return transforms.jacrev if strategy == "reverse-mode" else transforms.jacfwd


def jacobian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    args, argnums = _spread(inputs, strict)
    with recording(create_graph):
        return _along(strategy)(func, argnums)(*args)


def hessian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    slope = transforms.grad(func, _spread(inputs, strict)[1])
    return jacobian(slope, inputs, create_graph, strategy=outer_jacobian_strategy)


def vjp(func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    args, _ = _spread(inputs, strict)
    with recording(create_graph):
        y, pullback = transforms.vjp(func, *args)
        grads = pullback(_or_one(v, y))
    return y, grads if isinstance(inputs, tuple) else grads[0]


def jvp(func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    with recording(create_graph):
        return transforms.jvp(func, _spread(inputs, strict)[0], _spread(_or_one(v, inputs), strict)[0])


def vhp(func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    args, argnums = _spread(inputs, strict)
    with recording(create_graph):
        _, pullback, y = transforms.vjp(transforms.grad_and_value(func, argnums), *args, has_aux=True)
        products = pullback(_or_one(v, inputs))
    return y, products if isinstance(inputs, tuple) else products[0]


hvp = vhp  # a Hessian is symmetric
