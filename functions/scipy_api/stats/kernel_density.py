"""`gaussian_kde`, with derivatives in the points, the data, the weights and the bandwidth."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import stats

from kaiten.core.array import plain
from kaiten.core.interpreter import mode
from kaiten.core.peeking import constant
from kaiten.support.trees import map_leaves
from kaiten.support.types import ArrayLike, Value

from ...densities import half_log_det, normal
from ..standing import has_ndarray
from .stand_ins import double, is_tracked


class Kernels:
    """The estimate from data that is on the tape. It has only those of SciPy's methods that can keep it there."""

    def __init__(self, dataset: ArrayLike, bw_method: Any = None, weights: ArrayLike = None) -> None:
        self.dataset = np.atleast_2d(double("dataset", dataset))
        if self.dataset.ndim > 2 or self.dataset.shape[1] <= len(self.dataset):
            raise ValueError(f"gaussian_kde: needs a row for each dimension and more columns, got {self.dataset.shape}")
        self.d, self.n = self.dataset.shape
        if (weights := np.ones(self.n) if weights is None else double("weights", weights)).shape != (self.n,):
            raise ValueError(f"gaussian_kde: needs a weight for each of {self.n} points, got shape {weights.shape}")
        self.weights = weights / weights.sum()
        self.neff = 1 / (self.weights**2).sum()
        if bw_method is None or isinstance(bw_method, str):
            if bw_method not in (None, "scott", "silverman"):
                raise ValueError(f"gaussian_kde: bw_method must be 'scott', 'silverman' or a number, got {bw_method!r}")
            self.factor = (self.neff * ((self.d + 2) / 4 if bw_method == "silverman" else 1)) ** (-1 / (self.d + 4))
        else:
            self.factor = double("bw_method", bw_method(self) if callable(bw_method) else bw_method)
        centred = self.dataset - (self.dataset @ self.weights)[:, None]
        self.covariance = self.factor**2 * (centred * self.weights) @ centred.T / (1 - 1 / self.neff)

    def _log_kernels(self, points: ArrayLike) -> Value:
        """Of each point, along the first axis, about each datum."""
        points = np.atleast_2d(double("points", points))
        points = points.T if points.shape == (1, self.d) else points
        if points.ndim > 2 or len(points) != self.d:
            raise ValueError(f"gaussian_kde: the points must have {self.d} rows, got shape {points.shape}")
        lower = np.linalg.cholesky(self.covariance)
        gaps = np.linalg.solve(lower, points)[:, :, None] - np.linalg.solve(lower, self.dataset)[:, None]
        return normal(gaps).sum(0) - half_log_det(lower)

    def evaluate(self, points: ArrayLike) -> Value:
        return np.exp(self._log_kernels(points)) @ self.weights

    def logpdf(self, x: ArrayLike) -> Value:
        logs = self._log_kernels(x)
        peak = np.where(self.weights > 0, constant(logs), -np.inf).max(1)  # taken out, so that exp cannot underflow
        return peak + np.log(np.exp(np.minimum(logs - peak[:, None], 700)) @ self.weights)

    def pdf(self, x: ArrayLike) -> Value:
        return self.evaluate(x)

    def __call__(self, points: ArrayLike) -> Value:
        return self.evaluate(points)


class gaussian_kde(Kernels, stats.gaussian_kde):  # type: ignore[misc]
    """SciPy's `gaussian_kde`, with derivatives in the data, the weights, the bandwidth and the points."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if is_tracked(given := (args, kwargs)) or (has_ndarray(given) and mode.get().follows_values):
            return Kernels(*args, **kwargs)
        return super().__new__(cls)

    def __init__(self, dataset: ArrayLike, bw_method: Any = None, weights: ArrayLike = None) -> None:
        numbers = map_leaves(lambda x: np.array(plain(x))[()] if has_ndarray(x) else x, (dataset, bw_method, weights))
        stats.gaussian_kde.__init__(self, *numbers)

    def evaluate(self, points: ArrayLike) -> Value:
        return (Kernels if has_ndarray(points) else stats.gaussian_kde).evaluate(self, points)

    def logpdf(self, x: ArrayLike) -> Value:
        return (Kernels if has_ndarray(x) else stats.gaussian_kde).logpdf(self, x)

    def resample(self, size: int | None = None, seed: Any = None) -> Any:
        mode.get().effect("scipy.stats draws random numbers; use kaiten.random")
        return super().resample(size, seed)
