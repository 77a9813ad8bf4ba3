"""Pruning: a weight becomes the product of the parameter `weight_orig` and the buffer `weight_mask`."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from ....core.recording import no_grad
from ....nn.utils.parametrize import settle
from ..._paths import missing
from ..._tables import FUNCTIONS
from ..module import Module
from .parametrize import derive, parameter_of

__all__ = [
    "BasePruningMethod", "CustomFromMask", "Identity", "L1Unstructured", "LnStructured", "RandomStructured",
    "RandomUnstructured", "custom_from_mask", "global_unstructured", "identity", "is_pruned", "l1_unstructured",
    "ln_structured", "random_structured", "random_unstructured", "remove",
]  # fmt: skip
__getattr__ = missing(__name__)


def _masked(module: Any, name: str) -> Any:
    return getattr(module, f"{name}_mask") * getattr(module, f"{name}_orig")


def _pruned(module: Any) -> list[str]:
    return [name for name, recipe in vars(module).get("_derived", {}).items() if recipe is _masked]


def _mask(module: Any, name: str) -> Any:
    return getattr(module, f"{name}_mask") if name in _pruned(module) else FUNCTIONS["ones_like"](getattr(module, name))


class BasePruningMethod:
    """A subclass writes `compute_mask`. It sees only the elements, or along `dim` the slices, that are left."""

    PRUNING_TYPE: ClassVar[str]
    dim: int

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no compute_mask method")

    def _narrowed(self, scores: Any, mask: Any) -> Any:
        """What is left of an earlier mask."""
        if self.PRUNING_TYPE == "unstructured":
            alive = mask == 1
        elif self.PRUNING_TYPE == "structured":
            alive = (*[slice(None)] * range(mask.ndim)[self.dim], _slices(mask, self.dim).any(1))
        else:
            alive = ...
        narrowed = mask.clone()
        narrowed[alive] = self.compute_mask(scores[alive], mask[alive]).to(mask.dtype)
        return narrowed

    def prune(self, t: Any, default_mask: Any = None, importance_scores: Any = None) -> Any:
        mask = FUNCTIONS["ones_like"](t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    @classmethod
    def apply(cls, module: Any, name: str, *args: Any, importance_scores: Any = None, **kwargs: Any) -> Any:
        method, is_again = cls(*args, **kwargs), name in _pruned(module)
        with no_grad():
            weight = getattr(module, name) if is_again else parameter_of("prune", module, name)
            compute = method._narrowed if is_again else method.compute_mask
            mask = compute(_scores(weight, importance_scores), _mask(module, name)).to(weight.dtype)
        if not is_again:
            module.register_parameter(f"{name}_orig", weight)
            derive(module, name, _masked)
        module.register_buffer(f"{name}_mask", mask)
        return method


def _scores(weight: Any, given: Any) -> Any:
    if given is not None and given.shape != weight.shape:
        raise ValueError(f"prune: the importance scores have shape {given.shape}, but the weight has {weight.shape}")
    return weight if given is None else given


def _slices(x: Any, dim: int) -> Any:
    if x.ndim < 2:
        raise ValueError(f"prune: structured pruning needs two or more dimensions, got shape {x.shape}")
    return x.movedim(dim, 0).flatten(1)


def _weakest(worth: Any, amount: Any) -> Any:
    """The places of the least elements of a vector: `amount` of them if that is an integer, or else that share."""
    is_count = isinstance(amount, numbers.Integral)
    if not 0 <= amount <= (len(worth) if is_count else 1):
        raise ValueError(f"prune: amount must be a share from 0 to 1, or a count up to {len(worth)}, got {amount}")
    return worth.topk(amount if is_count else round(amount * len(worth)), largest=False).indices


class L1Unstructured(BasePruningMethod):
    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def _worth(self, t: Any) -> Any:
        return t.abs()

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        return default_mask.flatten().index_fill(0, _weakest(self._worth(t).flatten(), self.amount), 0).view_as(t)


class RandomUnstructured(L1Unstructured):
    def _worth(self, t: Any) -> Any:
        return FUNCTIONS["rand_like"](t)


class RandomStructured(BasePruningMethod):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount, self.dim = amount, dim

    def _worth(self, slices: Any) -> Any:
        return FUNCTIONS["rand"](len(slices))

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        return default_mask.index_fill(self.dim, _weakest(self._worth(_slices(t, self.dim)), self.amount), 0)


class LnStructured(RandomStructured):
    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        self.amount, self.n, self.dim = amount, n, dim

    def _worth(self, slices: Any) -> Any:
        return slices.norm(self.n, 1)


class Identity(BasePruningMethod):
    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        return default_mask


class CustomFromMask(BasePruningMethod):
    PRUNING_TYPE = "global"

    def __init__(self, mask: Any) -> None:
        self.mask = mask

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        if self.mask.shape != t.shape:
            raise ValueError(f"prune: the mask has shape {self.mask.shape}, but the weight has {t.shape}")
        return default_mask * self.mask.to(default_mask.dtype)


def identity(module: Module, name: str) -> Module:
    Identity.apply(module, name)
    return module


def custom_from_mask(module: Module, name: str, mask: Any) -> Module:
    CustomFromMask.apply(module, name, mask)
    return module


def l1_unstructured(module: Module, name: str, amount: float, importance_scores: Any = None) -> Module:
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_unstructured(module: Module, name: str, amount: float) -> Module:
    RandomUnstructured.apply(module, name, amount)
    return module


def ln_structured(module: Module, name: str, amount: float, n: Any, dim: int, importance_scores: Any = None) -> Module:
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def random_structured(module: Module, name: str, amount: float, dim: int) -> Module:
    RandomStructured.apply(module, name, amount, dim)
    return module


@no_grad()
def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: Any,
    importance_scores: Mapping[tuple[Module, str], Any] | None = None,
    **kwargs: Any,
) -> None:
    """Prune the weights of several modules as if they were one vector."""
    if (method := pruning_method(**kwargs)).PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: needs an unstructured method, got {pruning_method.__name__}")
    places, join = list(parameters), FUNCTIONS["cat"]
    scores = [_scores(getattr(*place), (importance_scores or {}).get(place)) for place in places]
    mask = method._narrowed(join([x.flatten() for x in scores]), join([_mask(*place).flatten() for place in places]))
    for place, x, part in zip(places, scores, mask.split([x.numel() for x in scores])):
        custom_from_mask(*place, part.view_as(x))


@no_grad()
def remove(module: Any, name: str) -> Any:
    """Make it an ordinary parameter again, whose pruned elements are 0."""
    if name not in _pruned(module):
        raise ValueError(f"prune.remove: {type(module).__name__}.{name} has not been pruned")
    weight = getattr(module, f"{name}_orig")
    weight.data = _masked(module, name)
    for suffix in "_orig", "_mask":
        delattr(module, name + suffix)
    settle(module, name, weight)
    return module


def is_pruned(module: Module) -> bool:
    return any(map(_pruned, module.modules()))
