"""Sobol's points, from SciPy."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np

from ..core.random import generator
from ._dtypes import default_float
from ._paths import missing
from ._tensor import box, fresh, unbox

__getattr__ = missing(__name__)


class SobolEngine:
    """Unscrambled, the points are PyTorch's."""

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        from scipy.stats import qmc

        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        chosen = generator().integers(1 << 62) if scramble and seed is None else seed
        self._engine = qmc.Sobol(dimension, scramble=scramble, seed=np.random.default_rng(chosen))

    def draw(self, n: int = 1, *, dtype: Any = None) -> Any:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that n is no power of 2
            return box(fresh(self._engine.random(n).astype(unbox(dtype) or default_float())))

    def draw_base2(self, m: int, *, dtype: Any = None) -> Any:
        return box(fresh(self._engine.random_base2(m).astype(unbox(dtype) or default_float())))

    def reset(self) -> Self:
        self._engine.reset()
        return self

    def fast_forward(self, n: int) -> Self:
        self.draw(n)
        return self
