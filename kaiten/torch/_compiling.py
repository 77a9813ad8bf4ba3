"""`torch.compile`, which is `kt.compile`, and what that must know of the mirror."""

from __future__ import annotations

import functools
import re
import types
from typing import Any

from ..compiler import compiling, trust
from ..core.interpreter import mode
from ._dtypes import default_float
from ._modes import is_anomaly_enabled
from ._paths import alias
from ._tables import FUNCTIONS
from ._tensor import lacks
from .func import vmap
from .nn import Module

# The parts that depend on nothing but their arguments, the settings below, and state that a replay takes care of.
trust.PURE.append(
    re.compile(
        r"""
        kaiten\.torch\.(
            _(clipping|comparisons|conversions|creation|devices|diagonals|gradients|joining|memory|modes|operators|passes|picking
                |pointwise|products|random|reductions|shapes|sorting|subscripts|tables|tensor|compiling)
            | \w*Tensor | Size | _dtypes\.dtype | _generators\.Generator | autograd | distributions | fft | func | jit
            | linalg | nn | optim | return_types | special | utils\.checkpoint
        )(\..+)?
        | inspect\.(Signature|Parameter|_ParameterKind|_empty)
        """,
        re.VERBOSE,
    )
)
trust.PASSIVE.append(re.compile(r"kaiten\.torch\.optim\..+"))
trust.SETTINGS += default_float, is_anomaly_enabled

_MODES = None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"


class OptimizedModule(Module):
    """As in PyTorch, the model is the child `_orig_mod`, whose attributes show through."""

    def __init__(self, model: Any) -> None:
        self._orig_mod = model
        vars(self)["_compiled"] = compiling.CompiledFunction(model)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    training = property(lambda self: self._orig_mod.training, lambda self, on: setattr(self._orig_mod, "training", on))

    def __getattr__(self, name: str) -> Any:
        if name == "_orig_mod" or name.startswith("__"):
            return super().__getattr__(name)
        return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod" or hasattr(type(self), name):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = "inductor",
    mode: str | None = None,
    options: Any = None,
    disable: bool = False,
) -> Any:
    """`kt.compile`. The arguments that tune PyTorch's compiler change no result, and kaiten has one way to compile."""
    if mode not in _MODES:
        raise RuntimeError(f"compile: mode must be one of {_MODES[1:]}, got {mode!r}")
    if options or backend not in ("inductor", "eager", "aot_eager"):
        lacks("options for torch.compile" if options else f"the backend {backend!r}")
    if model is None:
        return functools.partial(compile, disable=disable)
    if disable:
        return model
    return OptimizedModule(model) if isinstance(model, Module) else compiling.compile(model)


def _compile_in_place(self: Module, **options: Any) -> None:
    vars(self)["forward"] = types.MethodType(compile(type(self).forward, **options), self)


def _disable(fn: Any = None, recursive: bool = True) -> Any:
    """A compiled function that calls this one runs eagerly."""
    if fn is None:
        return _disable

    @functools.wraps(fn)
    def eager(*args: Any, **kwargs: Any) -> Any:
        mode.get().effect(f"{eager.__name__} is not to be compiled")
        return fn(*args, **kwargs)

    return eager


Module.compile = _compile_in_place  # type: ignore[attr-defined]
FUNCTIONS.update(compile=compile, vmap=vmap)
alias(
    "compiler _dynamo", compile=compile, disable=_disable, is_compiling=lambda: False, OptimizedModule=OptimizedModule
)
alias("_dynamo.eval_frame", OptimizedModule=OptimizedModule)
