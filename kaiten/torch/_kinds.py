"""Turns what a program saves into the arrays and plain values of a checkpoint, and back.

Values are numbered in the order in which they are met, and `kinds` says what those were that are not plain. A whole
model is its attributes and the name of its class. That name is only ever looked up among what the program has already
imported. No constructor is called, and no other code of the program's unless the file is trusted.
"""

from __future__ import annotations

import abc
import argparse
import collections
import functools
import pathlib
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, Generic

import numpy as np

from .. import data, distributions, nn, optimizers
from ..compiler.trust import installed_package, is_library, is_native
from ..core.array import NdArray, asarray
from ..formats.checkpoint import MOST_DEPTH
from ._devices import device
from ._dtypes import DTYPES, dtype
from ._tensor import Size, Tensor, box, unbox
from ._vouching import is_vouched_for
from .autograd import Function
from .distributions import Transform
from .nn.parameter import Parameter

# Each kind's class, how it is made plain, and how it is made again.
_SIMPLE: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "OrderedDict": (collections.OrderedDict, dict, lambda items: collections.OrderedDict({**items})),
    "Counter": (collections.Counter, dict, lambda items: collections.Counter({**items})),
    "Size": (Size, tuple, Size),
    "set": (set, list, set),
    "frozenset": (frozenset, list, frozenset),
    "range": (range, lambda r: [r.start, r.stop, r.step], lambda ends: range(*ends)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "Path": (pathlib.PurePath, str, pathlib.Path),
    "dtype": (dtype, lambda x: str(x).removeprefix("torch."), DTYPES.__getitem__),
    "numpy_dtype": (np.dtype, str, lambda name: np.dtype(unbox(DTYPES[name]))),
    "device": (device, str, device),
    "Namespace": (argparse.Namespace, vars, lambda names: argparse.Namespace(**names)),
    "SimpleNamespace": (types.SimpleNamespace, vars, lambda names: types.SimpleNamespace(**names)),
}
_MODELS = nn.Module, optimizers.Optimizer, optimizers.LRScheduler, data.Dataset, distributions.Distribution, Transform
# The same for a function that is bound to arguments, which only a trusted file may hold.
_BOUND: dict[str, tuple[Any, Callable[[Any], Any], Callable[..., Any]]] = {
    "method": (types.MethodType, lambda f: [f.__func__, f.__self__], types.MethodType),
    "partial": (
        functools.partial,
        lambda f: [f.func, f.args, f.keywords],
        lambda func, args, keywords: functools.partial(func, *tuple.__iter__(args), **keywords),  # never a range
    ),
}
_ACTIVATIONS = "relu sigmoid tanh softmax log_softmax sin cos exp log abs sign square sqrt erf atan mean sum flatten"
_EMPTY_BASES = object, Generic, abc.ABC
_WAY_OUT = "save state_dict(), and plain values"
_IF_TRUSTED = "pass weights_only=False if you trust the file"


def tensor_of(array: Any, requires_grad: bool, is_parameter: bool) -> Any:
    return Parameter(box(array), requires_grad) if is_parameter else box(array).requires_grad_(requires_grad)


def _functions() -> dict[str, Any]:
    """Those of the mirror that a layer may hold as its activation. None of them reaches beyond its arguments."""
    from .nn import functional

    named = {f"F.{name}": f for name, f in vars(functional).items() if name in functional.__all__}
    named["Function.apply"] = vars(Function)["apply"].__func__
    return named | {name: getattr(Tensor, name) for name in _ACTIVATIONS.split()}


def _is_own(thing: Any) -> bool:
    """Whether a class or a function is the program's, and no library's."""
    module = sys.modules.get(thing.__module__)
    return module is not None and not is_library(module) and not installed_package(thing)


def _can_restore(cls: Any) -> bool:
    """Whether an instance is no more than its attributes, and does nothing when it is dropped."""
    bases = [base for base in getattr(cls, "__mro__", ()) if base not in _EMPTY_BASES]
    is_known = bool(bases) and (issubclass(cls, _MODELS) or all(map(_is_own, bases)))
    return is_known and not hasattr(cls, "__del__") and not any(map(is_native, bases))


def _found(name: str) -> Any:
    module, _, path = name.partition(":")
    thing: Any = sys.modules.get(module)
    for part in path.split("."):
        thing = vars(thing).get(part) if isinstance(thing, type | types.ModuleType) else None
    return thing


