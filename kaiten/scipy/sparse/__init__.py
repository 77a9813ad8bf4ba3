"""`scipy.sparse`, whose matrices may store tracked values."""

from .._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "sparse")
