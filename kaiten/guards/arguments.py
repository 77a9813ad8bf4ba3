"""Checks that functions and layers share. Each error names the operation and the values."""

from __future__ import annotations

import functools
import numbers
import operator
import typing
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..core.array import NdArray, asarray, plain
from ..core.interpreter import mode
from ..core.peeking import rarely
from ..support.trees import map_leaves
from ..support.types import ArrayLike

F = TypeVar("F", bound=Callable[..., Any])
Size: TypeAlias = int | Sequence[int]


class OutOfRangeError(ValueError, IndexError):
    """An axis, a label or an index is out of range."""


def integer(op: str, name: str, value: Any, least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}") from None
    if least is not None and number < least:
        raise ValueError(f"{op}: {name} must be at least {least}, got {number}")
    return number


def number(op: str, name: str, value: Any, least: float = -np.inf, most: float = np.inf) -> float:
    """A setting as a Python float, which leaves the dtype of arrays alone."""
    if isinstance(value, NdArray) and value.requires_grad:
        raise TypeError(f"{op}: {name} is a setting and gets no gradient, but it was given a tracked array")
    if isinstance(value, NdArray | np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{op}: {name} must be a number, got {value!r}")
    if not least <= float(value) <= most:
        raise ValueError(f"{op}: {name} must be in [{least}, {most}], got {value}")
    return float(value)


def drop_chance(op: str, p: Any) -> float:
    if not 0 <= (chance := number(op, "p", p)) < 1:
        raise ValueError(f"{op}: the chance of dropping must be in [0, 1), got {p}")
    return chance


def sizes(op: str, name: str, value: Size, least: int, count: int = 2) -> tuple[int, ...]:
    """One integer for each of `count` axes, from one for all or one each."""
    if type(value) is int and value >= least:
        return (value,) * count
    values = list(value) if isinstance(value, tuple | list) or np.ndim(value) else [value]  # type: ignore[arg-type]
    if len(values) not in (1, count):
        raise ValueError(f"{op}: {name} must be one integer or {count} of them, got {value!r}")
    return tuple([integer(op, name, each, least) for each in values]) * (count // len(values))


def axis_of(op: str, axis: int, shape: Sequence[int]) -> int:
    """`axis`, counted from the front."""
    axis = integer(op, "axis", axis)
    if not -len(shape) <= axis < len(shape):
        raise OutOfRangeError(f"{op}: axis {axis} is out of range for shape {tuple(shape)}")
    return axis % len(shape)


def axes_of(op: str, axis: Size | None, shape: Sequence[int]) -> tuple[int, ...]:
    """One axis, several, or with None all of them, counted from the front."""
    if axis is None or (not shape and axis in (0, -1)):
        return tuple(range(len(shape)))
    several: Any = axis if isinstance(axis, tuple | list) or np.ndim(axis) else [axis]
    axes = tuple([axis_of(op, each, shape) for each in several])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: an axis is repeated in {axis}")
    return axes


def choice(op: str, name: str, value: Any, options: Iterable[Any]) -> Any:
    if value not in tuple(options):
        raise ValueError(f"{op}: {name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def unsupported(op: str, **given: Any) -> None:
    """Refuse those of PyTorch's arguments that kaiten lacks, if they are set."""
    for name, value in given.items():
        if value is not None and value is not False:
            raise ValueError(f"{op}: {name}={value!r} is not supported")


def real(op: str, x: ArrayLike) -> NdArray:
    """`x` as an array of real floats. Integers become float64."""
    array = x if isinstance(x, NdArray) else asarray(x)
    kind = array.dtype.kind
    if kind == "f":
        return array
    if kind == "c":
        raise TypeError(f"{op}: needs real numbers, got {array.dtype}")
    return array.astype(np.float64)


def inexact(x: ArrayLike) -> Any:
    """`x` as an array of real or complex floats. Integers become float64, and so cannot wrap around."""
    array = asarray(x)
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


def in_single_precision(function: F) -> F:
    """Run a function that adds many numbers up in float32 if its input is float16, whose sums stall at 2048."""

    def cast(item: Any, source: type, target: type) -> Any:
        return asarray(item, target) if getattr(item, "dtype", None) == source else item

    @functools.wraps(function)
    def widened(*args: Any, **kwargs: Any) -> Any:
        if not args or getattr(args[0], "dtype", None) != np.float16:
            return function(*args, **kwargs)
        result = function(*[cast(arg, np.float16, np.float32) for arg in args], **kwargs)
        return map_leaves(lambda y: cast(y, np.float32, np.float16), result)

    return typing.cast(F, widened)


def same_dtype(op: str, *xs: ArrayLike) -> list[Any]:
    """Arrays in their common real float dtype. None stays None."""
    arrays = [x if x is None or isinstance(x, NdArray) else asarray(x) for x in xs]
    dtypes = {x.dtype for x in arrays if x is not None}
    if len(dtypes) == 1 and dtypes.pop().kind == "f":
        return arrays
    dtype = np.result_type(*[x.dtype for x in arrays if x is not None], 1.0)
    return [x if x is None else real(op, x.astype(dtype, copy=False)) for x in arrays]


def class_labels(op: str, labels: ArrayLike, classes: int, ignored: int | None = None, noun: str = "label") -> Any:
    """A private copy of `labels`, checked to be integers in `range(classes)` or equal to `ignored`."""
    values: Any = asarray(labels) if mode.get().follows_values else asarray(labels).data
    if values.dtype.kind not in "iu" and values.size:
        raise TypeError(f"{op}: each {noun} must be an integer, got {values.dtype}; convert them with .astype(int)")
    if rarely(bad := (values < 0) | (values >= classes)) and rarely(
        bad := bad if ignored is None else bad & (values != ignored)
    ):
        where = tuple(map(int, np.argwhere(plain(bad))[0]))
        raise OutOfRangeError(f"{op}: {noun} {values[where]} at {where} is outside the range 0 to {classes - 1}")
    return values.astype(np.intp)
