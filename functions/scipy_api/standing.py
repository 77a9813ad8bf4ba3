"""How a function of kaiten's takes the place of one of SciPy's in a module of `kaiten.scipy`."""

import functools
from collections.abc import Callable
from typing import Any

from kaiten.core.array import NdArray
from kaiten.support.trees import leaves


def has_ndarray(tree: Any) -> bool:
    return any(isinstance(x, NdArray) for x in leaves(tree))


def standing_for(original: Any, function: Callable[..., Any], when: Callable[[Any], bool] | None = None) -> Any:
    """`function` with the name and the help of `original`, which still gets the arguments that `when` turns down."""

    @functools.wraps(original)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return (function if when is None or when((args, kwargs)) else original)(*args, **kwargs)

    stand_in.__module__ = "kaiten." + original.__module__.partition("._")[0]  # where pickle will look for it
    return stand_in
