"""PyTorch's dtypes, and its rules for the dtype of a result."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.array import NdArray, asarray

_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}

_BOOL, _LONG = np.dtype(bool), np.dtype(np.int64)


class dtype:
    """One of PyTorch's dtypes. There is one object for each."""

    __slots__ = ("_numpy", "_title", "is_complex", "is_floating_point", "is_signed", "itemsize")

    def __init__(self, name: str) -> None:
        like = np.dtype(name.removeprefix("b") if name == "bfloat16" else name)
        self._title, self._numpy = name, like if like.name == name else None
        self.is_floating_point, self.is_complex = like.kind == "f", like.kind == "c"
        self.is_signed, self.itemsize = like.kind in "ifc", like.itemsize

    def _for_numpy(self) -> np.dtype[Any]:
        if self._numpy is None:
            raise NotImplementedError(f"kaiten.torch has no tensors of {self._title}, which NumPy lacks; use float32")
        return self._numpy

    def __repr__(self) -> str:
        return f"torch.{self._title}"

    def __reduce__(self) -> Any:
        return _named, (self._title,)


def _named(name: str) -> dtype:
    return DTYPES[name]


_WHOLE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_ALIASES = dict(short="int16", int="int32", long="int64", half="float16", float="float32", double="float64")
_ALIASES |= dict(cfloat="complex64", cdouble="complex128")

DTYPES = {
    n: dtype(n) for n in ["bool", *_WHOLE, "bfloat16", "float16", "float32", "float64", "complex64", "complex128"]
}
DTYPES |= {alias: DTYPES[name] for alias, name in _ALIASES.items()}
FROM_NUMPY = {each._numpy: each for each in DTYPES.values() if each._numpy is not None}

_default = np.dtype(np.float32)


def default_float() -> np.dtype[Any]:
    return _default


def set_default_float(new: np.dtype[Any]) -> None:
    global _default
    if np.dtype(new).kind != "f":
        raise TypeError(f"set_default_dtype: needs a floating-point dtype, got {new}")
    _default = np.dtype(new)


def _complex(real: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(real, np.complex64)


def promote_types(a: np.dtype[Any], b: np.dtype[Any]) -> np.dtype[Any]:
    """As in NumPy, except that an integer never widens a float."""
    low, high = sorted((a, b), key=lambda each: _RANKS[each.kind])
    return high if _RANKS[low.kind] < 2 <= _RANKS[high.kind] else np.promote_types(a, b)


def dtype_of(x: Any) -> np.dtype[Any]:
    """That of an array, or the one that a Python number stands for."""
    if isinstance(x, NdArray):
        return x.dtype
    if not isinstance(x, int | float | complex):
        raise TypeError(f"needs a tensor or a number, got {type(x).__name__}")
    if isinstance(x, int):
        return _BOOL if isinstance(x, bool) else _LONG
    return _default if isinstance(x, float) else _complex(_default)


def as_long(indices: Any) -> Any:
    """PyTorch's indices and counts are int64 everywhere. In a browser, NumPy's are int32."""
    return indices.astype(_LONG, copy=False)


def result_type(*operands: Any) -> np.dtype[Any]:
    """Arrays with axes decide. Those with none, and after them Python's numbers, count only if of a higher kind."""
    tiers: dict[int, np.dtype[Any]] = {}
    for x in operands:
        tier, own = (not x.ndim) if isinstance(x, NdArray) else 2, dtype_of(x)
        tiers[tier] = promote_types(tiers[tier], own) if tier in tiers else own
    result, *lower = (tiers[tier] for tier in sorted(tiers))
    for other in lower:
        if _RANKS[other.kind] > _RANKS[result.kind]:
            result = _complex(result) if result.kind == "f" else other
    return result


def promoted(*operands: Any, floating: bool = False) -> list[Any]:
    """The operands, such that NumPy gives PyTorch's dtype. With `floating`, that is never an integer."""
    common = result_type(*operands)
    if floating and common.kind not in "fc":
        common = _default
    has_array = any(isinstance(x, NdArray) for x in operands)
    return [asarray(x, common) if isinstance(x, NdArray) or not has_array else x for x in operands]


def as_float(x: NdArray) -> NdArray:
    """`x`, or if it holds integers, those in the default dtype."""
    return x if x.dtype.kind in "fc" else x.astype(_default)


def can_cast(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    """Whether a result may be stored so: never in a lower kind."""
    return _RANKS[source.kind] <= _RANKS[target.kind]
