"""`scipy.sparse.linalg`, with derivatives of its solvers in the stored values and in the right-hand side."""

from .._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "sparse.linalg")
