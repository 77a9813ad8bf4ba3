"""Kaiten's optimizers under PyTorch's signatures. Each step is taken by one of kaiten's, the engine.

The engine keeps its state in plain arrays. Once a program has seen it through `.state` or `state_dict()`, that is the
true one, and each step reads it and writes it back.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ... import optimizers
from ...core.access import unwrap
from ...core.interpreter import composite
from ...core.recording import recording
from ...core.views import protect
from ...support.interrupts import Finally
from .._tensor import Tensor, box, lacks, unbox
from .optimizer import Optimizer

_COMMON = dict(maximize=False, foreach=None, differentiable=False)
_CAPTURABLE = _COMMON | dict(capturable=False)
_KEYWORDS: dict[str, dict[str, Any]] = {  # those that PyTorch has and kaiten has not
    **dict.fromkeys(["SGD", "Adagrad"], _COMMON | dict(fused=None)),
    "Adam": _CAPTURABLE | dict(fused=None, decoupled_weight_decay=False),
    "AdamW": _CAPTURABLE | dict(fused=None),
    **dict.fromkeys(["ASGD", "Adadelta", "Adamax", "NAdam", "RAdam", "RMSprop", "Rprop"], _CAPTURABLE),
    **dict.fromkeys(["LBFGS", "Muon"], {}),  # noqa: RUF024
}
_NUMBERS = {"step": int, "mu_product": float, "eta": float, "mu": float}  # tensors of one element in PyTorch
_USUAL = {float, int, bool, str, type(None)}


class BuiltIn(Optimizer):
    _kind: Any
    _settings: dict[str, Any]  # the engine's, with their defaults
    _shown: Any = None
    _is_on_loan = False  # whether only `state_dict` has shown it, so that it can be hidden once that is dropped

    @functools.cached_property
    def _engine(self) -> Any:
        engine: Any = object.__new__(self._kind)
        engine.defaults, engine.state = self._settings, {}
        engine._decoupled = False  # each group says, since AdamW's may turn it off
        return engine

    def _check_settings(self, group: dict[str, Any]) -> None:
        if group.get("differentiable"):
            lacks("optimizers with differentiable=True")
        if self._kind is optimizers.LBFGS:
            if self.param_groups:
                raise ValueError("LBFGS: takes one group of parameters, as it moves them all as one vector")
            if group["max_eval"] is None:
                group["max_eval"] = self.defaults["max_eval"] = group["max_iter"] * 5 // 4
        if self._kind is optimizers.Muon and any(p.ndim != 2 for p in group["params"]):
            raise ValueError("Muon: trains only matrices; give the other parameters to another optimizer")
        self._engine._check_settings(self._settings | self._numbers(group))

    def _numbers(self, group: dict[str, Any]) -> dict[str, Any]:
        """A group with Python's numbers for those of the engine's settings that are tensors."""
        group = group.copy()
        for name in self._settings:
            kind = type(value := group.get(name))
            if kind not in _USUAL and not (kind is tuple and _USUAL.issuperset(map(type, group[name]))):
                group[name] = _number(value)
        return group

    def _check_saved(self, group: dict[str, Any]) -> None:
        if lacking := self._settings.keys() - group.keys() - {"decoupled_weight_decay"}:  # which is a late addition
            raise ValueError(f"{self._name}.load_state_dict: {sorted(lacking)} are missing; was it another optimizer?")

    @property
    def state(self) -> Any:
        if self._shown is None:
            self._shown = self._written(defaultdict(dict))
        self._is_on_loan = False
        return self._shown

    @state.setter
    def state(self, state: Any) -> None:
        self._shown, self._is_on_loan = state, False

    def state_dict(self) -> dict[str, Any]:
        is_on_loan = self._shown is None or self._is_on_loan
        saved = super().state_dict()
        self._is_on_loan = is_on_loan
        return saved

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._hide()

    def _hide(self) -> None:
        """For a state that no program holds yet."""
        self._take_shown()
        self._shown, self._is_on_loan = None, False

    def _take_shown(self) -> None:
        self._engine.state = {
            p._x: {name: _plain(name, value) for name, value in own.items() if value is not None}
            for p, own in self._shown.items()
            if isinstance(p, Tensor)
        }

    def _written(self, state: Any) -> Any:
        for p in (p for group in self.param_groups for p in group["params"]):
            for name, value in self._engine.state.get(p._x, {}).items():
                old = state.setdefault(p, {}).get(name)
                if name in _NUMBERS and isinstance(old, Tensor):
                    protect(old._x)[...] = value
                elif name in _NUMBERS and old is None:
                    state[p][name] = box(np.array(value, np.float32 if name == "step" else np.float64))
                elif not isinstance(old, Tensor) or unwrap(old._x) is not value:
                    state[p][name] = box(value)
        return state

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        if closure is None or self._kind is optimizers.LBFGS:
            return _Steps.step(self) if closure is None else box(_Steps.step(self, lambda: unbox(closure())))
        with recording():
            loss = closure()
        _Steps.step(self)
        return loss


class _Steps:
    """A recording knows an update by its name, `step`, and calls it again with the optimizer."""

    @staticmethod
    @composite
    def step(optimizer: BuiltIn, *closure: Any) -> Any:
        engine, climbing = optimizer._engine, dict[int, Any]()
        engine.param_groups = groups = []
        if optimizer._is_on_loan and _holders(optimizer._shown) <= _ALONE:
            optimizer._hide()
        for group in optimizer.param_groups:
            params, group = [p._x for p in group["params"]], optimizer._numbers(group)
            if group.get("maximize"):
                climbing |= {id(x.grad): x.grad for x in params if x.grad is not None}
            while len(set(params)) < len(params):  # one that is there twice is updated twice, one after the other
                groups.append(group | {"params": (distinct := [*dict.fromkeys(params)])})
                params = [*(Counter(params) - Counter(distinct)).elements()]
            group["params"] = params
            groups.append(group)
        if optimizer._shown is None and not climbing:
            return engine.step(*closure)

        def turn() -> None:
            for grad in climbing.values():
                np.negative(grad, out=grad)

        if optimizer._shown is not None:
            optimizer._take_shown()
        turn()
        with Finally(turn):
            loss = engine.step(*closure)
        if optimizer._shown is not None:
            optimizer._written(optimizer._shown)
        return loss


def _holders(state: dict[Any, Any]) -> int:
    return max(map(sys.getrefcount, state.values()), default=0)


_ALONE = _holders({0: {}})


def _number(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_number, value))
    return value.item() if isinstance(value, Tensor | np.generic | np.ndarray) else value


def _plain(name: str, value: Any) -> Any:
    if name in _NUMBERS:
        return _NUMBERS[name](value)
    if isinstance(value, list):
        return [_plain(name, each) for each in value]
    return protect(value._x) if isinstance(value, Tensor) else value


def _mirrored(name: str, base: type) -> type:
    kind = getattr(optimizers, name)
    self, params, *own = (
        each.replace(annotation=each.empty) for each in inspect.signature(kind.__init__).parameters.values()
    )
    more = [inspect.Parameter(key, self.KEYWORD_ONLY, default=default) for key, default in _KEYWORDS[name].items()]
    signature = inspect.Signature([self, params, *own, *more])

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        try:
            given = signature.bind(self, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
        given.apply_defaults()
        _, (_, params), *settings = given.arguments.items()
        defaults = {key: tuple(value) if key == "betas" else value for key, value in settings}
        Optimizer.__init__(self, params, defaults | ({"decoupled_weight_decay": True} if name == "AdamW" else {}))
        self._hide()

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    members = dict(__init__=__init__, __module__=__package__, __doc__=f"See `kaiten.optimizers.{name}`.", _kind=kind)
    return type(name, (base,), members | dict(_settings={each.name: each.default for each in own}))


OPTIMIZERS: dict[str, type] = {}
for _name in _KEYWORDS:
    OPTIMIZERS[_name] = _mirrored(_name, OPTIMIZERS["Adam"] if _name == "AdamW" else BuiltIn)
