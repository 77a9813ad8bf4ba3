"""`scipy.optimize`, with derivatives. The solvers see tracked values in `args` and in closures."""

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "optimize")
