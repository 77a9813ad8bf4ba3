"""The random generator behind initialisation, shuffling, dropout and the random poolings."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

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


@composite
def draw(rng: Seed, shape: tuple[int, ...], dtype: Any) -> Any:
    """Uniform numbers in [0, 1). An interpreter may give them as an NdArray."""
    return generator(rng).random(shape, dtype)


def get_rng_state() -> dict[str, Any]:
    """The state of kaiten's generator, in a form that `kt.save` can store."""
    return dict(_shared().bit_generator.state)


def set_rng_state(state: dict[str, Any]) -> None:
    """Go on drawing from where `get_rng_state` was called."""
    mode.get().effect("kt.set_rng_state is called")
    _shared().bit_generator.state = state
