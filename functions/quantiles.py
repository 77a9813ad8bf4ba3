"""Implicit reparameterisation: the gradient of a draw that is no formula of its parameters and some noise."""

from typing import Any

from kaiten.core.kinds import Elementwise
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value


class Quantile(Elementwise):
    """Gives back its first input, a draw. As the others, its parameters, move, it keeps its place in the cdf."""

    def __init__(self, family: str) -> None:
        self.family = family

    def forward(self, call: Call, drawn: Plain, *parameters: Any) -> Any:
        return drawn.copy()[()]

    def backward(self, call: Call, grad: Value) -> Any:
        raise TypeError(f"{self.family}: a draw has no derivative in its shape parameters")
