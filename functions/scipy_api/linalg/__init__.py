"""The rules for `scipy.linalg`. They work on stacks of matrices, and overwrite no input even where they may."""

from . import builders, decompositions, matrix_functions, solving

__all__ = ["builders", "decompositions", "matrix_functions", "solving"]
