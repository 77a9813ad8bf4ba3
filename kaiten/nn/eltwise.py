"""The Eltwise layer."""

from collections.abc import Sequence

from .. import functions as F
from ..core.array import NdArray
from ..support.types import ArrayLike
from .module import Module


class Eltwise(Module):
    """`F.Eltwise` as a layer."""

    def __init__(
        self,
        operation: str = "sum",
        coeffs: Sequence[float] | None = None,
        coeff_blob: bool = False,
        stable_prod_grad: bool = True,
    ) -> None:
        self.function = F.Eltwise(operation, coeffs, coeff_blob, stable_prod_grad)

    def forward(self, *inputs: ArrayLike) -> NdArray:
        return self.function(*inputs)

    def extra_repr(self) -> str:
        return repr(self.function.operation)
