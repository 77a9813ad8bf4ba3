"""The embedding layer."""

from typing import Any, Self

import numpy as np

from .. import functions as F
from ..core.array import asarray
from ..core.random import generator
from ..guards.arguments import integer, number, unsupported
from ..support.types import ArrayLike
from . import init
from .module import Module, Parameter


class Embedding(Module):
    """A table of `num_embeddings` vectors, looked up by index. The options are those of `F.embedding`.

    The row `padding_idx` starts as zeros and is not trained.
    """

    max_norm: float | None = None
    norm_type = 2.0
    scale_grad_by_freq = False

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: ArrayLike = None,
        _freeze: bool = False,
    ) -> None:
        op = "Embedding"
        unsupported(op, sparse=sparse)
        self.num_embeddings = integer(op, "num_embeddings", num_embeddings, 1)
        self.embedding_dim = integer(op, "embedding_dim", embedding_dim, 1)
        if padding_idx is not None and not -num_embeddings <= integer(op, "padding_idx", padding_idx) < num_embeddings:
            raise ValueError(f"{op}: padding_idx {padding_idx} is outside a table of {num_embeddings} rows")
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm = None if max_norm is None else number(op, "max_norm", max_norm, 0)
        self.norm_type, self.scale_grad_by_freq = number(op, "norm_type", norm_type), scale_grad_by_freq
        self.weight = Parameter(self._drawn() if _weight is None else _weight, not _freeze)
        if self.weight.shape != (num_embeddings, embedding_dim):
            raise ValueError(f"{op}: the weight has shape {self.weight.shape}, not {(num_embeddings, embedding_dim)}")

    @classmethod
    def from_pretrained(
        cls,
        embeddings: ArrayLike,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer with a copy of `embeddings` for its table, which by default is not trained."""
        if len(shape := asarray(embeddings).shape) != 2:
            raise ValueError(f"Embedding.from_pretrained: needs a matrix, got shape {shape}")
        return cls(shape[0], shape[1], padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, embeddings, freeze)

    def _drawn(self) -> Any:
        table = generator().standard_normal((self.num_embeddings, self.embedding_dim), np.float32)
        if self.padding_idx is not None:
            table[self.padding_idx] = 0
        return table

    def reset_parameters(self) -> None:
        init.constant_(self.weight, self._drawn())

    def forward(self, indices: ArrayLike) -> Any:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq
        return F.embedding(indices, self.weight, self.padding_idx, *options)
