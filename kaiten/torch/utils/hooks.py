"""The class of what registering a hook returns."""

from ...transforms.hooks import RemovableHandle
from .._paths import missing

__all__ = ["RemovableHandle"]
__getattr__ = missing(__name__)
