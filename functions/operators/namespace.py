"""How libraries that work on any kind of array come to know an NdArray."""

import importlib
from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.table import provides
from kaiten.support.on_import import on_import


@provides("namespace")
def namespace(api_version: str | None) -> Any:
    np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]  # NumPy checks the version
    return importlib.import_module("kaiten.numpy._standard")


@on_import("einops._backends")
def _teach_einops(backends: Any) -> None:
    """Only `einops.array_api` asks for a namespace. The rest looks for a subclass of its back ends."""

    class KaitenBackend(backends.NumpyBackend):  # type: ignore[misc]
        framework_name = "kaiten"

        def is_appropriate_type(self, tensor: Any) -> bool:
            return isinstance(tensor, NdArray)

    backends.KaitenBackend = KaitenBackend  # a class knows its subclasses only while they are held


@on_import("scipy._lib._array_api_override")
def _let_scipy_mix_arrays(scipy: Any) -> None:
    """The standard refuses arrays of two libraries in one call, and has no hook. Plain ones go well with NdArrays."""
    if not getattr(scipy, "SCIPY_ARRAY_API", False) or not hasattr(scipy, "array_api_compat"):
        return
    strict = scipy.array_api_compat.array_namespace

    def array_namespace(*xs: Any, **options: Any) -> Any:
        if any(isinstance(x, NdArray) for x in xs):
            xs = tuple(x for x in xs if not isinstance(x, np.ndarray | np.generic))
        return strict(*xs, **options)

    scipy.array_api_compat.array_namespace = array_namespace
