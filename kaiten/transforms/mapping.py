"""`vmap`: a function of one example, applied to many."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..core.access import is_saved, unwrap
from ..core.array import NdArray, asarray
from ..core.interpreter import mode, running
from ..core.recording import is_grad_enabled
from ..guards import foreign
from ..guards.arguments import axis_of, choice
from . import containers
from .batching import Batching


def vmap(
    f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, randomness: str = "error"
) -> Callable[..., Any]:
    """The function that gives what a loop over `f` and `np.stack` would, in one batched run.

    `in_axes` says which axis of each positional argument is looped over, or is None for one that is not. `out_axes`
    says where that axis goes in each result. Either may be one value for all, or containers of them that match the
    arguments or the result. Keyword arguments are mapped along their first axis.

    Dropout and the random poolings raise, unless `randomness` says that the examples get the "same" draws or
    "different" ones. A result is plain, unless it depends on a tracked array.

    >>> kt.vmap(kt.grad(lambda w, x: np.sum(w * x) ** 2), in_axes=(None, 0))(np.ones(2), np.eye(2))
    array([[2., 0.],
           [0., 2.]])
    """
    if not callable(f):
        raise TypeError(f"vmap: needs a function, got {type(f).__name__}")
    for name, axes in ("in_axes", in_axes), ("out_axes", out_axes):
        if not all(isinstance(axis, int | np.integer) for axis in containers.leaves(axes)):
            raise TypeError(f"vmap: {name} must be an integer, None, or a container of them, got {axes!r}")
    randomness = choice("vmap", "randomness", randomness, ("error", "same", "different"))
    return functools.partial(mapped, f, tuple(in_axes) if isinstance(in_axes, list) else in_axes, out_axes, randomness)


def _axes(axes: Any, tree: Any, name: str) -> Iterator[Any]:
    """The axis of each leaf of `tree`."""
    if axes is None or isinstance(axes, int | np.integer):
        yield from [axes] * len(containers.leaves(tree))
    elif (held := containers.branches(tree)) is None or (parts := containers.paired(tree, axes)) is None:
        raise ValueError(f"vmap: {name} has {axes!r} where the function has {containers.form_of(tree)}")
    else:
        for key, branch in held.items():
            yield from _axes(parts[key], branch, name)


def mapped(f: Callable[..., Any], in_axes: Any, out_axes: Any, randomness: str, /, *args: Any, **kwargs: Any) -> Any:
    """What the function that `vmap` returns does."""
    given = containers.leaves((args, kwargs))
    shadows: dict[int, Any] = {}
    for position, axis in enumerate([*_axes(in_axes, args, "in_axes"), *_axes(0, kwargs, "")]):
        if axis is not None:
            x: Any = foreign.numbers_of(given[position])
            if not x.ndim:
                raise ValueError(f"vmap: {given[position]!r} has no axis to map; give it None in in_axes, by position")
            shadows[position] = np.moveaxis(x, axis, 0) if axis_of("vmap", axis, x.shape) else x
    if len(sizes := sorted({len(x) for x in shadows.values()})) != 1:
        raise ValueError(f"vmap: the mapped axes must have one length, got {sizes or 'no mapped argument'}")

    interpreter = Batching(sizes[0], randomness)
    examples = [interpreter.first_of(shadows[i]) if i in shadows else x for i, x in enumerate(given)]
    args, kwargs = containers.rebuild((args, kwargs), examples)
    with running(interpreter):
        result = f(*args, **kwargs)
        ys: Any = [(y, interpreter.shadow(y)) for y in map(foreign.held, containers.leaves(result))]

    results: list[Any] = []
    for (y, shadow), axis in zip(ys, list(_axes(out_axes, result, "out_axes"))):
        if axis is None and shadow is not None:
            raise ValueError("vmap: out_axes is None for a result that depends on a mapped argument")
        if axis is not None:
            y = np.broadcast_to(asarray(y), (sizes[0], *np.shape(y))) if shadow is None else shadow
            y = np.moveaxis(y, 0, axis) if axis_of("vmap", axis, y.shape) else y
        results.append(_own(y, [*shadows.values(), *results], axis is None) if isinstance(y, NdArray) else y)
    return containers.rebuild(result, results)


def _own(y: NdArray, others: list[Any], is_shared: bool) -> Any:
    """A result in memory of its own: plain, unless it is on the tape or an interpreter follows it."""
    arrays = [unwrap(x) if isinstance(x, NdArray) else x for x in others]
    if (
        is_shared
        or is_saved(y)
        or not unwrap(y).flags.writeable
        or any(np.may_share_memory(unwrap(y), x) for x in arrays)
    ):
        y = y.copy("K")
    return y if (y.requires_grad and is_grad_enabled()) or mode.get().follows_values else y.data
