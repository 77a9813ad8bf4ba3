"""PyTorch's utilities. Each is loaded when it is first used."""

from .._paths import missing as _missing

__getattr__ = _missing(__name__)
