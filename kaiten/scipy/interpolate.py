"""`scipy.interpolate`, with derivatives in the values, the knots and the points that are asked about."""

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "interpolate")
