"""Functions that make tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.array import asarray
from ..support.trees import leaves
from ._devices import check_device
from ._dtypes import default_float, dtype_of, promote_types
from ._tables import enter
from ._tensor import Tensor, box, unbox


def tensor(data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    check_device(device)
    x = asarray(unbox(data), unbox(dtype)).detach()
    x = x.astype(x.dtype if dtype is not None else _inferred(data))
    return box(x).requires_grad_(requires_grad)  # type: ignore[no-any-return]


def _inferred(data: Any) -> np.dtype[Any]:
    found = {np.dtype(x.dtype) if isinstance(x, np.generic) else dtype_of(unbox(x)) for x in leaves(data)}
    result = found.pop() if found else default_float()
    for other in found:
        result = promote_types(result, other)
    return result


enter(tensor, "tensor", method=False)
