"""The embedding layer."""

from typing import Any

import numpy as np

from .. import functions as F
from ..core.random import generator
from ..guards.arguments import integer
from ..support.types import ArrayLike
from .module import Module, Parameter


class Embedding(Module):
    """A table of `num_embeddings` vectors, looked up by index.

    The row `padding_idx` starts as zeros and is not trained.
    """

    def __init__(self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None) -> None:
        self.num_embeddings = integer("Embedding", "num_embeddings", num_embeddings, 1)
        self.embedding_dim = integer("Embedding", "embedding_dim", embedding_dim, 1)
        self.weight = Parameter(generator().standard_normal((num_embeddings, embedding_dim), np.float32))
        self.padding_idx = padding_idx
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise ValueError(f"Embedding: padding_idx {padding_idx} is outside a table of {num_embeddings} rows")
            self.weight.data[padding_idx] = 0

    def forward(self, indices: ArrayLike) -> Any:
        return F.embedding(indices, self.weight, self.padding_idx)