class Stripper:
    def __init__(self) -> None:
        self.kinds: dict[int, str] = {}
        self.count = 0
        self.seen: dict[int, tuple[int, Any]] = {}  # the objects and the tensors so far

    def plain(self, value: Any, depth: int = 0, is_inside: bool = False) -> Any:
        if depth > MOST_DEPTH:
            raise ValueError(f"save: the state holds itself, or is nested over {MOST_DEPTH} deep")
        number, self.count = self.count, self.count + 1
        kind, value = self.simplified(value, number, is_inside)
        if kind:
            self.kinds[number] = kind
        if not isinstance(value, dict | list | tuple):
            return value
        is_inside |= kind.startswith("object")
        items = [self.plain(x, depth + 1, is_inside) for x in (value.values() if isinstance(value, dict) else value)]
        return (
            dict(zip(value, items)) if isinstance(value, dict) else tuple(items) if isinstance(value, tuple) else items
        )

    def simplified(self, value: Any, number: int, is_inside: bool) -> tuple[str, Any]:
        cls = type(value)
        if value is None or cls in (list, tuple) or isinstance(value, str | int | float | complex | np.generic):
            return "", value
        if id(value) in self.seen:  # other readers know nothing of kinds, so a flat dict of tensors stays one
            is_repeated = isinstance(value, Tensor) and not is_inside
            return f"same {self.seen[id(value)][0]}", value._x if is_repeated else None
        if isinstance(value, Tensor):
            self.seen[id(value)] = number, value
            words = ["tensor", *["tracked"] * value.requires_grad, *["parameter"] * isinstance(value, Parameter)]
            return " ".join(words) if words[1:] else "", value._x
        if isinstance(value, np.ndarray | NdArray):
            return "ndarray" if isinstance(value, np.ndarray) else "NdArray", value
        if isinstance(value, Mapping) and not all(isinstance(key, str | int) for key in value):
            return "pairs", list(value.items())
        for kind, (base, simplify, _) in (_SIMPLE | _BOUND).items():
            if isinstance(value, base):
                return kind, simplify(value)
        if isinstance(value, collections.defaultdict) and value.default_factory in (dict, list, int, float):
            return f"defaultdict {value.default_factory.__name__}", dict(value)
        if isinstance(value, dict | list | tuple):
            return "", value
        if isinstance(value, types.FunctionType | type):
            return "named", self.name_of(value)
        if isinstance(value, distributions.Distribution) and any(
            isinstance(x, NdArray) and x.requires_grad for x in vars(value).values()
        ):
            raise TypeError(f"save: a {cls.__name__} would lose its ties to the parameters that it is of; {_WAY_OUT}")
        if not _can_restore(cls) or not isinstance(state := value.__getstate__() or {}, dict):
            raise TypeError(f"save: cannot write a {cls.__name__} without pickling it; {_WAY_OUT}")
        self.seen[id(value)] = number, value
        return f"object {self.name_of(cls)}", state

    def name_of(self, thing: Any) -> str:
        if name := next((name for name, f in _functions().items() if f is thing), None):
            return name
        name = f"{thing.__module__}:{thing.__qualname__}"
        if _found(name) is not thing or not (_is_own(thing) or _can_restore(thing)):
            raise TypeError(f"save: {name} could not be found again by its name, or is a library's; {_WAY_OUT}")
        return name


class Restorer:
    def __init__(self, kinds: Mapping[str, str], trusts: bool) -> None:
        self.kinds, self.trusts = kinds, trusts
        self.count = 0
        self.made: dict[int, Any] = {}

    def restored(self, value: Any) -> Any:
        number, self.count = self.count, self.count + 1
        kind, _, detail = self.kinds.get(str(number), "").partition(" ")
        if kind == "same":
            return self.made[int(detail)]
        if kind == "object":
            return self.instance(detail, value, number)
        if isinstance(value, np.ndarray) and kind != "ndarray":
            self.made[number] = tensor_of(value, "tracked" in detail, "parameter" in detail)
            return asarray(value) if kind == "NdArray" else self.made[number]
        if isinstance(value, dict):
            value = {name: self.restored(item) for name, item in value.items()}
        elif isinstance(value, list | tuple):
            value = type(value)([self.restored(item) for item in value])
        if kind in ("", "ndarray"):
            return value
        # Only a plain container may be walked. A range could be of any length, and a data set would read its files.
        if kind == "pairs" and all(type(pair) is tuple for pair in value):
            return dict(value)
        if kind == "defaultdict":
            return collections.defaultdict(dict(dict=dict, list=list, int=int, float=float)[detail], {**value})
        if kind in _BOUND and type(value) is list:
            if not self.trusts:
                raise ValueError(f"it holds a {kind}, which could be called; {_IF_TRUSTED}")
            return _BOUND[kind][2](*value)
        if kind == "named":
            return self.named(value, nn.Module)
        return _SIMPLE[kind][2](value)

    def instance(self, name: str, attributes: Any, number: int) -> Any:
        if not _can_restore(cls := self.named(name, _MODELS)):
            raise ValueError(f"it names {name[:100]}, which is no class that can be restored")
        finish = getattr(cls, "__setstate__", None)
        if finish and not (self.trusts or is_vouched_for(cls) or is_library(finish)):
            raise ValueError(f"it would run the __setstate__ of {name}; {_IF_TRUSTED}")
        result = self.made[number] = object.__new__(cls)
        state = {key: self.restored(item) for key, item in attributes.items()}
        if not self.trusts and any(callable(x) and callable(getattr(cls, key, None)) for key, x in state.items()):
            raise ValueError(f"it replaces a method of {name}; {_IF_TRUSTED}")
        finish(result, state) if finish else vars(result).update(state)
        return result

    def named(self, name: str, harmless: Any) -> Any:
        """A class or a function. All but the subclasses of `harmless` need trust."""
        if ":" not in name:
            return _functions()[name]
        if not isinstance(thing := _found(name), type | types.FunctionType):
            raise ValueError(f"it needs {name[:100]}; define or import that first, since loading imports nothing")
        is_model = isinstance(thing, type) and issubclass(thing, _MODELS)
        if not is_model and not _is_own(thing):
            raise ValueError(f"it names {name[:100]}, which is a library's")
        if not (self.trusts or is_vouched_for(thing) or (is_model and issubclass(thing, harmless))):  # type: ignore[arg-type]
            raise ValueError(f"it holds {name}, which could be called; {_IF_TRUSTED}")
        return thing
