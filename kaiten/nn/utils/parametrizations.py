"""Weight norm and spectral norm with PyTorch's newer keys. `parametrize.remove_parametrizations` undoes either."""

from typing import Any

from ...core.recording import no_grad
from ...support.torch_hints import advising
from ..module import Module
from .norms import SpectralNorm, WeightNorm
from .parametrize import is_parametrized, parameter_of, real_module, register_parametrization

__all__ = ["spectral_norm", "weight_norm"]


def _weight(op: str, module: Module, name: str) -> Any:
    return getattr(module, name) if is_parametrized(module, name) else parameter_of(op, real_module(op, module), name)


@advising
def weight_norm(module: Module, name: str = "weight", axis: int | None = 0) -> Any:
    """`nn.utils.weight_norm`, with the keys `parametrizations.weight.original0` and `original1`."""
    weight = parameter_of("weight_norm", real_module("weight_norm", module), name)
    return register_parametrization(module, name, WeightNorm(weight, axis))


@advising
def spectral_norm(
    module: Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, axis: int | None = None
) -> Any:
    """`nn.utils.spectral_norm`, with the keys `parametrizations.weight.original`, `.0._u` and `.0._v`.

    Its estimate starts from 16 iterations, and in training moves also when the weight is read outside a call.
    """
    with no_grad():
        weight = _weight("spectral_norm", module, name)
        norm = SpectralNorm(module, weight, n_power_iterations, eps, axis)
        if weight.ndim > 1:
            for key, vector in zip(("_u", "_v"), norm.first_vectors(weight)):
                norm.register_buffer(key, vector)
            norm.divided(weight, norm._u, norm._v, 16, u_first=True)
    return register_parametrization(module, name, norm)
