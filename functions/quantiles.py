"""Implicit reparameterisation: the gradient of a draw that is no formula of its parameters and some noise."""

from typing import Any

from kaiten.core.kinds import Elementwise
from kaiten.core.tape import Call
from kaiten.support.extras import require
from kaiten.support.types import Plain, Value


class Quantile(Elementwise):
    """Gives back its first input, a draw of the "gamma" or the "beta" `family`. The others are its shape parameters.

    As they move, the draw keeps its place in the cdf, as if it had been made by inverting that.
    """

    keeps_inputs = keeps_output = True

    def __init__(self, family: str) -> None:
        self.family = family

    def forward(self, call: Call, drawn: Plain, *parameters: Any) -> Any:
        return drawn.copy()[()]

    def backward(self, call: Call, grad: Value) -> Any:
        """a parameter gets -g * (the cdf's slope in it, at y) / (the density at y)"""
        require("scipy.special", "scipy")
        from .scipy_api.special.incomplete import beta_quantile_slopes, gamma_quantile_slope

        given = *call.inputs[1:], call.output
        slopes = [gamma_quantile_slope(*given)] if self.family == "gamma" else beta_quantile_slopes(*given)
        return None, *(parent and grad * slope for parent, slope in zip(call.parents[1:], slopes))
