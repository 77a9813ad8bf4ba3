"""Where NdArray finds its ops. The core defines none: `kaiten.functions` fills these tables as it is imported."""

from collections.abc import Callable
from typing import Any, TypeVar

__all__ = ["FUNCTIONS", "METHODS", "UFUNCS", "provides"]

F = TypeVar("F", bound=Callable[..., Any])

UFUNCS: dict[Any, Any] = {}  # the op for each of NumPy's ufuncs, which is what `x + y` and `np.sin(x)` apply
FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # what stands in for NumPy's other functions, and for `np.add.reduce`
METHODS: dict[str, Callable[..., Any]] = {}  # what else NdArray and Function need, by the name under which they ask


def provides(name: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        METHODS[name] = function
        return function

    return register
