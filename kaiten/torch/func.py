"""`torch.func`: kaiten's transforms, with Tensors going in and coming out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.array import NdArray
from ..nn.functional_call import functional_call as _functional_call
from ..support import trees
from ..transforms import derivatives, jacobians, mapping
from ._paths import missing
from ._tables import reraise
from ._tensor import box, lacks

__all__ = [
    "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "stack_module_state", "vjp",
    "vmap",
]  # fmt: skip
__getattr__ = missing(__name__)

Func = Callable[..., Any]


def _boxed(tree: Any) -> Any:
    return trees.map_leaves(lambda x: box(x) if isinstance(x, NdArray | np.ndarray | np.generic) else x, tree)


def _on_arrays(func: Func) -> Func:
    return lambda *arrays: trees.unboxed(func(*_boxed(arrays)))


def _on_tensors(func: Func, *args: Any) -> Any:
    try:
        return _boxed(func(*trees.unboxed(args)))
    except ValueError as error:
        reraise(error)


def _derivative(transform: Func, name: str, func: Func, argnums: Any, has_aux: bool) -> Func:
    derivatives.check_callable(name, func)

    def derived(*args: Any, **kwargs: Any) -> Any:
        partial, xs = derivatives.chosen(name, func, argnums, args, kwargs)
        if odd := [x for x in trees.leaves(xs) if not (isinstance(x, NdArray) and x.dtype.kind in "fc")]:
            raise RuntimeError(f"{name}: can differentiate only with respect to tensors of floats, got {box(odd[0])!r}")
        numbers = tuple(range(len(xs))) if isinstance(argnums, Sequence) else 0
        return _on_tensors(transform(_on_arrays(partial), numbers, has_aux), *xs)

    return derived


def _unchunked(chunk_size: int | None) -> None:
    if chunk_size is not None:
        lacks("chunk_size")


def grad(func: Func, argnums: Any = 0, has_aux: bool = False) -> Func:
    return _derivative(derivatives.grad, "grad", func, argnums, has_aux)


def grad_and_value(func: Func, argnums: Any = 0, has_aux: bool = False) -> Func:
    both = _derivative(derivatives.value_and_grad, "grad_and_value", func, argnums, has_aux)
    return lambda *args, **kwargs: both(*args, **kwargs)[::-1]


def jacrev(func: Func, argnums: Any = 0, *, has_aux: bool = False, chunk_size: int | None = None) -> Func:
    _unchunked(chunk_size)
    return _derivative(functools.partial(jacobians.jacobian, mode="reverse"), "jacrev", func, argnums, has_aux)


def jacfwd(func: Func, argnums: Any = 0, has_aux: bool = False) -> Func:
    return _derivative(functools.partial(jacobians.jacobian, mode="forward"), "jacfwd", func, argnums, has_aux)


def hessian(func: Func, argnums: Any = 0) -> Func:
    return _derivative(jacobians.hessian, "hessian", func, argnums, False)


def vjp(func: Func, *primals: Any, has_aux: bool = False) -> Any:
    y, pullback, *aux = _on_tensors(functools.partial(derivatives.vjp, _on_arrays(func), has_aux=has_aux), *primals)
    return y, functools.partial(_on_tensors, pullback), *aux


def jvp(func: Func, primals: Any, tangents: Any, *, has_aux: bool = False) -> Any:
    return _on_tensors(derivatives.jvp, _on_arrays(func), primals, tangents, has_aux)


def vmap(
    func: Func, in_dims: Any = 0, out_dims: Any = 0, randomness: str = "error", *, chunk_size: int | None = None
) -> Func:
    _unchunked(chunk_size)
    derivatives.check_callable("vmap", func)

    def mapped(*args: Any, **kwargs: Any) -> Any:  # keyword arguments are not mapped
        one = _on_arrays(functools.partial(func, **kwargs))
        return _on_tensors(mapping.vmap(one, in_dims, out_dims, randomness=randomness), *args)

    return mapped


def functional_call(
    module: Any,
    parameter_and_buffer_dicts: Any,
    args: Any = None,
    kwargs: Any = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    if not tie_weights:
        lacks("tie_weights=False")
    given = parameter_and_buffer_dicts
    merged = given if isinstance(given, Mapping) else {name: x for each in given for name, x in each.items()}
    own = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
    supplied = {id(own.get(name)) for name in merged}
    if strict and (absent := [name for name, x in own.items() if id(x) not in supplied]):
        raise RuntimeError(f"functional_call: the keys {absent} are missing")
    return _functional_call(module, merged, () if args is None else args, kwargs)


def stack_module_state(models: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("stack_module_state: needs one or more models, all of one class and in one mode")

    def stacked(states: list[dict[str, Any]]) -> dict[str, Any]:
        return {
            name: box(np.stack([state[name]._x.detach() for state in states])).requires_grad_(first.requires_grad)
            for name, first in states[0].items()
        }

    return stacked([dict(m.named_parameters()) for m in models]), stacked([dict(m.named_buffers()) for m in models])
