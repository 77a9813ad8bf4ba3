"""Reads the tensors and plain values in the zip files that PyTorch's `torch.save` writes. It executes nothing."""

from .archive import Makers, is_legacy, read
from .values import read_plain

__all__ = ["Makers", "is_legacy", "read", "read_plain"]
