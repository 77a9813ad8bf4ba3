"""Where NumPy's own functions arrive when they are given an NdArray. `numpy_api` fills the tables."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from kaiten.core import views
from kaiten.core.access import is_scalar
from kaiten.core.array import NdArray, asarray
from kaiten.core.interpreter import EAGER, mode
from kaiten.core.recording import is_grad_enabled
from kaiten.core.table import FUNCTIONS, UFUNCS, provides
from kaiten.core.views import read_only
from kaiten.guards import foreign
from kaiten.guards.conversion import is_anything_tracked
from kaiten.support.interrupts import errstate
from kaiten.support.trees import leaves

from .indexing import add_at
from .matmul import matmul
from .released import had_no_rule, is_called_from_outside

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS[np.matmul] = matmul

# Functions whose results have no gradient, such as `np.argmax`. They return what NumPy returns.
CONSTANT: set[Any] = set()

# Functions whose results have a shape or a dtype that depends on the numbers, so that a replay has to check it.
RAGGED: set[Any] = {np.nonzero, np.flatnonzero, np.argwhere, np.compress}

# Functions that call the user's. That may see any array, so no interpreter can take the call as a whole.
CALLING_BACK: set[Any] = set()

# The rules for `reduce` and its like that serve any ufunc with a rule. Each takes the ufunc first.
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}

# Rules for an optional library, each run once that library has been imported.
LATE_RULES: dict[str, Callable[[], object]] = {}

_PLAIN_TARGET = (
    "a plain array cannot hold a tracked result, as in `plain += x`. Write `plain = plain + x`, or start from an "
    "NdArray such as np.zeros_like(x), kaiten.numpy.zeros(n) or kt.array(plain)"
)


class NoRuleError(TypeError):
    """kaiten cannot differentiate this function, or this use of it."""


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    """Use the decorated function, whose parameters have NumPy's names, where these meet an NdArray."""

    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def fixed(name: str, value: Any) -> Any:
    """The plain numbers of a rule's argument in which there is no derivative."""
    if _is_tracked(value):
        raise NoRuleError(f"kaiten has no derivative in the argument `{name}`")
    return _unwrap(value)


