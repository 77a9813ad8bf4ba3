"""Layers that take a size from their first input, or from the first `state_dict` that they load."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, NoReturn

import numpy as np

from ..core.access import as_instance
from ..core.array import NdArray, asarray
from ..core.interpreter import EAGER, under
from ..core.random import get_rng_state, set_rng_state
from ..support.interrupts import Finally, uninterrupted
from ..support.types import ArrayLike, Shape
from .module import Module, Parameter


class Unsized(NdArray):
    """An empty array that will be filled in place, so that an optimizer may hold it meanwhile."""

    __slots__ = ()

    def _refuse(self, *_: Any) -> NoReturn:
        raise ValueError("a lazy layer has no weights yet; first call the model on a batch, or load a state_dict")

    data = property(_refuse, vars(NdArray.__base__)["data"].fset)
    size = property(_refuse)
    register_hook = __setitem__ = _refuse  # type: ignore[assignment]

    def __reduce__(self) -> Any:
        return _unsized, (isinstance(self, Parameter), self.dtype, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> NdArray:
        return _unsized(*self.__reduce__()[1])


class UnsizedParameter(Unsized, Parameter):
    __slots__ = ()


def _unsized(is_parameter: bool, dtype: np.dtype[Any], requires_grad: bool) -> NdArray:
    return as_instance(NdArray(np.empty(0), dtype, requires_grad), UnsizedParameter if is_parameter else Unsized)


class Lazy(Module):
    """The first base of a lazy layer. The second is the ordinary layer that it turns into.

    That layer's first argument is the size to be found, and it keeps it as the attribute that `_size` names.
    """

    _size: ClassVar[str]

    def _size_for(self, shape: Shape) -> int:
        """The size that an input of this shape calls for."""
        raise NotImplementedError

    def _size_in(self, name: str, shape: Shape) -> int | None:
        """The size that one entry of a `state_dict` tells, if it does."""
        raise NotImplementedError

    def _defer(self, least: int, *args: Any, **kwargs: Any) -> None:
        """For `__init__`: any size that the ordinary layer takes, and then that layer's other arguments."""
        self._deferred = args, kwargs
        vars(self).update(vars(self._draft(least)), **{self._size: 0})
        for name, x in list(vars(self).items()):
            if isinstance(x, NdArray) and x.ndim:
                setattr(self, name, _unsized(isinstance(x, Parameter), x.dtype, x.requires_grad))

    def _ordinary(self, size: int) -> Module:
        """A new layer of the kind that this one turns into."""
        kind: Any = next(cls for cls in type(self).__mro__ if not issubclass(cls, Lazy))
        return kind(size, *self._deferred[0], **self._deferred[1])  # type: ignore[no-any-return]

    def _draft(self, size: int) -> Module:
        """One whose weights will not be used, and so should take nothing from the generator."""
        state = get_rng_state()
        with Finally(lambda: under(EAGER, set_rng_state, state)):
            return self._ordinary(size)

    def _waiting(self) -> dict[str, NdArray]:
        return {name: x for name, x in vars(self).items() if isinstance(x, Unsized)}

    def _become(self, layer: Module) -> None:
        def change() -> None:
            for name, x in self._waiting().items():
                plain = as_instance(x, Parameter if isinstance(x, Parameter) else NdArray)
                plain.data = getattr(layer, name).data.astype(x.dtype)
            setattr(self, self._size, getattr(layer, self._size))
            del self._deferred
            if type(self).__module__.startswith("kaiten."):  # a subclass of the user's keeps its methods
                self.__class__ = type(layer)  # type: ignore[assignment]

        uninterrupted(change)

    def reset_parameters(self) -> None:
        if not self._waiting():  # weights that are yet to be drawn will be fresh
            super().reset_parameters()  # type: ignore[misc]

    def forward(self, x: ArrayLike) -> Any:
        if "_deferred" in vars(self):
            size = self._size_for(asarray(x).shape)
            # This happens once, and is no part of what a transform or a recording is following.
            under(EAGER, lambda: self._become(self._ordinary(size)))
        return super().forward(x) if isinstance(self, Lazy) else self.forward(x)

    def _draft_for(self, offered: Mapping[NdArray, Shape]) -> Module | None:
        """A layer of the size that a `state_dict` has, given the shapes that it offers for a model's arrays."""
        for name, x in self._waiting().items():
            if offered.get(x, x.shape) != x.shape and (size := self._size_in(name, offered[x])) is not None:
                is_whole = offered.keys() >= set(self._waiting().values())
                return self._draft(size) if is_whole else self._ordinary(size)
        return None
