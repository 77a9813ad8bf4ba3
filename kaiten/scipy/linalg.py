"""`scipy.linalg`, with derivatives: solvers, factorisations, functions of a matrix, and the builders."""

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "linalg")
