"""SciPy's special functions. kaiten never imports SciPy itself: these rules are entered once the user has."""

import math
import sys
from typing import Any

import numpy as np

from kaiten.core.kinds import Elementwise
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value

from ..operators.arithmetic import Ufunc
from ..operators.dispatch import LATE_RULES

MODULE = "scipy.special"


class Polygamma(Elementwise):
    """The derivative of digamma of this `order`."""

    keeps_inputs = True

    def __init__(self, order: int) -> None:
        self.order = order

    def forward(self, call: Call, x: Plain) -> Any:
        return sys.modules[MODULE].polygamma(self.order, x).astype(x.dtype)

    def backward(self, call: Call, grad: Value) -> Value:
        return grad * Polygamma(self.order + 1)(call.inputs[0])


def _enter_rules() -> None:
    special = sys.modules[MODULE]
    Ufunc(special.erf, lambda g, x: g * np.exp(-x * x) * (2 / math.sqrt(math.pi)))
    Ufunc(special.erfc, lambda g, x: g * np.exp(-x * x) * (-2 / math.sqrt(math.pi)))
    Ufunc(special.expit, lambda g, x, y: g * y * special.expit(-x))
    Ufunc(special.logit, lambda g, x: g / (x * (1 - x)))
    Ufunc(special.gammaln, lambda g, x: g * special.digamma(x))
    Ufunc(special.digamma, lambda g, x: g * Polygamma(1)(x))
    # Where a is 0 the result is 0 for every b, even 0.
    Ufunc(special.xlogy, lambda g, b: g * np.log(b), lambda g, a, b: g * a / np.where((a == 0) & (b == 0), 1, b))


LATE_RULES[MODULE] = _enter_rules
