"""Transforms that are made of others."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.random import generator
from ...guards.arguments import number


def _check(op: str, transforms: Any) -> None:
    if not hasattr(transforms, "__len__"):
        raise TypeError(f"{op}: needs a list of transforms, got {transforms!r}")
    for each in transforms:
        if not callable(each) or (isinstance(each, type) and each.__module__.startswith(__package__)):
            advice = f"; write {each.__name__}()" if isinstance(each, type) else ""
            raise TypeError(f"{op}: needs transforms that can be called on an image, got {each!r}{advice}")


@dataclasses.dataclass(eq=False)
class Compose:
    """One transform after another. Any function will do as one."""

    transforms: Sequence[Callable[[Any], Any]]

    def __post_init__(self) -> None:
        _check(type(self).__name__, self.transforms)

    def __call__(self, img: Any) -> Any:
        return functools.reduce(lambda x, transform: transform(x), self.transforms, img)


@dataclasses.dataclass(eq=False)
class RandomApply(Compose):
    """All of the `transforms` with the chance `p`, and otherwise none."""

    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.p = number("RandomApply", "p", self.p, 0, 1)

    def __call__(self, img: Any) -> Any:
        return super().__call__(img) if generator().random() < self.p else img


@dataclasses.dataclass(eq=False)
class RandomChoice:
    """One of the `transforms`, with chances in proportion to `p`, or else equal."""

    transforms: Sequence[Callable[..., Any]]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        _check("RandomChoice", self.transforms)
        count = len(self.transforms)
        weights = np.ones(count) if self.p is None else np.array(self.p, float)
        if weights.shape != (count,) or (weights < 0).any() or not 0 < weights.sum() < np.inf:
            raise ValueError(
                f"RandomChoice: needs one or more transforms and a weight for each, got {count} and {self.p}"
            )

    def __call__(self, *args: Any) -> Any:
        chances = None if self.p is None else np.divide(self.p, sum(self.p))
        return self.transforms[generator().choice(len(self.transforms), p=chances)](*args)


@dataclasses.dataclass(eq=False)
class Lambda:
    """A function as a transform."""

    lambd: Callable[[Any], Any]

    def __post_init__(self) -> None:
        _check("Lambda", [self.lambd])

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)
