"""The kernels of NumPy's functions."""

from kaiten.runtime.layout import reduce_axes

__all__ = ["reduce_axes"]
