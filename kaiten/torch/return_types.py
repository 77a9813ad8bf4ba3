"""The named tuples that `torch.max(x, 1)` and its like return."""

from collections import namedtuple as _namedtuple
from typing import Any

from ._tables import missing as _missing

_FIELDS = {
    "values indices": "cummax cummin kthvalue max median min mode nanmedian sort topk",
    "min max": "aminmax",
    "mantissa exponent": "frexp",
    "hist bin_edges": "histogram",
    "sign logabsdet": "slogdet linalg_slogdet",
    "eigenvalues eigenvectors": "linalg_eig linalg_eigh",
    "Q R": "qr linalg_qr",
    "U S V": "svd",
    "U S Vh": "linalg_svd",
    "P L U": "linalg_lu",
    "LU pivots": "linalg_lu_factor",
    "LU pivots info": "_lu_with_info",
    "solution residuals rank singular_values": "linalg_lstsq",
    "solution cloned_coefficient": "triangular_solve",
}


def _show(self: Any) -> str:
    fields = ",\n".join(f"{field}={value!r}" for field, value in zip(self._fields, self))
    return f"torch.return_types.{type(self).__name__}(\n{fields})"


def _kind(name: str, fields: str) -> Any:
    return type(name, (_namedtuple(name, fields),), dict(__slots__=(), __repr__=_show, __module__=__name__))


_KINDS = {name: _kind(name, fields) for fields, names in _FIELDS.items() for name in names.split()}

__all__ = [*_KINDS]
__getattr__: Any = _missing(__name__)
globals().update(_KINDS)
