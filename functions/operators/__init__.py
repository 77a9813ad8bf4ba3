"""The ops behind NdArray's operators and methods, and the way from NumPy's functions to their rules."""

# Each fills the core's tables.
from . import arithmetic, conversion, dispatch, flat, indexing, matmul, namespace, shapes, sparse  # noqa: F401
