"""The random generator behind `kaiten.random`, initialisation, shuffling and the random layers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .array import plain
from .interpreter import composite, mode

__all__ = ["Seed", "draw", "generator", "get_rng_state", "seed", "set_rng_state"]

Seed: TypeAlias = "np.random.Generator | int | None"


@functools.cache  # made on first need, since NumPy imports `np.random` lazily
def _shared() -> np.random.Generator:
    return np.random.default_rng()


def seed(n: int) -> None:
    """Make everything random in kaiten repeatable. NumPy's own global generator is left alone."""
    mode.get().effect("kt.seed is called")
    _shared().bit_generator.state = np.random.default_rng(n).bit_generator.state


def generator(rng: Seed = None) -> np.random.Generator:
    """The generator that an `rng` argument stands for: itself, a new one from a seed, or by default kaiten's own."""
    source = _shared() if rng is None else np.random.default_rng(rng)
    if rng is None or source is rng:
        mode.get().effect("random numbers are drawn outside a layer", source)
    return source


def _uniform(source: np.random.Generator, shape: tuple[int, ...], dtype: Any) -> Any:
    return source.random(shape, dtype)


@composite
def draw(
    rng: Seed, shape: tuple[int, ...], dtype: Any, sampler: Callable[..., Any] = _uniform, *parameters: Any
) -> Any:
    """`sampler(generator, shape, dtype, *parameters)`: by default, uniform numbers in [0, 1).

    An interpreter may give them as an NdArray. The parameters get no gradient, and broadcast against `shape`. A
    sampler must take more leading axes in `shape` as a request for more draws, since that is how a batch is drawn.
    """
    return sampler(generator(rng), shape, dtype, *map(plain, parameters))


def get_rng_state() -> dict[str, Any]:
    """The state of kaiten's generator, in a form that `kt.save` can store."""
    return dict(_shared().bit_generator.state)


def set_rng_state(state: dict[str, Any]) -> None:
    """Go on drawing from where `get_rng_state` was called."""
    mode.get().effect("kt.set_rng_state is called")
    _shared().bit_generator.state = state
