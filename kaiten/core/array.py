"""`NdArray`: a NumPy array that remembers the call that made it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray  # `np.ndarray` is a slow look-up, and this is the hot path
from numpy.typing import DTypeLike

from ..support.interrupts import finish
from ..support.types import ArrayLike, Plain
from .backend import private_copy
from .interpreter import composite, mode
from .methods import ArrayMethods
from .recording import for_rules
from .sums import conjugate, starting_gradient
from .table import METHODS
from .tape import Call, clock, run_rule, walk

if TYPE_CHECKING:
    from .saved import Saved
    from .views import View

__all__ = ["NdArray", "array", "asarray", "link", "plain", "wrap"]


class NdArray(ArrayMethods):
    """An array whose operations are recorded on the tape. Make one with `kt.array`.

    >>> x = kt.array([1.0, 2.0], requires_grad=True)
    >>> (x * np.sin(x)).sum().backward()
    >>> x.grad.round(3)
    array([1.382, 0.077])
    """

    __slots__ = ("_array", "_borrowed", "_call", "_grad", "_identity", "_leaf", "_name", "_saved", "_scalar", "_view")

    _array: Plain  # not `_data`, which np.ma would take for its own, and read behind the tape's back
    _grad: Plain | None
    _call: Call | None  # what made this value; None if it is not tracked
    _leaf: Call | None  # where the tape starts, if the user asked to track this array
    _scalar: bool  # true where NumPy would have given a scalar and not a 0-d array
    # These four matter only once memory is shared or written to: see `saved.py` and `views.py`.
    _saved: weakref.ref[Saved] | None
    _view: View | None
    _borrowed: bool
    _identity: object

    def __init__(self, data: ArrayLike, dtype: DTypeLike | None = None, requires_grad: bool = False) -> None:
        source = asarray(data, dtype)
        if source is data or source._borrowed or source._view is not None or mode.get().follows_values:
            source = source.copy("K")
        wrap(source._array, self)._identity = source._identity
        if source._call is not None:
            link(self, source._call)
        elif requires_grad:
            self.requires_grad = True

    @property
    def requires_grad(self) -> bool:
        """Whether this array is tracked. Set it to start or stop tracking."""
        if self._view is not None:
            self._view.refresh(self)
        return self._call is not None

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if bool(value) == self.requires_grad:
            return
        mode.get().effect("a gradient is taken, or requires_grad is set")
        if value and self.dtype.kind not in "fc":
            raise TypeError(f"an array of {self.dtype} cannot have a gradient; make it with dtype=float")
        finish(self._track, value)

    def _track(self, value: bool) -> None:
        if value and self._leaf is None:
            leaf = Call(None, ())
            leaf.saved, leaf.label = (), self._name
            self._leaf = link(self, leaf)
            METHODS["note leaf"](leaf)
        self._call, self._scalar = self._leaf if value else None, self._scalar and not value
        if self._view is not None:
            self._view.relink(self)

    @composite
    def backward(self, grad: ArrayLike = None, retain_graph: bool = False) -> None:
        """Add the gradient of this array to the `.grad` of the tracked arrays that it was computed from.

        `grad` is the gradient arriving here, and may be left out for a single real number. The saved arrays are then
        released, unless `retain_graph` is true.
        """
        if not self.requires_grad or self._call is None:
            raise RuntimeError(
                "backward: this array is not on the tape. It was computed under no_grad, or from no array that has "
                "requires_grad=True"
            )
        mode.get().read(self, ".backward()")
        seeds = [(self._call, conjugate(plain(starting_gradient(self, grad if grad is None else asarray(grad)))))]
        visited: list[Call] = []
        totals: dict[NdArray, Plain] = {}

        def collect() -> None:
            arrived = []
            for call, grad, owned in walk(seeds, mode.get().rules(run_rule, seeds), sums=mode.get().sums):
                visited.append(call)
                x = call.holder and call.holder()  # the array that this call made, if anyone still holds it
                if x is not None and x._call is not None:
                    arrived.append((x, conjugate(grad if owned and not call.parents else private_copy(grad))))
            for x, grad in arrived:
                totals[x] = x._added_to_grad(grad, totals.get(x, x._grad))

        def store() -> None:  # only once the whole walk has succeeded, so that an error changes nothing
            for x, total in totals.items():
                x._grad = total
            for call in () if retain_graph else visited:
                if call.parents:
                    call.saved = None
                    call.stack.clear()

        for_rules(collect, record=False)
        finish(store)

    def register_hook(self, hook: Callable[[Any], Any]) -> Any:
        """Have each backward pass call `hook(grad)` for this array, and go on with what it returns, if not None.

        `grad` is plain, or an NdArray where it is itself recorded or mapped. Returns a handle, which has `remove()`.

        >>> x = kt.array([1.0, 5.0], requires_grad=True)
        >>> with x.register_hook(lambda grad: grad.clip(-3, 3)):
        ...     (x * x).sum().backward()
        >>> x.grad
        array([2., 3.])
        """
        return METHODS["register hook"](self, hook)

    def retain_grad(self) -> None:
        """Nothing: any array that you still hold gets its `.grad`."""


_blank = object.__new__


def wrap(data: Any, x: NdArray | None = None) -> NdArray:
    """An untracked NdArray that takes over `data`, which nothing else may hold."""
    if x is None:
        x = _blank(NdArray)
    x._scalar = scalar = type(data) is not ndarray and not hasattr(data, "__array_function__")
    x._array = np.asarray(data) if scalar else data
    x._grad = x._call = x._leaf = x._saved = x._view = x._name = x._identity = None
    x._borrowed = False
    return x


def link(y: NdArray, call: Call) -> Call:
    """Put `call` on the tape as the maker of `y`."""
    call.order, call.shape, call.dtype, call.holder = clock(), y._array.shape, y._array.dtype, weakref.ref(y)
    y._call = call
    return call


def plain(x: Any) -> Any:
    """The numbers of an NdArray, and anything else as it is."""
    if not isinstance(x, NdArray):
        return x
    mode.get().read(x, ".data")
    return x._array


def array(
    data: ArrayLike, dtype: DTypeLike | None = None, requires_grad: bool = False, *, name: str | None = None
) -> NdArray:
    """A new NdArray that holds a copy of `data`, with NumPy's dtype rules. Tracked arrays in `data` stay on the tape.

    >>> a = kt.array(2.0, requires_grad=True)
    >>> kt.array([[a, 1], [0, a * a]]).sum().backward()
    >>> a.grad
    array(5.)
    """
    x = NdArray(data, dtype, requires_grad)
    x.name = name
    return x


def asarray(data: ArrayLike, dtype: DTypeLike | None = None) -> NdArray:
    """Like `array`, but without a copy where `data` is already an array of the right dtype."""
    if isinstance(data, NdArray):
        return data if dtype is None else data.astype(dtype, copy=False)
    return METHODS["convert"](data, dtype)  # type: ignore[no-any-return]


def _restore(cls: type[NdArray], data: Plain, requires_grad: bool, grad: Plain | None, name: str | None) -> NdArray:
    """Pickles call this by name."""
    x = wrap(data, _blank(cls))
    x.requires_grad, x._grad, x.name = requires_grad, grad, name
    return x


METHODS["restore"] = _restore
