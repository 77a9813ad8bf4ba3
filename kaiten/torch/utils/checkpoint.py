"""`torch.utils.checkpoint`, over `kt.recompute`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...transforms.recomputation import recompute
from .._paths import missing

__getattr__ = missing(__name__)


def checkpoint(
    function: Callable[..., Any], *args: Any, use_reentrant: Any = None, preserve_rng_state: bool = True, **kwargs: Any
) -> Any:
    """It behaves as with `use_reentrant=False`, and the second run always gets the first one's draws."""
    return recompute(lambda args, kwargs: function(*args, **kwargs), args, kwargs)


def checkpoint_sequential(
    functions: Any, segments: int, input: Any, use_reentrant: Any = None, preserve_rng_state: bool = True
) -> Any:
    if not 0 < segments <= len(layers := [*functions]):
        raise ValueError(f"checkpoint_sequential: cannot cut {len(layers)} layers into {segments} segments")

    def run(part: list[Any], x: Any) -> Any:
        return functools.reduce(lambda x, layer: layer(x), part, x)

    size = len(layers) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(functools.partial(run, layers[start : start + size]), input)
    return run(layers[last:], input)
