"""Maps that can be undone, for `TransformedDistribution`. Those here act on each element by itself."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._paths import missing
from ..nn import functional
from .utils import _sum_rightmost, as_tensors


class Transform:
    """A subclass writes `_call`, `_inverse` and `log_abs_det_jacobian`. A cache of one spares inverting a sample."""

    bijective = False

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._latest: tuple[Any, Any] = None, None

    @property
    def event_dim(self) -> int:
        return getattr(getattr(self, "codomain", None), "event_dim", 0)

    @property
    def inv(self) -> Transform:
        return _Inverse(self)

    def __call__(self, x: Any) -> Any:
        return self._latest[1] if x is self._latest[0] else self._noted(x, self._call(x))[1]

    def _inv_call(self, y: Any) -> Any:
        return self._latest[0] if y is self._latest[1] else self._noted(self._inverse(y), y)[0]

    def _noted(self, x: Any, y: Any) -> tuple[Any, Any]:
        if self._cache_size:
            self._latest = x, y
        return x, y

    def _call(self, x: Any) -> Any:
        raise NotImplementedError

    def _inverse(self, y: Any) -> Any:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        raise NotImplementedError


class _Inverse(Transform):
    def __init__(self, of: Transform) -> None:
        super().__init__()
        self.of, self.bijective = of, of.bijective

    @property
    def event_dim(self) -> int:
        return self.of.event_dim

    def _call(self, x: Any) -> Any:
        return self.of._inv_call(x)

    def _inverse(self, y: Any) -> Any:
        return self.of(y)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return -self.of.log_abs_det_jacobian(y, x)


class ComposeTransform(Transform):
    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts, self.bijective = parts, all(part.bijective for part in parts)

    @property
    def event_dim(self) -> int:
        return max((part.event_dim for part in self.parts), default=0)

    def _call(self, x: Any) -> Any:
        return functools.reduce(lambda value, part: part(value), self.parts, x)

    def _inverse(self, y: Any) -> Any:
        return functools.reduce(lambda value, part: part.inv(value), self.parts[::-1], y)

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        total = x.new_zeros(x.shape[: x.ndim - self.event_dim])
        for part in self.parts:
            before, x = x, part(x)
            total = total + _sum_rightmost(part.log_abs_det_jacobian(before, x), self.event_dim - part.event_dim)
        return total


class AffineTransform(Transform):
    bijective = True

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    @property
    def event_dim(self) -> int:
        return self._event_dim

    def _call(self, x: Any) -> Any:
        return self.loc + self.scale * x

    def _inverse(self, y: Any) -> Any:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Any, y: Any) -> Any:
        return _sum_rightmost(as_tensors(self.scale, x)[0].abs().log().expand(y.shape), self.event_dim)


def _elementwise(name: str, call: Any, inverse: Any, log_slope: Any) -> Any:
    members = dict(_call=staticmethod(call), _inverse=staticmethod(inverse), bijective=True, __module__=__name__)
    return type(name, (Transform,), members | dict(log_abs_det_jacobian=lambda self, x, y: log_slope(x)))


def _inside(y: Any) -> Any:
    tiny, eps = (getattr(np.finfo(y._x.dtype), name).item() for name in ("tiny", "eps"))
    return y.clamp(tiny, 1 - eps)


def _of_sigmoid(x: Any) -> Any:
    return functional.logsigmoid(x) + functional.logsigmoid(-x)


ExpTransform = _elementwise("ExpTransform", lambda x: x.exp(), lambda y: y.log(), lambda x: x)
SigmoidTransform = _elementwise(
    "SigmoidTransform", lambda x: _inside(x.sigmoid()), lambda y: _inside(y).logit(), _of_sigmoid
)
TanhTransform = _elementwise(
    "TanhTransform", lambda x: x.tanh(), lambda y: y.atanh(), lambda x: _of_sigmoid(2 * x) + math.log(4)
)
SoftplusTransform = _elementwise(
    "SoftplusTransform", functional.softplus, lambda y: y + (-(-y).expm1()).log(), functional.logsigmoid
)

__all__ = ["AffineTransform", "ComposeTransform", "ExpTransform", "SigmoidTransform", "TanhTransform", "Transform"]
__all__ += ["SoftplusTransform"]
__getattr__ = missing(__name__)
