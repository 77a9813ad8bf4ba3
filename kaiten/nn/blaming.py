"""Errors that name the layer in which they arose."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import functions
from ..support import torch_hints

if TYPE_CHECKING:
    from .module import Module

_IN_PLACE_IN_PYTORCH = ("ReLU", "ReLU6", "LeakyReLU", "ELU", "SiLU", "Dropout", "Dropout2d")


def constructor(init: Callable[..., None]) -> Any:
    """A layer's `__init__`, which blames wrong arguments on that layer and not on the base class that defines it."""

    @functools.wraps(init)
    def checked(self: Module, /, *args: Any, **kwargs: Any) -> None:
        try:
            init(self, *args, **kwargs)
        except TypeError as error:
            if (text := str(error)).startswith(prefix := f"{init.__qualname__}()"):
                layer = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("kaiten.nn."))
                text = text.removeprefix(prefix)
                if text.startswith(" takes "):
                    own = list(inspect.signature(init).parameters.values())[1:]
                    names = ", ".join(p.name for p in own if p.kind is p.POSITIONAL_OR_KEYWORD)
                    text = f" takes {f'only {names}' if names else 'no arguments'} by position, but got {len(args)}"
                    text += "; there is no inplace" * (args[-1] is True and layer.__name__ in _IN_PLACE_IN_PYTORCH)
                error.args = (f"{layer.__name__}(){text}",)
                torch_hints.advise(error)
            raise

    return checked


def name_the_layer(error: Any, module: Module) -> None:
    """Start the message of an error that is leaving `module` with the path from there to the layer that raised it."""
    callee = str(error).partition("()")[0]
    if any(callee in vars(library) for library in (functions, np, np.linalg)):  # not the user's own
        torch_hints.advise(error)
    if len(error.args) != 1 or not isinstance(error.args[0], str):
        return
    path, kind, inner, message = getattr(error, "_layer", ("", module._get_name(), id(module), error.args[0]))
    step = next((name for name, candidate in module._walk() if id(candidate) == inner), None)
    if step is not None:
        path = ".".join(filter(None, (step, path)))
        error._layer = path, kind, id(module), message
        error.args = (f"{type(module).__name__}.{path} ({kind}): {message}" if path else f"{kind}: {message}",)
