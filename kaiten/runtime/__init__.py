"""The Numba back end: compiling, threads, recycled memory, vectors and tiles. Importing it imports no Numba."""

from . import backend  # noqa: F401  (it enters itself in the core's table)
