"""`scipy.ndimage`, with derivatives: linear filters and spline interpolation."""

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "ndimage")
