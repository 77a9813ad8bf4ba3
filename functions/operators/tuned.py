"""The kernels of the operators, which use kaiten's threads and recycled memory."""

from kaiten.runtime.blas import matmul as multiply
from kaiten.runtime.layout import apply_ufunc, sum_rows

__all__ = ["apply_ufunc", "multiply", "sum_rows"]
