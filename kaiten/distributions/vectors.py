"""The continuous distributions of vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .. import random
from ..core.array import asarray
from ..functions import densities
from ..support.types import ArrayLike, Value
from . import constraints
from .base import Distribution, derived, inside, of_a_value, spread

# ruff: noqa: RUF012


def mode_on_simplex(alpha: Value) -> Value:
    """Where the density is infinite at every corner, PyTorch takes the first."""
    excess = np.where(alpha < 1, 0, alpha - 1)
    excess = np.where((alpha < 1).all(-1, keepdims=True), np.eye(alpha.shape[-1], dtype=alpha.dtype)[0], excess)
    total = excess.sum(-1, keepdims=True)
    return excess / np.where(total == 0, np.nan, total)


class Dirichlet(Distribution):
    """Of chances along the last axis, with a density that goes as `prod(x ** (concentration - 1))`. It needs SciPy,
    except to draw."""

    arg_constraints = dict(concentration=constraints.independent(constraints.positive, 1))
    support, has_rsample = constraints.simplex, True
    concentration: Value

    def __init__(self, concentration: ArrayLike, validate_args: bool | None = None) -> None:
        self._hold(validate_args, concentration=concentration)

    @property
    def mean(self) -> Value:
        return self.concentration / self.concentration.sum(-1, keepdims=True)

    @property
    def mode(self) -> Value:
        return mode_on_simplex(self.concentration)

    @property
    def variance(self) -> Value:
        return densities.dirichlet_variance(self.concentration)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        drawn = random.dirichlet(self.concentration, self._extended_shape(sample_shape)[:-1], np.float64)
        return inside(asarray(drawn, self._dtype), 1)  # rounded only once, so that a long vector still sums to 1

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.dirichlet(value, self.concentration)

    def entropy(self) -> Value:
        return densities.dirichlet_entropy(self.concentration)


class MultivariateNormal(Distribution):
    """Of vectors with the mean `loc`. Give one of the covariance, its inverse, and its Cholesky factor."""

    arg_constraints = dict(
        loc=constraints.real_vector,
        covariance_matrix=constraints.positive_definite,
        precision_matrix=constraints.positive_definite,
        scale_tril=constraints.lower_cholesky,
    )
    support, has_rsample = constraints.real_vector, True
    loc: Value

    def __init__(
        self,
        loc: ArrayLike,
        covariance_matrix: ArrayLike = None,
        precision_matrix: ArrayLike = None,
        scale_tril: ArrayLike = None,
        validate_args: bool | None = None,
    ) -> None:
        given = self._one_of(
            covariance_matrix=covariance_matrix, precision_matrix=precision_matrix, scale_tril=scale_tril
        )
        self._hold(validate_args, loc=loc, **given)
        a = asarray(*given.values(), self._dtype)  # type: ignore[call-arg]
        if scale_tril is not None:
            self._factor: Value = a  # not broadcast, so that a matrix which the batch shares is solved for once
        elif covariance_matrix is not None:  # each triangle gets half of the gradient, as in PyTorch
            self._factor = np.linalg.cholesky((a + a.mT) / 2)
        else:  # with its rows and columns reversed, a matrix has an upper factor
            upper = np.linalg.cholesky((a + a.mT)[..., ::-1, ::-1] / 2)[..., ::-1, ::-1]
            self._factor = np.tril(np.linalg.inv(upper).mT)

    def _for_each(self, matrix: Value) -> Value:
        return spread(matrix, self.batch_shape + 2 * self.event_shape)

    @derived
    def scale_tril(self) -> Value:
        return self._for_each(self._factor)

    @derived
    def covariance_matrix(self) -> Value:
        return self._for_each(self._factor @ self._factor.mT)

    @derived
    def precision_matrix(self) -> Value:
        inverse = np.linalg.inv(np.tril(self._factor))
        return self._for_each(inverse.mT @ inverse)

    @property
    def mean(self) -> Value:
        return self.loc

    @property
    def mode(self) -> Value:
        return self.loc

    @property
    def variance(self) -> Value:
        return spread((self._factor**2).sum(-1), self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Value:
        noise: Value = random.standard_normal(self._extended_shape(sample_shape), self._dtype)
        is_shared = self._factor.ndim == 2
        return self.loc + (noise @ self._factor.T if is_shared else (self._factor @ noise[..., None])[..., 0])

    @of_a_value
    def log_prob(self, value: Value) -> Value:
        return densities.multivariate_normal(value - self.loc, np.tril(self._factor))

    def entropy(self) -> Value:
        return spread(densities.multivariate_normal_entropy(self._factor), self.batch_shape)
