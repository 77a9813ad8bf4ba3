"""kaiten's weight norm and spectral norm, for Tensors, in their classic forms and as parametrizations."""

from __future__ import annotations

from typing import Any

from ....core.recording import no_grad
from ....nn.utils import norms
from ....nn.utils.parametrize import is_parametrized, settle
from ..._tensor import box, unbox
from .._making import run
from .._views import adopt, view
from ..module import Module
from ..parameter import Parameter
from .parametrize import derive, parameter_of, register_parametrization


class _WeightNorm(Module):
    def __init__(self, weight: Any, dim: int | None) -> None:
        adopt(self, norms.WeightNorm(weight._x, dim))

    def right_inverse(self, weight: Any) -> Any:
        return run(view(self, norms.WeightNorm).right_inverse, weight)

    def forward(self, g: Any, v: Any) -> Any:
        return run(view(self, norms.WeightNorm).forward, g, v)


class _SpectralNorm(Module):
    def __init__(self, module: Module, weight: Any, *settings: Any) -> None:
        adopt(self, norms.SpectralNorm(module, weight._x, *settings))

    def first_vectors(self, weight: Any) -> Any:
        return box(view(self, norms.SpectralNorm).first_vectors(unbox(weight)))

    def divided(self, weight: Any, u: Any, v: Any, steps: int, u_first: bool) -> Any:
        return run(view(self, norms.SpectralNorm).divided, weight, u, v, steps, u_first)

    def forward(self, weight: Any) -> Any:
        return run(view(self, norms.SpectralNorm).forward, weight)


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Train the length and the direction of a weight separately, as `weight_g` and `weight_v`. Returns `module`."""
    norm: Any = _WeightNorm(weight := parameter_of("weight_norm", module, name), dim)
    recipe = norms._ClassicWeightNorm(norm)
    for suffix, x in zip(recipe.suffixes, norm.right_inverse(weight)):
        module.register_parameter(name + suffix, Parameter(x))
    derive(module, name, recipe)
    return module


def spectral_norm(
    module: Any, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Any:
    """Divide a weight by its largest singular value, whose estimate improves at each call in training."""
    norm: Any = _SpectralNorm(
        module, weight := parameter_of("spectral_norm", module, name), n_power_iterations, eps, dim
    )
    recipe = norms._ClassicSpectralNorm(norm)
    module.register_parameter(f"{name}_orig", weight)
    for suffix, vector in zip(recipe.suffixes[1:], norm.first_vectors(weight)):
        module.register_buffer(name + suffix, vector)
    derive(module, name, recipe)
    return module


def _remove(op: str, module: Any, name: str, kind: Any) -> Any:
    if not isinstance(recipe := vars(module).get("_derived", {}).get(name), kind):
        raise ValueError(f"{op}: {type(module).__name__}.{name} has no {op.removeprefix('remove_')}")
    recipe.has_run = True
    weight = Parameter(getattr(module, name))
    for suffix in recipe.suffixes:
        delattr(module, name + suffix)
    settle(module, name, weight)  # type: ignore[arg-type]
    return module


def remove_weight_norm(module: Any, name: str = "weight") -> Any:
    return _remove("remove_weight_norm", module, name, norms._ClassicWeightNorm)


def remove_spectral_norm(module: Any, name: str = "weight") -> Any:
    return _remove("remove_spectral_norm", module, name, norms._ClassicSpectralNorm)


def weight_norm_parametrization(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    return register_parametrization(module, name, _WeightNorm(parameter_of("weight_norm", module, name), dim))


def spectral_norm_parametrization(
    module: Any, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Any:
    with no_grad():
        weight = getattr(module, name) if is_parametrized(module, name) else parameter_of("spectral_norm", module, name)
        norm = _SpectralNorm(module, weight, n_power_iterations, eps, dim)
        if weight.ndim > 1:
            norm._buffers.update(zip(("_u", "_v"), norm.first_vectors(weight)))
            norm.divided(weight, norm._u, norm._v, 16, u_first=True)
    return register_parametrization(module, name, norm)
