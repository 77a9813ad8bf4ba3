"""`scipy.spatial.distance`, with derivatives. Between two points that coincide, the gradient of a distance is 0."""

from .._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "distance")
