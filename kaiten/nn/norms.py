"""Layers that divide vectors by their length, or compare them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import functions as F
from ..guards.arguments import integer
from ..support.types import ArrayLike
from .common import Stateless, cast
from .init import ones_
from .module import Module, Parameter


class RMSNorm(Module):
    """`F.rms_norm` as a layer."""

    def __init__(
        self, normalized_shape: int | Sequence[int], eps: float | None = None, elementwise_affine: bool = True
    ) -> None:
        self.normalized_shape = tuple(integer("RMSNorm", "normalized_shape", n, 1) for n in np.ravel(normalized_shape))
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight = Parameter(np.ones(self.normalized_shape, np.float32)) if elementwise_affine else None

    def reset_parameters(self) -> None:
        if self.weight is not None:
            ones_(self.weight)

    def forward(self, x: ArrayLike) -> Any:
        return F.rms_norm(cast(x, self.weight), self.normalized_shape, self.weight, self.eps)


class CosineSimilarity(Stateless, function=F.cosine_similarity, settings="axis eps"):
    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        self.axis, self.eps = axis, eps


class PairwiseDistance(Stateless, function=F.pairwise_distance, settings="p eps keepdims"):
    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdims: bool = False) -> None:
        self.p, self.eps, self.keepdims = p, eps, keepdims
