"""Names for the types that annotations use."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Plain: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | tuple[int, ...] | None

# An NdArray, an ndarray, a nested list or a scalar.
ArrayLike: TypeAlias = Any

# What a backward rule computes with: an ndarray in an ordinary pass, an NdArray when the gradient is itself recorded.
Value: TypeAlias = Any
