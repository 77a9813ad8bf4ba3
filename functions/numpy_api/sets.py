"""Functions that keep as many elements as the numbers say. Of equal elements, the first gets the gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.support.types import ArrayLike, Plain

from ..operators.dispatch import RAGGED, NoRuleError, implements
from .picking import compress, take


def floats(*arrays: ArrayLike) -> list[NdArray]:
    """Labels and counts have no derivative, and are left to NumPy, which returns plain ones."""
    xs = [asarray(a) for a in arrays]
    if all(x.dtype.kind not in "fc" for x in xs):
        raise NoRuleError("kaiten has no derivative for integers")
    return xs


@implements(np.unique)
def unique(
    ar: NdArray,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: int | None = None,
    **options: Any,
) -> Any:
    (x,) = floats(ar)
    _, firsts, *others = np.unique(x.data, True, return_inverse, return_counts, axis, **options)
    values, extras = take(x, firsts, axis), [firsts] * return_index + others
    return (values, *extras) if extras else values


def _picked(values: Plain, *sources: NdArray) -> Any:
    """These `values`, each from the first place in `sources` that has it."""
    pool: Any = np.concatenate([x.ravel() for x in sources]).astype(values.dtype)
    order = np.argsort(pool.data, stable=True)
    return pool[order[np.searchsorted(pool.data[order], values)]]


def _of_sets(function: Callable[..., Any], count: int, sources: int) -> Callable[..., Any]:
    """The rule for a `function` of `count` arrays. Its first result comes from the first `sources` of them."""

    def rule(*args: Any, **options: Any) -> Any:
        xs = floats(*args[:count], *[options.pop("ar2")] if "ar2" in options else [])
        found = function(*[x.data for x in xs], *args[count:], **options)
        if not isinstance(found, tuple):
            return _picked(found, *xs[:sources])
        values = _picked(found[0], *xs[:sources])
        return found._replace(values=values) if hasattr(found, "_replace") else (values, *found[1:])

    return rule


_SETS: dict[Any, tuple[int, int]] = {
    **dict.fromkeys([np.unique_values, np.unique_counts, np.unique_inverse, np.unique_all], (1, 1)),
    **dict.fromkeys([np.intersect1d, np.setdiff1d], (2, 1)),
    **dict.fromkeys([np.union1d, np.setxor1d], (2, 2)),
}
for _function, _counts in _SETS.items():
    implements(_function)(_of_sets(_function, *_counts))


@implements(np.trim_zeros)
def trim_zeros(filt: NdArray, *args: Any, **kwargs: Any) -> NdArray:
    (x,) = floats(filt)
    kept = np.trim_zeros(np.where(x.data != 0, np.arange(1, x.size + 1).reshape(x.shape), 0), *args, **kwargs)
    # Any element that is not zero tells how far the whole block has moved.
    first = np.argwhere(kept)[:1]
    corner = np.subtract(np.unravel_index(kept[tuple(first[0])] - 1, x.shape), first[0]) if first.size else [0] * x.ndim
    return x[tuple(slice(start, start + n) for start, n in zip(corner, kept.shape))]


@implements(np.extract)
def extract(condition: ArrayLike, arr: ArrayLike) -> NdArray:
    return compress(np.ravel(condition), arr)


RAGGED.update([*_SETS, np.unique, np.trim_zeros, np.extract])
