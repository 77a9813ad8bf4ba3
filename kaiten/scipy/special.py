"""`scipy.special`, with derivatives. Its ufuncs are SciPy's own, which record however they were imported."""

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "special")
