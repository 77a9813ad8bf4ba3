"""What stands for one of SciPy's distributions. With no NdArray in sight it hands everything on to SciPy.

Otherwise it makes a *law*, which is the distribution frozen at its parameters, with the methods that kaiten
can differentiate. The stand-ins hold no object of SciPy's, whose generator `kt.compile` could not watch.
"""

from __future__ import annotations

import functools
import importlib
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.interpreter import mode
from kaiten.core.recording import is_grad_enabled
from kaiten.guards.arguments import real
from kaiten.support.interrupts import errstate
from kaiten.support.trees import leaves, map_leaves
from kaiten.support.types import ArrayLike, Value

from ...operators.dispatch import NoRuleError
from ..standing import has_ndarray


class Law(NamedTuple):
    make: Callable[..., Any]  # takes SciPy's parameters
    methods: frozenset[str]


LAWS: dict[str, Law] = {}

# The methods that take one argument ahead of the parameters, and the names that this has.
_OF_DATA = {"pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf", "interval"}
_DATA = "x", "k", "q", "confidence"


def is_tracked(tree: Any) -> bool:
    return is_grad_enabled() and any(isinstance(x, NdArray) and x.requires_grad for x in leaves(tree))


def double(name: str, x: ArrayLike) -> Value:
    """An argument in float64, in which SciPy computes. Plain numbers stay plain, and so cost no steps on the tape."""
    wide = asarray(real(name, x), np.float64)
    return wide if has_ndarray(x) else np.asarray(x, np.float64)[()]


def count(name: str, x: ArrayLike) -> Value:
    """`double`, for an argument that moves only in steps."""
    if is_tracked(x):
        raise NoRuleError(f"kaiten has no derivative in the argument `{name}`, which is discrete")
    return double(name, x)


def by_rule(title: str, rule: Callable[[], Any] | None, scipys: Callable[..., Any], *arguments: Any) -> Any:
    """`rule()` if the `arguments` hold an NdArray. Failing that, and if no gradient is lost, SciPy's result."""
    if not has_ndarray(arguments):
        return scipys(*arguments)
    try:
        if rule is None:
            raise NoRuleError("kaiten has no derivative for this method")
        with errstate(all="ignore"):  # a formula is also evaluated where it does not hold, and masked afterwards
            return rule()
    except NoRuleError as error:
        if is_tracked(arguments):
            advice = "; a gradient does pass through the draws of kaiten.random" * title.endswith(".rvs")
            raise NoRuleError(f"scipy.stats.{title}: {error}{advice}") from None
    return scipys(*map_leaves(plain, arguments))


def _on_tape(result: Any) -> Any:
    return map_leaves(lambda y: y if (y := asarray(y)).ndim else y[()], result)


def _note_draws(key: str) -> None:
    if key in ("rvs", "random_state"):
        mode.get().effect("scipy.stats draws random numbers; use kaiten.random")


class Distribution:
    """`stats.norm` and its like."""

    def __init__(self, name: str) -> None:
        vars(self)["_family"] = name

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Some of SciPy's functions, such as `goodness_of_fit`, take only an instance of its classes."""
        return type(getattr(stats, self._family))

    @property
    def __doc__(self) -> Any:  # type: ignore[override]
        return getattr(stats, self._family).__doc__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _mirrored, (self._family,)

    def __repr__(self) -> str:
        return f"<kaiten.scipy.stats.{self._family}>"

    def __dir__(self) -> list[str]:
        return dir(getattr(stats, self._family))

    def __call__(self, *args: Any, **kwds: Any) -> Frozen:
        return Frozen(self._family, args, kwds)

    def __setattr__(self, key: str, value: Any) -> None:
        _note_draws(key)
        setattr(getattr(stats, self._family), key, value)

    def __getattr__(self, key: str) -> Any:
        _note_draws(key)
        member = getattr(getattr(stats, self._family), key)
        return functools.partial(self._call, key) if callable(member) and key[0] != "_" else member

    def _call(self, key: str, /, *args: Any, **kwds: Any) -> Any:
        def rule() -> Any:
            named = {name: value for name, value in kwds.items() if name not in _DATA}
            data = [value for name, value in kwds.items() if name in _DATA]
            split = int(key in _OF_DATA and not data)
            return _on_tape(getattr(law.make(*args[split:], **named), key)(*args[:split], *data))

        def scipys(args: Any, kwds: Any) -> Any:
            return getattr(getattr(stats, self._family), key)(*args, **kwds)

        _note_draws(key)
        law = LAWS[self._family]
        return by_rule(f"{self._family}.{key}", rule if key in law.methods else None, scipys, args, kwds)


