"""Turns a function of NdArrays, written with PyTorch's parameters, into PyTorch's function and methods.

    @offer(in_place=True)
    def _lerp(input, end, weight): ...    # torch.lerp, Tensor.lerp and Tensor.lerp_

Such a function sees its arguments as `unbox` gives them. `out=`, and `axis` for `dim`, are dealt with here.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ..support.interrupts import quietly
from ._paths import missing as missing
from ._tensor import Tensor, box, unbox
from ._writing import overwrite, store

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Any] = {}  # what `torch` itself holds
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}


class Error(RuntimeError, ValueError):
    """kaiten's ValueError, which a program written for PyTorch expects to be a RuntimeError."""


def reraise(error: ValueError) -> NoReturn:
    if type(error) is not ValueError:
        raise error
    raise Error(*error.args).with_traceback(error.__traceback__) from None


def mirror(function: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
    """`function`, for Tensors. Where it returns its first argument, so does this."""
    name = name or function.__name__.lstrip("_")
    if inspect.isfunction(function) and function.__module__.startswith(__package__):
        function.__qualname__ = f"kaiten.torch.{name}"  # for Python's complaints about arguments

    @functools.wraps(function, updated=())
    def mirrored(*args: Any, **kwargs: Any) -> Any:
        given, out = [x._x if type(x) is Tensor else unbox(x) for x in args], None
        if kwargs:
            out, own = kwargs.pop("out", None), _parameters(function)
            kwargs = {key if key in own else _SYNONYMS.get(key, key): unbox(value) for key, value in kwargs.items()}
        try:
            result = quietly(function, *given, **kwargs)
            if out is not None:
                return store(out, result, name)
        except ValueError as error:
            reraise(error)
        return args[0] if given and result is given[0] and isinstance(args[0], Tensor) else box(result)

    mirrored.__name__ = mirrored.__qualname__ = name
    return mirrored


@functools.cache
def _parameters(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)


def writing(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """The in-place form of a function of Tensors."""

    def written(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(input, *args, **kwargs)
        return result if result is NotImplemented else overwrite(input, result._x, name)

    written.__name__ = written.__qualname__ = name
    return written


def enter(
    thing: Any, *names: str, function: bool = True, method: bool = True, in_place: bool = False
) -> Callable[..., Any]:
    """Give a function of Tensors these names in `torch` and on Tensor, and with `in_place` their forms with `_`."""
    forms = dict.fromkeys(names, thing)
    forms |= {f"{name}_": writing(thing, f"{name}_") for name in names if in_place}
    for name, form in forms.items():
        if function:
            FUNCTIONS[name] = form
            form.__module__ = __package__  # where pickle will look for it
        if method:
            setattr(Tensor, name, form)
    return thing  # type: ignore[no-any-return]


def offer(*synonyms: str, function: bool = True, method: bool = True, in_place: bool = False) -> Callable[[F], F]:
    """`enter` the decorated function of NdArrays under its name, less a leading `_`. It stays as it is, for others."""

    def register(f: F) -> F:
        mirrored = mirror(f)
        enter(mirrored, mirrored.__name__, *synonyms, function=function, method=method, in_place=in_place)
        return f

    return register
