"""`Distribution`, the base class for a program's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import distributions
from .._paths import missing
from .._tensor import Size


class Distribution(distributions.Distribution):
    """Of kaiten's base class it keeps all that does not look inside an array."""

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, x in self._parameters().items() if self._validate_args else ():
            self._check(name, self.arg_constraints[name], x)

    def _check(self, name: str, constraint: Any, x: Any) -> None:
        if not constraint.check(x).all():
            raise ValueError(f"{self._title}: {name} must satisfy {constraint}, got {x}")

    def _validate_sample(self, value: Any) -> None:
        if self.support is not None:
            self._check("a value", self.support, value)

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size(sample_shape) + self.batch_shape + self.event_shape

    def sample_n(self, n: int) -> Any:
        return self.sample((n,))

    def perplexity(self) -> Any:
        entropy: Any = self.entropy()
        return entropy.exp()

    def expand(self, batch_shape: Sequence[int]) -> Any:
        raise self._lacks("expand")

    def __repr__(self) -> str:
        shown = (f"{name}: {x if x.numel() == 1 else x.size()}" for name, x in self._parameters().items())
        return f"{self._title}({', '.join(shown)})"


__getattr__ = missing(__name__)
