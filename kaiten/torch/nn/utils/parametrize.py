"""Weights that are computed from other parameters each time that they are used."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ....core.recording import no_grad
from ....nn.utils import parametrize as _own
from ....nn.utils.parametrize import is_parametrized
from ..._paths import missing
from ..containers import ModuleDict, ModuleList
from ..module import Module
from ..parameter import Parameter

__all__ = ["ParametrizationList", "cached", "is_parametrized", "register_parametrization", "remove_parametrizations"]
__getattr__ = missing(__name__)


def parameter_of(op: str, module: Any, name: str) -> Any:
    if not isinstance(weight := vars(module).get(name), Parameter) or not weight._x.size:
        raise ValueError(f"{op}: {type(module).__name__} has no parameter named {name!r}, or it is empty")
    return weight


def derive(module: Any, name: str, recipe: Any) -> None:
    """Have `recipe` stand in for the parameter `name`."""
    delattr(module, name)
    setattr(module, name, None)
    _own.derive(module, name, recipe)


class ParametrizationList(ModuleList):
    """The modules that make a weight, in order, with what they make it of: `original`, or `original0` and so on."""

    forward = _own.ParametrizationList.forward

    def __init__(self, modules: Any, original: Any, unsafe: bool = False) -> None:
        super().__init__(modules)
        start = original
        with no_grad():
            for module in reversed(self):
                with contextlib.suppress(NotImplementedError):
                    start = module.right_inverse(start) if hasattr(module, "right_inverse") else start
            if isinstance(start, tuple | list):
                parts = {f"original{i}": Parameter(x, original.requires_grad) for i, x in enumerate(start)}
            else:  # the same object, so that an optimizer which has it goes on working
                original._x.data, parts = start._x, {"original": original}
        self._parameters.update(parts)
        self._originals = tuple(parts)


def register_parametrization(module: Any, tensor_name: str, parametrization: Module, *, unsafe: bool = False) -> Any:
    """Have the parameter `tensor_name` be `parametrization(original)` from now on. Returns `module`."""
    op = "register_parametrization"
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        module.parametrizations[tensor_name].append(parametrization)
        return module
    shape = (weight := parameter_of(op, module, tensor_name)).shape
    chain = ParametrizationList([parametrization], weight)
    with no_grad(), chain._in_eval_mode():
        if not unsafe and (made := chain().shape) != shape:
            raise ValueError(f"{op}: {tensor_name} has shape {shape}, but the parametrization gives {made}")
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = chain
    derive(module, tensor_name, _own._from_list)
    return module


def remove_parametrizations(module: Any, tensor_name: str, leave_parametrized: bool = True) -> Any:
    """Make it an ordinary parameter again, with its present value or else with the original's. Returns `module`."""
    op = "remove_parametrizations"
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{op}: {type(module).__name__}.{tensor_name} has no parametrization")
    weight = vars(chain := module.parametrizations[tensor_name]).get("original")
    if weight is None and not leave_parametrized:
        raise ValueError(f"{op}: {tensor_name} is made of several originals, so leave_parametrized must be True")
    if weight is None:
        weight = Parameter(chain(), any(p.requires_grad for p in chain.parameters()))
    elif leave_parametrized:
        weight._x.data = chain()._x
    del module.parametrizations[tensor_name]
    if not module.parametrizations:
        del module.parametrizations
    _own.settle(module, tensor_name, weight)
    return module


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Nothing: a weight is computed once in each call of its module in any case."""
    yield
