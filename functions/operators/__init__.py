"""The ops behind NdArray's operators and methods, and the way from NumPy's functions to their rules."""

from . import arithmetic, conversion, dispatch, indexing, matmul, shapes  # noqa: F401  (each fills the core's tables)
