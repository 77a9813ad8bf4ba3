"""`scipy.spatial`, of which `distance` has derivatives."""

from .._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__)
