"""Gives one of kaiten's functions PyTorch's parameters: their names, their order, `inplace` and `size_average`."""

from __future__ import annotations

import functools
import inspect
import re
import warnings
from collections.abc import Callable
from typing import Any

from ...core.access import unwrap
from ...core.array import NdArray
from ...support.interrupts import quietly
from ...support.trees import map_leaves
from .._dtypes import default_float
from .._tables import mirror, reraise
from .._tensor import Tensor, box, unbox
from .._writing import overwrite

Function = Callable[..., Any]

_NAMES = dict(x="input", indices="input", axis="dim", keepdims="keepdim", start_axis="start_dim", end_axis="end_dim")
LEGACY = "size_average", "reduce"


def parameter(name: str, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)


def reduction_from(size_average: Any, reduce: Any, reduction: str) -> str:
    """What a loss's two old arguments ask for, if either is given."""
    if size_average is None and reduce is None:
        return reduction
    reduction = "none" if reduce is not None and not reduce else "mean" if size_average in (None, True) else "sum"
    warnings.warn(f"size_average and reduce are old spellings; write reduction={reduction!r}", stacklevel=2)
    return reduction


def _of_integers(op: str, result: Any, inputs: list[NdArray]) -> Any:
    """kaiten makes float64 of integers. PyTorch keeps them integers where it can, and otherwise takes its default."""
    if "softm" in op or any(x.dtype.kind not in "biu" for x in inputs):  # a softmax is told its dtype
        return result
    dtype = inputs[0].dtype if re.search("conv|pool|linear|relu6|hardtanh|threshold", op) else default_float()
    return map_leaves(lambda y: y.astype(dtype) if y.dtype.kind == "f" else y, result)


def respelled(function: Function, order: str | None = None, **names: str) -> Function:
    """`function` for Tensors. `order` lists PyTorch's parameters, and `names` gives PyTorch's name for kaiten's."""
    own = inspect.signature(function).parameters
    theirs = {names.get(key) or _NAMES.get(key, key): key for key in own}
    by_position = [name for name, key in theirs.items() if own[key].kind != own[key].KEYWORD_ONLY]
    listed = by_position if order is None else order.split()
    agreeing = next((i for i, (a, b) in enumerate(zip(listed, [*by_position, None])) if a != b), len(listed))
    defaults = {name: None if name in LEGACY else own[theirs[name]].default for name in listed}
    signature, op = inspect.Signature([parameter(*item) for item in defaults.items()]), function.__name__.lstrip("_")

    def call(*args: Any, **kwargs: Any) -> Any:
        result = arranged(args, kwargs)
        if args and isinstance(args[0], NdArray) and unwrap(args[0]).dtype.kind in "biu":
            return _of_integers(op, result, [x for x in (*args, *kwargs.values()) if isinstance(x, NdArray)])
        return result

    def arranged(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not kwargs and len(args) <= agreeing:
            return function(*args)
        given = dict(zip(listed[agreeing:], args[agreeing:]), **kwargs)
        if len(given) != len(args[agreeing:]) + len(kwargs) or not given.keys() <= defaults.keys():
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{op}() {error}") from None
        if "reduce" in defaults:
            old = given.pop("size_average", None), given.pop("reduce", None)
            given["reduction"] = reduction_from(*old, given.get("reduction", "mean"))
        return function(*args[:agreeing], **{theirs[name]: value for name, value in given.items()})

    call.__signature__, call.__doc__ = signature, function.__doc__  # type: ignore[attr-defined]
    mirrored, plain = mirror(call, op), {name: theirs[name] for name in listed if name not in LEGACY}

    @functools.wraps(mirrored)
    def quick(*args: Any, **kwargs: Any) -> Any:
        """The usual call, which only needs its names changed."""
        is_usual = 0 < len(args) <= agreeing and isinstance(args[0], Tensor) and kwargs.keys() <= plain.keys()
        if not is_usual or unwrap(x := args[0]._x).dtype.kind != "f":
            return mirrored(*args, **kwargs)
        named = {plain[name]: unbox(value) for name, value in kwargs.items()} if kwargs else kwargs
        try:
            result = quietly(function, *map(unbox, args), **named)
        except ValueError as error:
            reraise(error)
        return args[0] if result is x else box(result)

    return quick


def with_inplace(function: Function) -> Function:
    """A function of Tensors, with one more parameter at the end."""
    own, name = list(inspect.signature(function).parameters.values()), function.__name__

    def either(input: Any, *args: Any, inplace: bool = False, **kwargs: Any) -> Any:
        if len(args) == len(own):
            args, inplace = args[:-1], args[-1]
        result = function(input, *args, **kwargs)
        return overwrite(input, result._x, name) if inplace else result

    either.__signature__ = inspect.Signature([*own, parameter("inplace", False)])  # type: ignore[attr-defined]
    either.__name__ = either.__qualname__ = name
    either.__doc__ = function.__doc__
    return either
