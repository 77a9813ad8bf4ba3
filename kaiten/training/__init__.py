"""`fit`, the usual training loop, and what it keeps: the history, the progress bar and the checkpoint."""

from .history import History
from .loop import fit

__all__ = ["History", "fit"]