def _mirrored(name: str) -> Any:
    return getattr(importlib.import_module("kaiten.scipy.stats"), name)


_originals: weakref.WeakKeyDictionary[Frozen, Any] = weakref.WeakKeyDictionary()


class Frozen:
    """`stats.norm(loc, scale)` and its like. Even with plain parameters, it may yet be given tracked data."""

    def __init__(self, name: str, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        vars(self).update(_family=name, args=args, kwds=kwds)
        if has_ndarray((args, kwds)):
            return
        if isinstance(getattr(stats, name), stats.rv_continuous | stats.rv_discrete):
            LAWS[name].make(*args, **kwds)  # it checks as much as SciPy's, which takes ten times as long to make
        else:
            self._original(args, kwds)

    def _original(self, args: Any, kwds: Any) -> Any:
        """SciPy's, for the parameters as plain numbers. It is kept, with its generator, unless they can change."""
        if (original := _originals.get(self)) is None:
            original = getattr(stats, self._family)(*args, **kwds)
            if not has_ndarray((self.args, self.kwds)):
                _originals[self] = original
        return original

    def __repr__(self) -> str:
        given = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwds.items())]
        return f"kaiten.scipy.stats.{self._family}({', '.join(given)})"

    def __dir__(self) -> list[str]:
        return dir(self._original(*map_leaves(plain, (self.args, self.kwds))))

    def __setattr__(self, key: str, value: Any) -> None:
        if key != "random_state" or has_ndarray((self.args, self.kwds)):
            raise AttributeError(
                f"scipy.stats.{self._family}: cannot set {key} of a frozen distribution; make a new one"
            )
        _note_draws(key)
        self._original(self.args, self.kwds).random_state = value

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__"):
            raise AttributeError(key)
        _note_draws(key)
        law, parameters = LAWS[self._family], (self.args, self.kwds)
        if key == "dist":
            return _mirrored(self._family)
        if key in law.methods:
            return functools.partial(self._call, key)
        if has_ndarray(parameters) and key in vars(made := law.make(*self.args, **self.kwds)):
            return getattr(made, key)  # such as a multivariate normal's `cov`
        member = getattr(self._original(*map_leaves(plain, parameters)), key)
        if callable(member) and key[0] != "_":
            return functools.partial(self._call, key)
        if is_tracked(parameters):
            raise AttributeError(f"scipy.stats.{self._family}: kaiten has no derivative for the attribute {key}")
        return member

    def _call(self, key: str, /, *args: Any, **kwargs: Any) -> Any:
        def rule() -> Any:
            if unknown := kwargs.keys() - _DATA:
                raise TypeError(f"scipy.stats.{self._family}.{key}: got an unexpected argument {min(unknown)!r}")
            return _on_tape(getattr(law.make(*self.args, **self.kwds), key)(*args, *kwargs.values()))

        def scipys(parameters: Any, args: Any, kwargs: Any) -> Any:
            return getattr(self._original(*parameters), key)(*args, **kwargs)

        _note_draws(key)
        law, given = LAWS[self._family], ((self.args, self.kwds), args, kwargs)
        return by_rule(f"{self._family}.{key}", rule if key in law.methods else None, scipys, *given)
