"""What the layers share."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..core.array import NdArray, asarray
from ..core.random import Seed, generator
from ..support.types import ArrayLike, Shape
from . import init
from .module import Module, Parameter


def uniform_parameter(shape: Shape, fan_in: int) -> Parameter:
    """PyTorch's default for weights and biases alike: uniform within `±1 / sqrt(fan_in)`."""
    bound = fan_in**-0.5 if fan_in else 0.0
    return Parameter(generator().uniform(-bound, bound, shape).astype(np.float32))


def redraw(fan_in: int, *parameters: NdArray | None) -> None:
    """Fill those that are there as `uniform_parameter` would."""
    bound = fan_in**-0.5 if fan_in else 0.0
    for p in parameters:
        if p is not None:
            init.uniform_(p, -bound, bound)


def cast(x: ArrayLike, like: NdArray | None) -> NdArray:
    """A layer's input in the dtype of its parameters. Complex input is left for the function to refuse."""
    array = x if isinstance(x, NdArray) else asarray(x)
    if like is None or array.dtype == like.dtype or array.dtype.kind == "c":
        return array
    return array.astype(like.dtype)


def own_generator(rng: Seed) -> "np.random.Generator | None":
    """A layer given a seed turns it into a generator once, so that each call draws afresh."""
    return None if rng is None else generator(rng)


class Stateless(Module):
    """A layer that only calls `function`, with the attributes that `settings` names as its keyword arguments."""

    function: ClassVar[Callable[..., Any]]
    settings: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, settings: str = "") -> None:
        super().__init_subclass__()
        if function is not None:
            cls.function, cls.settings = function, tuple(settings.split())
            cls.__doc__ = cls.__doc__ or f"`F.{function.__name__}` as a layer."

    def __init__(self) -> None:
        """There are no settings. This is here so that an unsupported one is refused by name."""

    def forward(self, *inputs: ArrayLike, **named_inputs: ArrayLike) -> Any:
        return type(self).function(*inputs, **named_inputs, **{name: getattr(self, name) for name in self.settings})
