"""`scipy.optimize`."""

from typing import Any

from scipy import optimize

from kaiten.core.array import asarray
from kaiten.support.types import ArrayLike

from ..operators.dispatch import implements
from .solvers import minima, roots

STAND_INS = roots.STAND_INS | minima.STAND_INS


@implements(optimize.rosen)
def rosen(x: ArrayLike) -> Any:
    x = asarray(x)
    return (100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(0)
