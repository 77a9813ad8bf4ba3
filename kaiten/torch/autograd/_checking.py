"""`gradcheck` with PyTorch's step and tolerances. It moves the inputs in place, so they may be a model's parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.recording import enable_grad
from ...core.views import protect
from ...support.trees import leaves
from ...transforms.derivatives import gradients
from .._passes import grad
from .._tensor import Tensor, box, lacks


class GradcheckError(RuntimeError):
    pass


def _variables(inputs: Any) -> list[Tensor]:
    return [x for x in inputs if isinstance(x, Tensor) and x._x.requires_grad]


def _flat(result: Any) -> Any:
    ys = [y for y in leaves(result) if hasattr(y, "dtype") and y.dtype.kind in "fc"]
    return np.concatenate([y.reshape(-1) for y in ys])


def _differences(run: Callable[[], Any], x: Any, eps: float) -> Any:
    def at(index: Any, step: float) -> Any:
        before = x.data[index].copy()
        try:
            protect(x)[index] = before + step
            return run().data
        finally:
            protect(x)[index] = before

    return np.array([(at(index, eps) - at(index, -eps)) / (2 * eps) for index in np.ndindex(x.shape)]).T


@enable_grad
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    inputs = [inputs] if isinstance(inputs, Tensor) else [*inputs]
    if not (xs := [x._x for x in _variables(inputs)]):
        raise ValueError("gradcheck: needs at least one input that requires grad")
    y = _flat(func(*inputs))
    if any(x.dtype.kind == "c" for x in (y, *xs)):
        lacks("gradcheck for complex numbers; use kt.gradcheck")
    rows = [gradients(each, xs) for each in y] if y.requires_grad else []
    for k, x in enumerate(xs):
        numerical = _differences(lambda: _flat(func(*inputs)), x, eps).reshape(y.size, x.size)
        analytical = np.array([row[k].data.ravel() for row in rows]) if rows else np.zeros_like(numerical)
        if not np.allclose(analytical, numerical, rtol, atol):
            if not raise_exception:
                return False
            advice = "; use float64 inputs" * (x.dtype != np.float64)
            raise GradcheckError(
                f"gradcheck: Jacobian mismatch for input {k}{advice}\n"
                f"numerical:\n{numerical}\nanalytical:\n{analytical}"
            )
    return True


@enable_grad
def gradgradcheck(func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **how: Any) -> bool:
    inputs = [inputs] if isinstance(inputs, Tensor) else [*inputs]

    def outputs() -> list[Tensor]:
        return _variables(box(leaves(func(*inputs))))

    if grad_outputs is None:
        draw: Any = functools.partial(np.random.default_rng(0).uniform, 0.5, 1.5)
        grad_outputs = [box(draw(y.shape).astype(y._x.dtype)).requires_grad_() for y in outputs()]
    seeds = [grad_outputs] if isinstance(grad_outputs, Tensor) else [*grad_outputs]
    slopes = functools.partial(
        grad, inputs=_variables(inputs), grad_outputs=seeds, create_graph=True, allow_unused=True
    )
    return gradcheck(lambda *_: slopes(outputs()), [*inputs, *seeds], **how)
