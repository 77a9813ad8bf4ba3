"""kmodel v3, the model format of the Kendryte K210: read it, simulate it, and write it."""

from .exporting import export
from .model import Model, load

__all__ = ["Model", "export", "load"]
