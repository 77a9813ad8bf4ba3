"""Derived weights and packed sequences, under PyTorch's names."""

from typing import TYPE_CHECKING

from ...support import torch_hints
from . import parametrizations, parametrize, rnn
from .norms import remove_spectral_norm, remove_weight_norm, spectral_norm, weight_norm

__all__ = [
    "parametrizations",
    "parametrize",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "weight_norm",
]

if not TYPE_CHECKING:
    __getattr__ = torch_hints.module_getattr(
        __name__, {f"clip_grad_{by}_": f"use optimizers.clip_grad_{by}" for by in ("norm", "value")}
    )
