"""`Optimizer`: groups and state that hold Tensors, for a subclass that writes its own `step`."""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from ... import optimizers
from ...core.interpreter import composite, mode
from .._paths import missing
from .._tensor import Tensor

ParamsT: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]]
required = object()  # a default that each group must replace


class Optimizer(optimizers.Optimizer):
    """It is one of kaiten's so that schedules take it, and so that a recording calls `zero_grad` again."""

    state: Any

    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError(f"{self._name}: params must be a list, or model.parameters(); got one tensor")
        self.defaults, self.param_groups, self.state = defaults, [], defaultdict(dict)
        if not (given := list(params)):
            raise ValueError(f"{self._name}: got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Any) -> None:
        mode.get().effect("an optimizer is made, or gains parameters")
        if not isinstance(param_group, dict) or isinstance(given := param_group["params"], set):
            raise TypeError(f"{self._name}: a parameter group is a dict whose 'params' are in order, and so no set")
        params: Any = [given] if isinstance(given, Tensor) else list(given)
        if params and all(isinstance(p, tuple) for p in params):
            param_group["param_names"], params = map(list, zip(*params))
        for p in params:
            if not isinstance(p, Tensor):
                raise TypeError(f"{self._name}: can only train tensors, got {type(p).__name__}")
            if not p.is_leaf and not p.retains_grad:
                raise ValueError(f"{self._name}: cannot train a tensor that is no leaf; make it with nn.Parameter")
        if not set(params).isdisjoint(self._parameters()):
            raise ValueError(f"{self._name}: some parameters appear in more than one parameter group")
        if len(set(params)) < len(params):
            warnings.warn(f"{self._name}: a group has a parameter twice, and will update it twice", stacklevel=3)
        param_group["params"] = params
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"{self._name}: a parameter group lacks the setting {name}, which has no default")
        self._check_settings(param_group)
        self.param_groups.append(param_group)

    def _check_settings(self, group: dict[str, Any]) -> None:
        """A subclass has settings of its own."""

    @composite
    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for p in group["params"]:
                if set_to_none:
                    p._x.grad = None
                elif p.grad is not None:
                    p.grad.detach_().zero_()

    def step(self, closure: Any = None) -> Any:
        raise NotImplementedError(f"{self._name} has no step method")

    def state_dict(self) -> dict[str, Any]:
        """The parameters are numbered in order. The state's tensors are the optimizer's own, and no copies."""
        numbers: dict[int, int] = {}
        for i, p in enumerate(self._parameters()):
            numbers.setdefault(id(p), i)
        return {
            "state": {numbers[id(p)] if isinstance(p, Tensor) else p: own for p, own in self.state.items()},
            "param_groups": [
                group | {"params": [numbers[id(p)] for p in group["params"]]} for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        mine, theirs = ([len(group["params"]) for group in groups] for groups in (self.param_groups, saved_groups))
        if mine != theirs:
            raise ValueError(f"{self._name}.load_state_dict: the saved groups hold {theirs} parameters, not {mine}")
        params = dict(zip((number for group in saved_groups for number in group["params"]), self._parameters()))
        state: Any = defaultdict(dict)
        for key, own in copy.deepcopy(state_dict["state"]).items():
            state[params.get(key, key)] = _like(params[key], own) if key in params else own
        for group, saved in zip(self.param_groups, saved_groups):
            self._check_saved(saved)
            saved["params"] = group["params"]
        groups = [group | saved for group, saved in zip(self.param_groups, saved_groups)]
        self.__setstate__({"state": state, "param_groups": groups})

    def _check_saved(self, group: dict[str, Any]) -> None:
        """A subclass may know which settings it needs."""

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        groups = [
            f"Parameter Group {i}\n" + "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
            for i, group in enumerate(self.param_groups)
        ]
        return "{} (\n{})".format(self._name, "\n".join(groups))


def _like(p: Any, own: dict[str, Any]) -> dict[str, Any]:
    """A parameter's state in its dtype."""

    def cast(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(cast, value)]
        return value.to(p.dtype) if isinstance(value, Tensor) and p.dtype.is_floating_point else value

    return {name: value if name == "step" else cast(value) for name, value in own.items()}


__getattr__ = missing(__name__)
