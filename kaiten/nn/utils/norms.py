"""Weight norm and spectral norm, and their classic forms, which keep their arrays on the layer itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.array import NdArray, asarray
from ...core.interpreter import composite
from ...core.random import generator
from ...guards.arguments import axis_of, integer, number
from ...support.torch_hints import advising
from ...support.types import Plain
from ...transforms.recomputation import update_statistic
from ..module import Module, Parameter
from .parametrize import derive, is_running, parameter_of, real_module, settle


class WeightNorm(Module):
    """`g * v / |v|`, with one norm for each index along `axis`. As in PyTorch, -1 is like None: one norm for all."""

    def __init__(self, weight: NdArray, axis: int | None) -> None:
        self.axis = None if axis in (None, -1) else axis_of("weight_norm", axis, weight.shape)

    def norm(self, v: NdArray) -> Any:
        others = tuple(axis for axis in range(v.ndim) if axis != self.axis)
        return np.sqrt((v * v).sum(others, keepdims=self.axis is not None))

    def right_inverse(self, weight: NdArray) -> tuple[NdArray, NdArray]:
        return self.norm(weight), weight

    def forward(self, g: NdArray, v: NdArray) -> Any:
        return v * (g / self.norm(v))


class SpectralNorm(Module):
    """A weight over its largest singular value, as a matrix with a row for each index along `axis`.

    That is estimated as `u @ matrix @ v`, and power iteration moves `u` and `v` towards the singular vectors.
    """

    _u: NdArray
    _v: NdArray

    def __init__(self, module: Module, weight: NdArray, n_power_iterations: int, eps: float, axis: int | None) -> None:
        op = "spectral_norm"
        if axis is None:  # where the outputs are
            axis = int(any(cls.__name__.startswith("ConvTranspose") for cls in type(module).__mro__))
        self.axis, self.eps = axis_of(op, axis, weight.shape), number(op, "eps", eps, 0)
        self.n_power_iterations = integer(op, "n_power_iterations", n_power_iterations, 1)

    def matrix(self, weight: Any) -> Any:
        return np.moveaxis(weight, self.axis, 0).reshape(weight.shape[self.axis], -1)

    def first_vectors(self, weight: NdArray) -> list[Plain]:
        rows = weight.shape[self.axis]
        return [
            _unit(generator().standard_normal(n).astype(weight.dtype), self.eps) for n in (rows, weight.size // rows)
        ]

    def divided(self, weight: NdArray, u: NdArray, v: NdArray, steps: int, u_first: bool) -> Any:
        matrix = self.matrix(weight)
        if steps and u_first:
            v, u = power_iteration(matrix.detach().T, v, u, steps, self.eps)
        elif steps:
            u, v = power_iteration(matrix.detach(), u, v, steps, self.eps)
        return weight / (u @ (matrix @ v))

    def forward(self, weight: NdArray) -> Any:
        if weight.ndim == 1:
            return weight / np.linalg.norm(weight).clip(self.eps)
        return self.divided(weight, self._u, self._v, self.n_power_iterations * self.training, u_first=True)


def _unit(x: Plain, eps: float) -> Any:
    return x / max(float(np.linalg.norm(x)), eps)


@composite
def power_iteration(matrix: NdArray, u: NdArray, v: NdArray, steps: int, eps: float) -> tuple[NdArray, NdArray]:
    """Move `v` and then `u`, in place, and return copies of them."""
    a, left, right = matrix.data, u.data, v.data
    for _ in range(steps):
        left = _unit(a @ (right := _unit(left @ a, eps)), eps)
    update_statistic(u, left)
    update_statistic(v, right)
    return asarray(u.data).copy(), asarray(v.data).copy()  # a run that is repeated leaves them as the first one did


class _ClassicWeightNorm:
    suffixes = "_g", "_v"

    def __init__(self, norm: WeightNorm) -> None:
        self.norm = norm

    def __call__(self, module: Module, name: str) -> Any:
        return self.norm.forward(*[getattr(module, name + suffix) for suffix in self.suffixes])


class _ClassicSpectralNorm:
    suffixes = "_orig", "_u", "_v"

    def __init__(self, norm: SpectralNorm) -> None:
        self.norm, self.has_run = norm, False

    def __call__(self, module: Module, name: str) -> Any:
        weight, u, v = (getattr(module, name + suffix) for suffix in self.suffixes)
        self.has_run |= is_running(module)
        if not self.has_run:  # so that an initialiser reaches the original
            return weight
        steps = self.norm.n_power_iterations * (module.training and is_running(module))
        return self.norm.divided(weight, u, v, steps, u_first=False)


@advising
def weight_norm(module: Module, name: str = "weight", axis: int | None = 0) -> Any:
    """Train the length and the direction of a weight separately, as `weight_g` and `weight_v`. Returns `module`.

    There is a length for each index along `axis`, or with None one for all. Initialise the layer before this.

    >>> {name: a.shape for name, a in nn.utils.weight_norm(nn.Linear(3, 2)).state_dict().items()}
    {'bias': (2,), 'weight_g': (2, 1), 'weight_v': (2, 3)}
    """
    weight = parameter_of("weight_norm", owner := real_module("weight_norm", module), name)
    recipe = _ClassicWeightNorm(WeightNorm(weight, axis))
    for suffix, x in zip(recipe.suffixes, recipe.norm.right_inverse(weight)):
        setattr(owner, name + suffix, Parameter(x, weight.requires_grad))
    derive(owner, name, recipe)
    return module


@advising
def spectral_norm(
    module: Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, axis: int | None = None
) -> Any:
    """Divide a weight by its largest singular value, whose estimate improves at each call in training.

    It keeps `weight_orig`, and the buffers `weight_u` and `weight_v`. As in PyTorch, `weight` is `weight_orig` itself
    until the first call. `axis` is that of the outputs. Returns `module`.
    """
    weight = parameter_of("spectral_norm", owner := real_module("spectral_norm", module), name)
    recipe = _ClassicSpectralNorm(SpectralNorm(owner, weight, n_power_iterations, eps, axis))
    setattr(owner, f"{name}_orig", weight)
    for suffix, vector in zip(recipe.suffixes[1:], recipe.norm.first_vectors(weight)):
        owner.register_buffer(name + suffix, vector)
    derive(owner, name, recipe)
    return module


def _remove(op: str, module: Module, name: str, kind: type) -> Any:
    owner = real_module(op, module)
    if not isinstance(recipe := vars(owner).get("_derived", {}).get(name), kind):
        raise ValueError(
            f"{op}: {type(module).__name__}.{name} has no {op.removeprefix('remove_')}; for one from "
            "nn.utils.parametrizations, use nn.utils.parametrize.remove_parametrizations"
        )
    recipe.has_run = True  # type: ignore[attr-defined]
    names = [name + suffix for suffix in recipe.suffixes]  # type: ignore[attr-defined]
    weight = Parameter(getattr(owner, name), any(getattr(owner, part).requires_grad for part in names))
    for part in names:
        delattr(owner, part)
    owner._buffer_names = {other: is_saved for other, is_saved in owner._buffer_names.items() if other not in names}
    settle(owner, name, weight)
    return module


def remove_weight_norm(module: Module, name: str = "weight") -> Any:
    """Put a new, ordinary parameter with the present value in place of `weight_g` and `weight_v`."""
    return _remove("remove_weight_norm", module, name, _ClassicWeightNorm)


def remove_spectral_norm(module: Module, name: str = "weight") -> Any:
    """Put a new, ordinary parameter with the divided value in place of `weight_orig` and its vectors."""
    return _remove("remove_spectral_norm", module, name, _ClassicSpectralNorm)
