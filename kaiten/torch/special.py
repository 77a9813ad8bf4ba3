"""`torch.special`, and those of its functions that `torch` itself holds. Most are SciPy's, and need it."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.array import asarray
from ..functions.activation.smooth import NormalCdf
from ..support.types import Value
from . import _reductions  # noqa: F401  (some of its functions have a second name here)
from ._dtypes import as_float, promoted, result_type
from ._pointwise import times_log
from ._tables import FUNCTIONS, enter, mirror, missing

__all__: list[str] = []
__getattr__: Any = missing(__name__)


def _give(names: str, function: Callable[..., Any], old: str = "") -> None:
    """Under `names` here, and under the names `old` as functions of `torch` and as methods."""
    for name in names.split():
        globals()[name] = mirror(function, name)
        globals()[name].__module__ = __name__
        __all__.append(name)
    for name in old.split():
        enter(mirror(function, name), name, in_place=True)


def _scipy(name: str, *given: Value) -> Any:
    operands = promoted(*given, floating=True)
    return asarray(getattr(importlib.import_module("kaiten.scipy.special"), name)(*operands), result_type(*operands))


def _of_one(name: str) -> Callable[..., Any]:
    return lambda input: _scipy(name, input)


def _of_two(name: str) -> Callable[..., Any]:
    return lambda input, other: _scipy(name, input, other)


@functools.cache
def _has_scipy() -> bool:
    return importlib.util.find_spec("scipy") is not None


def _erf(input: Value) -> Any:
    """A hand-written GELU should not need SciPy. Without it the error is below 1e-15, though not relative to 0."""
    if _has_scipy():
        return _scipy("erf", input)
    x = as_float(input)
    return asarray(2 * NormalCdf()(asarray(x, float) * math.sqrt(2)) - 1, x.dtype)


def _polygamma(n: int, input: Value) -> Any:
    if n < 0:
        raise ValueError(f"polygamma: the order must not be negative, got {n}")
    x = as_float(input)
    return asarray(importlib.import_module("kaiten.scipy.special").polygamma(n, x), x.dtype)


def _multigammaln(input: Value, p: int) -> Any:
    if p < 1:
        raise ValueError(f"multigammaln: p must be at least 1, got {p}")
    x = as_float(input)
    return _scipy("gammaln", x[..., None] - np.arange(p, dtype=x.dtype) / 2).sum(-1) + p * (p - 1) / 4 * math.log(
        math.pi
    )


for _name in "erfcx", "entr", "i0e", "i1", "i1e", "log_ndtr", "ndtr", "ndtri":
    _give(_name, _of_one(_name))
for _name in "j0", "j1", "y0", "y1":
    _give(f"bessel_{_name}", _of_one(_name))
for _name in "i0", "i1", "k0", "k1":
    _give(f"modified_bessel_{_name}", _of_one(_name))
for _name in "k0", "k1":
    _give(f"scaled_modified_bessel_{_name}", _of_one(f"{_name}e"))
_give("erf", _erf, "erf")
_give("erfc", _of_one("erfc"), "erfc")
_give("erfinv", _of_one("erfinv"), "erfinv")
_give("gammaln", lambda input: _scipy("gammaln", np.where(input == -np.inf, 0, as_float(input))), "lgamma")  # a pole
_give("digamma psi", _of_one("psi"), "digamma")
_give("gammainc", _of_two("gammainc"), "igamma")
_give("gammaincc", _of_two("gammaincc"), "igammac")
_give("zeta", _of_two("zeta"))
_give("multigammaln", _multigammaln, "mvlgamma")
_give("polygamma", _polygamma)
_give("xlog1py", lambda input, other: times_log(np.log1p, -1)(*promoted(input, other, floating=True)))
enter(mirror(_polygamma), "polygamma", method=False)
enter(mirror(lambda input, n: _polygamma(n, input), "polygamma"), "polygamma", function=False, in_place=True)

_SHARED = ["exp2", "expm1", "i0", "log1p", "log_softmax", "logit", "logsumexp", "round", "sinc", "softmax", "xlogy"]
globals().update({name: FUNCTIONS[name] for name in _SHARED})
expit = FUNCTIONS["sigmoid"]
__all__ += [*_SHARED, "expit"]
