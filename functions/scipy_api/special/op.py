"""The op behind most special functions, and the tools with which their slopes are kept accurate."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from kaiten.core.array import NdArray
from kaiten.core.function import OUTPUT
from kaiten.core.kinds import Elementwise
from kaiten.core.peeking import maybe
from kaiten.core.recording import is_grad_enabled
from kaiten.core.table import UFUNCS
from kaiten.core.tape import Call
from kaiten.support.lambdas import body_of
from kaiten.support.types import ArrayLike, Value

from ...operators.dispatch import NoRuleError, implements

# SciPy's ufuncs themselves. With SCIPY_ARRAY_API=1, many of its public names are wrappers round them.
sc = SimpleNamespace(
    **{name: f for name in special.__all__ if isinstance(f := inspect.unwrap(getattr(special, name)), np.ufunc)}
)

Slope = Callable[..., Any]
_BY_NAME: dict[str, Special] = {}


class Special(Elementwise):
    """An elementwise function, with its slope in each input, or None where kaiten has none.

    The keywords name the inputs in order. A slope reads those that its parameters name, and `f` is the result. It gets
    them in double precision, and Python's numbers as arrays, so `Special(sc.exp1, z=lambda z: -np.exp(-z) / z)` is all
    that there is to say.
    """

    def __init__(self, function: Any, label: str = "", *, only_real: bool = False, **slopes: Slope | None) -> None:
        self.function, self.label, self.only_real, self.slopes = function, label or function.__name__, only_real, slopes
        places = {name: place for place, name in enumerate(slopes)} | {"f": OUTPUT}
        self.reads = [[places[name] for name in _parameters(slope)] if slope else [] for slope in slopes.values()]
        _BY_NAME[self.label] = self
        if isinstance(function, np.ufunc):
            UFUNCS[function] = self

    @property
    def name(self) -> str:
        return self.label

    @property
    def rule(self) -> str:
        lines = [f"{name} gets g * ({s.__doc__ or body_of(s)})" for name, s in self.slopes.items() if s]
        return "\n".join(lines).replace("np.", "").replace("sc.", "")

    def __reduce__(self) -> Any:
        return _named, (self.label,)

    def __call__(self, *inputs: ArrayLike) -> Any:
        """Plain inputs give a plain result, as they do in a ufunc, so that a slope can use this at every order."""
        if not any(isinstance(x, NdArray) for x in inputs):
            return self.function(*inputs)
        tracked = [name for name, x in zip(self.slopes, inputs) if isinstance(x, NdArray) and x.requires_grad]
        for name in tracked if is_grad_enabled() else ():
            if self.slopes[name] is None:
                raise NoRuleError(f"{self.name}: kaiten has no derivative in the argument `{name}`")
            if self.only_real and any(map(np.iscomplexobj, inputs)):
                raise NoRuleError(f"{self.name}: kaiten has a derivative in `{name}` only for real arguments")
        return super().__call__(*inputs)

    def keeps(self, call: Call) -> Iterable[int]:
        needed = {place for reads, parent in zip(self.reads, call.parents) if parent for place in reads}
        return range(OUTPUT, len(call.parents)) if OUTPUT in needed else needed

    def forward(self, call: Call, *inputs: Any) -> Any:
        try:
            return self.function(*inputs)
        except ValueError as error:
            raise ValueError(f"{self.name}: {str(error).strip()}") from None

    def backward(self, call: Call, grad: Value) -> Any:
        slopes, f = list(self.slopes.values()), call.output
        xs = [x if x is None else widened(x, is_count=slope is None) for x, slope in zip(call.inputs, slopes)]
        values = *xs, self(*xs) if f is not None and f.real.dtype.itemsize < 8 else f
        return tuple(
            parent and slope and grad * slope(*[values[place] for place in reads])
            for parent, slope, reads in zip(call.parents, slopes, self.reads)
        )


def _parameters(slope: Slope) -> Iterable[str]:
    return getattr(slope, "reads", None) or inspect.signature(slope).parameters


def _named(label: str) -> Special:
    return _BY_NAME[label]


def widened(x: Any, is_count: bool = False) -> Any:
    """`x` in double precision. An order or a degree stays an integer, for which SciPy has better algorithms."""
    x = x if isinstance(x, NdArray) else np.asarray(x)
    dtype = np.int64 if is_count and x.dtype.kind in "biu" else np.promote_types(x.dtype, np.float64)
    return x if x.dtype == dtype else x.astype(dtype)


def several(ufunc: np.ufunc, **outputs: dict[str, Any]) -> None:
    """Enter a ufunc with several outputs, given the slopes of each.

    Each is an op of its own, so that one which overflows and is not used cannot spoil the gradient of another.
    """

    def output(place: int) -> Any:
        return lambda *inputs: ufunc(*inputs)[place]

    ops = [Special(output(i), f"{ufunc.__name__} {name}", **slopes) for i, (name, slopes) in enumerate(outputs.items())]
    implements(ufunc)(lambda *inputs: tuple(op(*inputs) for op in ops))


def either(condition: Value, x: Value, careful: Slope, usual: Slope, safe: tuple[Any, Any]) -> Any:
    """`careful(x)` where `condition` holds, and `usual(x)` elsewhere.

    Where it is not wanted, each gets its number from `safe` in place of `x`, so that it makes no NaN at any order.
    """
    if not maybe(condition):
        return usual(x)
    return np.where(condition, careful(np.where(condition, x, safe[0])), usual(np.where(condition, safe[1], x)))


def power_series(x: Value, coefficients: Sequence[Any]) -> Any:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def ratio(a: Value, b: Value) -> Any:
    """`a / b`, and 0 where both are 0."""
    return a / (np.where(both, 1, b) if maybe(both := (a == 0) & (b == 0)) else b)


def times(factor: Value, x: Value) -> Any:
    """`factor * x`, and 0 where the factor is 0 even if `x` is not finite."""
    return factor * (np.where(lost, 0, x) if maybe(lost := (factor == 0) & ~np.isfinite(x)) else x)
