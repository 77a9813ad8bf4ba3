"""Converters for the activations that ONNX has by name. In any dtype but float32 they go by their parts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import functions as F
from .converting import Site, converts, converts_by_name
from .graph import Tensor


def _clip(s: Site, x: Any, *bounds: Any) -> Any:
    return s.g.Clip(x, *[s.g.cast(bound, s.dtype) for bound in bounds])


# A clip keeps an infinity from meeting a zero, and changes nothing else.
_FORMS: dict[Any, Callable[[Site, Any, Any], Any]] = {
    F.hardsigmoid: lambda s, x, a: s.g.HardSigmoid(x, alpha=1 / 6, beta=0.5),
    F.hardswish: lambda s, x, a: s.g.HardSwish(_clip(s, x, -4, np.inf)),
    F.mish: lambda s, x, a: s.g.Mish(_clip(s, x, -200, np.inf)),
    F.selu: lambda s, x, a: s.g.Selu(x),
    F.celu: lambda s, x, a: s.g.Celu(x, alpha=float(a.alpha)) if a.alpha > 0 else NotImplemented,
}


@converts_by_name(*_FORMS)
def _activation(s: Site, a: Any) -> Any:
    if s.dtype != np.float32 or sum(isinstance(value, Tensor) for value in vars(a).values()) > 1:
        return NotImplemented
    return _FORMS[s.op](s, s.g.cast(a.x, s.dtype), a)


@converts(F._ops.Hardtanh)
def _hardtanh(s: Site, x: Tensor) -> Any:
    return _clip(s, x, s.setting(lambda op: op.low), s.setting(lambda op: op.high))


@converts(F._ops.Softsign)
def _softsign(s: Site, x: Tensor) -> Any:
    g, x = s.g, _clip(s, x, -(most := min(float(np.finfo(s.dtype).max), 1e30)), most)
    return g.Softsign(x) if s.dtype == np.float32 else g.Div(x, g.Add(g.Abs(x), g.cast(1, s.dtype)))
