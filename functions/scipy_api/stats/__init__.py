"""The rules for `scipy.stats`."""

from typing import Any

from . import continuous, discrete, multivariate, normals, summaries
from .inference import TESTS
from .kernel_density import gaussian_kde
from .stand_ins import LAWS, Distribution

__all__ = ["LAWS", "STAND_INS", "continuous", "discrete", "multivariate", "normals", "summaries"]

STAND_INS: dict[str, Any] = {name: Distribution(name) for name in LAWS} | TESTS | {"gaussian_kde": gaussian_kde}
