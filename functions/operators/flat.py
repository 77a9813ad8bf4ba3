"""`x.flat`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.table import provides
from kaiten.support.trees import map_leaves
from kaiten.support.types import ArrayLike


class Flat:
    """Reads and writes the elements of `base` by their position in `base.ravel()`, whatever its layout."""

    def __init__(self, base: NdArray) -> None:
        self.base = base

    def _key(self, key: Any) -> tuple[Any, tuple[int, ...]]:
        """The index into the base for `key`, and the shape of what it picks."""
        size = self.base.size
        places = range(size)[key] if isinstance(key, int | np.integer) else np.arange(size)[key]
        return np.unravel_index(places, self.base.shape) if self.base.ndim else None, np.shape(places)

    def __getitem__(self, key: Any) -> NdArray:
        if isinstance(key, int | np.integer) and self.base.ndim:
            return self.base[self._key(key)[0]]
        return self.copy()[key]

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        where, shape = self._key(key)
        if (values := asarray(value)).size and 0 not in shape:  # too few values are repeated, and too many are cut
            self.base[where] = np.resize(values, shape) if values.ndim else values

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[NdArray]:
        return map(self.__getitem__, range(len(self)))

    def copy(self) -> NdArray:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.copy(), dtype)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = map_leaves(lambda x: x.copy() if isinstance(x, Flat) else x, (args, kwargs))
        return func(*args, **kwargs)


provides("flat")(Flat)
