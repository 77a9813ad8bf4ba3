"""`scipy.signal`, with derivatives: convolutions, linear filters and spectra."""

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "signal")
