"""PyTorch's modules and layers."""

from .._tables import missing as _missing
from .module import Module
from .parameter import Parameter

__all__ = ["Module", "Parameter"]
__getattr__ = _missing(__name__)