@provides("function")
def _array_function(function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if len(types) > 1 and function not in CONSTANT and foreign.takes_function(types):
        return NotImplemented
    if had_no_rule(function) and _stays_plain(function, args, kwargs):
        return function(*_unwrap(args), **_unwrap(kwargs))
    if function in CALLING_BACK:
        return apply_function(function, args, kwargs)
    return mode.get().call(function, lambda *args, **kwargs: apply_function(function, args, kwargs), args, kwargs)


def _stays_plain(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    may_be_tracked = function in CALLING_BACK and is_anything_tracked()
    is_idle = mode.get() is EAGER and not (may_be_tracked or _is_tracked((args, kwargs)))
    return is_idle and "out" not in kwargs and is_called_from_outside()


def apply_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not args and (names := _positional_names(function)) and names[0] in kwargs:  # a rule may call it something else
        args = (kwargs.pop(names[0]),)
    if function in FUNCTIONS and len(args) > 2:
        args, kwargs = _by_name_from_out(function, args, kwargs)
    if kwargs.get("out") is not None:
        out = kwargs.pop("out")
        if not isinstance(out, NdArray | np.ndarray):
            raise TypeError(f"{_name(function)}: out must be an array, got {out!r}")
        return store(out, apply_function(function, args, kwargs), _name(function))
    if function in CONSTANT:
        return function(*_unwrap(args), **_unwrap(kwargs))
    try:
        return _apply_rule(function, args, kwargs)
    except NoRuleError as error:
        if _is_tracked((args, kwargs)):
            raise NoRuleError(
                f"{_name(function)}: {error}. If no gradient should pass through it, give it x.data; otherwise write "
                "it with other functions, or as a kt.Function"
            ) from None
    return function(*_unwrap(args), **_unwrap(kwargs))  # there is no gradient to lose


def _by_name_from_out(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Turn a positional `out`, and what follows it, into keywords. No rule has that parameter."""
    names = _positional_names(function)
    position = names.index("out") if "out" in names else len(args)
    return args[:position], dict(zip(names[position:], args[position:])) | kwargs


@functools.cache
def _positional_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a function written in C
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _apply_rule(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    rule = FUNCTIONS.get(function)
    if rule is None and isinstance(ufunc := getattr(function, "__self__", None), np.ufunc) and ufunc in UFUNCS:
        rule = functools.partial(UFUNC_METHODS[function.__name__], ufunc)
    if rule is None:
        raise NoRuleError("kaiten has no derivative for this function")
    if "out" in kwargs:
        kwargs = {name: value for name, value in kwargs.items() if name != "out"}
    try:
        return rule(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(rule).bind(*args, **kwargs)
        except TypeError as mismatch:
            raise NoRuleError(f"kaiten has no derivative for these arguments ({mismatch})") from None
        raise


@provides("ufunc")
def _array_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method == "__call__" and ufunc not in CONSTANT:  # a constant one reaches another library through NumPy anyway
        result = foreign.ufunc_result(ufunc, inputs, **kwargs)
        if result is not None:
            return result
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if had_no_rule(function) and _stays_plain(function, inputs, kwargs):
        return function(*_unwrap(inputs), **_unwrap(kwargs))
    return mode.get().call(function, lambda *args, **kwargs: apply_ufunc(ufunc, method, args, kwargs), inputs, kwargs)


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    rule = UFUNCS.get(ufunc) or _late_rule(ufunc)
    if kwargs.get("where") is True:
        del kwargs["where"]
    if rule is not None and method == "__call__" and not kwargs:
        return rule(*inputs)
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if "out" in kwargs:
        outs = kwargs.pop("out")
        mask = kwargs.pop("where", True) if method == "__call__" else True
        casting = kwargs.pop("casting", "same_kind")
        if mask is True:
            results = apply_ufunc(ufunc, method, inputs, kwargs)
        else:
            with errstate(all="ignore"):  # the mask is usually there to skip the elements that would warn
                results = np.where(mask, apply_ufunc(ufunc, method, inputs, kwargs), outs[0])
        if len(outs) == 1:
            return store(outs[0], results, _name(function), casting)
        return tuple(r if out is None else store(out, r, _name(function), casting) for out, r in zip(outs, results))
    if method == "at":
        return _apply_at(ufunc, *inputs)
    if ufunc in CONSTANT:
        return function(*_unwrap(inputs), **_unwrap(kwargs))
    if rule is not None and method == "outer":
        a, b = map(asarray, inputs)
        return apply_ufunc(ufunc, "__call__", (a.reshape(a.shape + (1,) * b.ndim), b), kwargs)
    if rule is not None and method == "__call__" and set(kwargs) == {"dtype"}:
        return rule(*(x if kwargs["dtype"] is None else asarray(x, kwargs["dtype"]) for x in inputs))
    if rule is not None and method == "__call__" and _is_tracked(inputs):
        raise NoRuleError(f"{_name(function)}: kaiten has no derivative with {', '.join(f'{k}=' for k in kwargs)}")
    return apply_function(function, inputs, kwargs)


def _apply_at(ufunc: np.ufunc, x: Any, key: Any, *operand: Any) -> None:
    is_followed = mode.get().follows_values and isinstance(x, NdArray) and ufunc in UFUNCS
    if not (is_followed or _is_tracked((x, operand))):
        ufunc.at(views.protect(x) if isinstance(x, NdArray) else x, _unwrap(key), *_unwrap(operand))
    elif not isinstance(x, NdArray):
        raise TypeError(f"{_name(ufunc.at)}: {_PLAIN_TARGET}")
    elif ufunc in (np.add, np.subtract):
        add_at(x, key, asarray(operand[0]) if ufunc is np.add else -asarray(operand[0]))
    else:
        apply_function(ufunc.at, (x, key, *operand), {})


def store(out: Any, result: Any, name: str, casting: Any = "same_kind") -> Any:
    """Carry out an `out=` argument or an in-place operator."""
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"{name}: cannot store a result of {result.dtype} in an array of {out.dtype}")
    if result.shape != out.shape and np.broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"{name}: cannot store a result of shape {result.shape} in an array of shape {out.shape}")
    if not isinstance(out, NdArray) and _is_tracked(result):
        raise TypeError(f"{name}: {_PLAIN_TARGET}")
    out[...] = result
    return out


@provides("in place")
def in_place(ufunc: np.ufunc, x: NdArray, other: Any) -> Any:
    """`x += other` and its like."""
    if is_scalar(x):  # NumPy would have an immutable scalar here, so other names for the old value must keep it
        return apply_ufunc(ufunc, "__call__", (x, other), {})
    if isinstance(other, list | tuple) or foreign.has_meaning(type(other)):
        other = foreign.numbers_of(other)
    if views.must_record(x, other) or mode.get().follows_values:
        return store(x, apply_ufunc(ufunc, "__call__", (x, other), {}), _name(ufunc))
    data = views.protect(x)
    ufunc(data, _unwrap(other), out=data)
    return x


def _late_rule(ufunc: np.ufunc) -> Any:
    for module in [module for module in LATE_RULES if module in sys.modules]:
        LATE_RULES[module]()
        LATE_RULES.pop(module, None)
    return UFUNCS.get(ufunc)


def _is_tracked(item: Any) -> bool:
    return is_grad_enabled() and any(isinstance(a, NdArray) and a.requires_grad for a in leaves(item))


def _unwrap(item: Any) -> Any:
    """`item` with each NdArray replaced by its data, read-only so that NumPy cannot write behind the tape's back."""
    if isinstance(item, NdArray):
        return read_only(item.data)
    if isinstance(item, list | tuple):
        return (list if isinstance(item, list) else tuple)(map(_unwrap, item))
    if isinstance(item, dict):
        return {key: _unwrap(value) for key, value in item.items()}
    return item


def _name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{_name(owner)}.{function.__name__}"
    is_numpys = getattr(np, function.__name__, None) is function  # before NumPy 2.2, a ufunc has no __module__
    module = getattr(function, "__module__", None) or "numpy" * is_numpys
    return f"{module.partition('._')[0].replace('numpy', 'np')}.{function.__name__}".lstrip(".")
