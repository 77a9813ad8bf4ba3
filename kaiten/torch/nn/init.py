"""`torch.nn.init`: kaiten's initialisers, for Tensors. Each fills its argument off the tape, and returns it."""

from __future__ import annotations

import inspect
import math
from typing import Any

import numpy as np

from ...core.random import generator as _generator
from ...core.recording import no_grad as _no_grad
from ...guards.arguments import choice as _choice
from ...nn import init as _init
from .._paths import missing as _missing
from .._tensor import Tensor as _Tensor
from .._tensor import box as _box
from .._tensor import unbox as _unbox
from .._writing import assign as _assign
from ._respelling import parameter as _parameter


def _dirac_(x: Any, groups: int = 1) -> Any:
    """The weight of a convolution that passes its input on."""
    if x.ndim not in (3, 4, 5) or len(x) % groups:
        raise ValueError(f"dirac_: needs a convolution's weight, whose filters divide into {groups}; got {x.shape}")
    x[...] = 0
    x[(..., *[n // 2 for n in x.shape[2:]])] = np.tile(np.eye(len(x) // groups, x.shape[1]), (groups, 1))
    return x


def _sparse_(x: Any, sparsity: float, std: float = 0.01, *, rng: Any = None) -> Any:
    """Normal values, with that share of each column zero."""
    if x.ndim != 2:
        raise ValueError(f"sparse_: needs a matrix, got shape {x.shape}")
    ranks = _generator(rng).random(x.shape).argsort(0)
    return _init.normal_(x, 0, std, rng=rng) * (ranks >= math.ceil(sparsity * len(x)))


def _for_tensors(fill: Any) -> Any:
    def filled(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(tensor, *args, **kwargs).arguments
        if not isinstance(bound.pop("tensor"), _Tensor):
            raise TypeError(f"{filled.__name__}: needs a tensor, got {type(tensor).__name__}")
        given = {"rng" if key == "generator" else key: _unbox(value) for key, value in bound.items()}
        given |= {key: value.item() for key, value in given.items() if getattr(value, "ndim", None) == 0}
        if tensor._x.size:  # which the weight of a lazy layer refuses to tell
            with _no_grad():
                values = fill(np.empty(tensor.shape, tensor._x.dtype), **given)
                _assign(tensor, ..., _box(values)._x, filled.__name__)
        return tensor

    own = list(inspect.signature(fill).parameters.values())[1:]
    listed = [_parameter("generator" if p.name == "rng" else p.name, p.default) for p in own]
    signature = filled.__signature__ = inspect.Signature([_parameter("tensor"), *listed])  # type: ignore[attr-defined]
    filled.__name__ = filled.__qualname__ = fill.__name__.lstrip("_")
    filled.__doc__ = fill.__doc__
    return filled


def _calculate_fan_in_and_fan_out(tensor: _Tensor) -> tuple[int, ...]:
    return tuple(_init._fans(tensor._x).values())


def _calculate_correct_fan(tensor: _Tensor, mode: str) -> int:
    fans = _init._fans(tensor._x)
    return fans[_choice("init", "mode", mode.lower(), fans)]


calculate_gain = _init.calculate_gain

_FILLS = [getattr(_init, name) for name in _init.__all__ if name.endswith("_")] + [_dirac_, _sparse_]
_TABLE = {each.__name__: each for each in map(_for_tensors, _FILLS)}
_TABLE |= {name[:-1]: each for name, each in _TABLE.items() if name not in ("zeros_", "ones_", "trunc_normal_")}

__all__ = ["calculate_gain", *_TABLE]
__getattr__ = _missing(__name__)
globals().update(_TABLE)
