"""What every optimizer shares: parameter groups, state, and the loop over parameters."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from kaiten.core.access import maker, unwrap
from kaiten.core.array import NdArray
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite, mode
from kaiten.core.recording import recording
from kaiten.core.views import protect
from kaiten.guards.arguments import number
from kaiten.guards.debugging import check_update, is_debugging
from kaiten.support.interrupts import finish, uninterrupted
from kaiten.support.types import Plain

Parameters = Iterable[NdArray] | Iterable[dict[str, Any]]
Group = dict[str, Any]
State = dict[str, Any]

_WITH_KERNELS = f"{__package__}.adam", f"{__package__}.sgd"
_NON_NEGATIVE = (
    *("lr", "eps", "weight_decay", "momentum", "momentum_decay", "lr_decay", "alpha", "initial_accumulator_value"),
    *("tolerance_grad", "tolerance_change"),
)


class Optimizer:
    """The base of all optimizers. A subclass passes on its default settings, and defines `update`.

    `params` are tracked arrays, or dicts that each hold `"params"` and the settings that differ for those.

    >>> class SignDescent(optimizers.Optimizer):
    ...     def update(self, p, grad, state, group):
    ...         p -= group["lr"] * np.sign(grad)
    >>> w = kt.array([1.0, -1.0], requires_grad=True)
    >>> optimizer = SignDescent([w], {"lr": 0.25})
    >>> (w * w).sum().backward()
    >>> optimizer.step()
    >>> w.data
    array([ 0.75, -0.75])
    """

    # Called before gradients are used: with the optimizer or, for clipping, the parameters. A job of ranks fills them.
    _before_step: ClassVar[list[Callable[["Optimizer"], object]]] = []
    _before_clipping: ClassVar[list[Callable[[Iterable[NdArray]], object]]] = []

    def __init__(self, params: Parameters, defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self.state: dict[NdArray, State] = {}
        if isinstance(params, NdArray | Mapping) or not isinstance(params, Iterable):
            raise TypeError(f"{self._name}: params must be a list, or model.parameters(); got {type(params).__name__}")
        given: list[Any] = list(params)
        if not given:
            raise ValueError(f"{self._name}: got no parameters")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    @property
    def _name(self) -> str:
        return type(self).__name__

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        """Change the plain array `p` in place, and leave `grad` alone.

        `state` is this parameter's own, at first empty.
        """
        raise NotImplementedError

    def _check_settings(self, group: Group) -> None:
        for name in _NON_NEGATIVE:
            if name in self.defaults:
                group[name] = number(self._name, name, group[name], 0)

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Train more parameters, with these settings in place of the defaults."""
        mode.get().effect("an optimizer is made, or gains parameters")
        params = [group["params"]] if isinstance(group["params"], NdArray) else list(group["params"])
        for p in params:
            if not isinstance(p, NdArray) or p.dtype.kind not in "fc":
                kind = f"an array of {p.dtype}" if isinstance(p, NdArray) else type(p).__name__
                raise TypeError(f"{self._name}: can only train NdArrays of floats, got {kind}")
            if (call := maker(p)) is not None and call.parents:
                raise ValueError(
                    f"{self._name}: a parameter is the result of {call.function.name}; make it with nn.Parameter"
                )
        everything = self._parameters() + params
        if len(set(map(id, everything))) < len(everything):
            raise ValueError(f"{self._name}: a parameter appears more than once, and would be updated twice")
        if unknown := set(group) - {*self.defaults, "params", "name", "initial_lr"}:
            raise ValueError(f"{self._name}: a parameter group has the unknown settings {sorted(unknown)}")
        complete = {**self.defaults, **group, "params": params}
        self._check_settings(complete)
        self.param_groups.append(complete)

    def _parameters(self) -> list[NdArray]:
        return [p for group in self.param_groups for p in group["params"]]

    @composite
    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, which would otherwise add up from one backward pass to the next."""
        for group in self.param_groups:
            for p in group["params"]:
                p.grad = None if set_to_none or p.grad is None else np.zeros_like(p.grad)

    @composite
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. A `closure` is called first, and its result returned."""
        loss = None
        if closure is not None:
            with recording():
                loss = closure()
        for check in Optimizer._before_step:
            check(self)
        uninterrupted(self._update_all)
        return loss

    def _update_all(self) -> None:
        # A kernel stands in for the `update` of Adam or of SGD, but not for one that has replaced that.
        has_kernel = getattr(self.update, "__globals__", {}).get("__name__") in _WITH_KERNELS and not is_debugging()
        for group in self.param_groups:
            if params := [p for p in group["params"] if p.grad is not None]:
                cost = has_kernel and 2 * sum([unwrap(p).size for p in params])
                kernel_for(update_each, unwrap(params[0]), cost, None)(self, params, group)

    def _update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        if p.dtype.char in "fd" and not is_debugging():
            self.update(p, grad, state, group)
            return
        if p.dtype.kind == "c":  # a complex number is trained as its two parts
            p, grad = (a[..., None].view(a.real.dtype) for a in (p, grad))
        before = p.copy() if is_debugging() else None
        if p.dtype.itemsize > 2:
            self.update(p, grad, state, group)
        else:  # in float16, eps and the squares of small gradients are 0
            self.update(wide := p.astype(np.float32), grad.astype(np.float32), state, group)
            p[...] = wide
        if before is not None:
            check_update(self._name, before, grad, p)

    def _state_names(self, group: Group) -> set[str]:
        """What one of kaiten's own optimizers keeps for each parameter with these settings."""
        state: State = {}
        if type(self).__module__.startswith("kaiten."):
            self.update(np.ones((1, 1)), np.ones((1, 1)), state, group)
        return set(state)

    def _state_shape(self, p: NdArray) -> tuple[int, ...]:
        return (*p.shape, 2) if p.dtype.kind == "c" else p.shape

    def state_dict(self) -> dict[str, Any]:
        """A copy of the settings and the state, with the parameters numbered in order."""
        numbers = {p: i for i, p in enumerate(self._parameters())}
        groups = [{**group, "params": [numbers[p] for p in group["params"]]} for group in self.param_groups]
        return copy.deepcopy({"state": {numbers[p]: state for p, state in self.state.items()}, "param_groups": groups})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a `state_dict` of the same kind of optimizer. If anything is wrong, nothing is changed."""
        where = f"{self._name}.load_state_dict"
        if not isinstance(state_dict, Mapping) or not {"state", "param_groups"} <= set(state_dict):
            raise ValueError(f"{where}: needs a dict with the keys 'state' and 'param_groups'")
        saved_groups, parameters = copy.deepcopy(state_dict["param_groups"]), self._parameters()
        mine, theirs = ([len(g.get("params", ())) for g in groups] for groups in (self.param_groups, saved_groups))
        if mine != theirs:
            raise ValueError(f"{where}: the saved groups hold {theirs} parameters, but these hold {mine}")
        for saved in saved_groups:
            if missing := set(self.defaults) - set(saved):
                raise ValueError(
                    f"{where}: the settings {sorted(missing)} are missing; was it another kind of optimizer?"
                )
            if saved.get("maximize"):
                raise ValueError(f"{where}: maximize=True is not supported")
            self._check_settings(saved)
        required = [names for group in saved_groups for names in [self._state_names(group)] * len(group["params"])]
        state = {}
        for index, saved in state_dict["state"].items():
            if index not in range(len(parameters)):
                raise ValueError(
                    f"{where}: there is state for parameter {index!r}, but only {len(parameters)} parameters"
                )
            p = parameters[index]
            shape = self._state_shape(p)
            if saved and (missing := required[index] - set(saved)):
                raise ValueError(f"{where}: the state of parameter {index} lacks {sorted(missing)}")
            state[p] = dict(saved)
            for name, value in saved.items():
                if name == "step":
                    state[p][name] = int(value)
                elif isinstance(value, np.ndarray):
                    if value.shape != shape:
                        raise ValueError(f"{where}: {name} of parameter {index} has shape {value.shape}, not {shape}")
                    state[p][name] = value.astype(np.promote_types(p.data.real.dtype, np.float32), "C")
        finish(self._adopt, state, saved_groups)

    def _adopt(self, state: dict[NdArray, State], saved_groups: list[Group]) -> None:
        self.state = state
        for group, saved in zip(self.param_groups, saved_groups):
            group.update(saved, params=group["params"])


def update_each(optimizer: Optimizer, params: list[NdArray], group: Group) -> None:
    for p in params:
        optimizer._update(protect(p), p.grad, optimizer.state.setdefault(p, {}), group)  # type: ignore[arg-type]


def slot(state: State, name: str, p: Plain, initial: float = 0) -> Plain:
    """The array `name` of a parameter's state, made on first need. It follows the parameter through `astype`."""
    array: Plain | None = state.get(name)
    if array is None or array.dtype != p.dtype or not array.flags.carray:
        array = state[name] = np.full(p.shape, initial, p.dtype) if array is None else array.astype(p.dtype, "C")
    if array.shape != p.shape:
        raise ValueError(f"step: a parameter has changed shape from {array.shape} to {p.shape}; make a new optimizer")
    return array


def count_step(state: State) -> int:
    step: int = state.get("step", 0) + 1
    state["step"] = step
    return step


def decayed(grad: Plain, p: Plain, group: Group) -> Plain:
    """The gradient, with that of the penalty `weight_decay * p² / 2` added."""
    return grad + group["weight_decay"] * p if group["weight_decay"] else grad
