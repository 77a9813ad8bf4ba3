"""SciPy, with derivatives. Each module has SciPy's names, and a name with no rule is SciPy's own."""

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__)
