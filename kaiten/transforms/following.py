"""What batching and forward mode share: each keeps a second array, a *shadow*, beside some of the program's values."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..core.access import last_maker, unwrap
from ..core.array import NdArray
from ..core.interpreter import Interpreter
from ..core.tape import Call
from ..core.views import identity

# True while kaiten writes to arrays that no one else sees, which may therefore start to vary over a batch.
private_writes = ContextVar("private_writes", default=False)


class Taping(Interpreter):
    """Tells the interpreters below that what is recorded now will be walked."""


class Shadowing(Interpreter):
    follows_values = True

    def __init__(self) -> None:
        super().__init__()
        self.shadows: weakref.WeakKeyDictionary[object, NdArray] = weakref.WeakKeyDictionary()
        self.private: weakref.WeakKeyDictionary[object, NdArray] = weakref.WeakKeyDictionary()

    def shadow(self, x: Any) -> NdArray | None:
        return self.shadows.get(identity(x)) if isinstance(x, NdArray) else None

    def to_write_to(self, x: NdArray, shadow: NdArray, result: NdArray) -> NdArray:
        """The `shadow` of `x` in memory that may become that of `result`, which is `x` after a write.

        The first write makes a copy. Later ones reuse it, so that filling an array takes linear time.
        """
        if (own := self.private.pop(identity(x), None)) is None:
            own = shadow.copy()
        self.private[identity(result)] = own
        return own

    def respect_saved(self, call: Call, shadows: Sequence[NdArray | None]) -> None:
        """A value that `call` has saved may be asked for its shadow later, so that must not be written over."""
        kept = [unwrap(a) for a, saved in zip(shadows, call.saved or ()) if saved and a is not None]
        for key, own in list(self.private.items()) if kept else ():
            if any(np.may_share_memory(unwrap(own), a) for a in kept):
                del self.private[key]


def outputs_of(result: Any) -> tuple[NdArray, ...]:
    return result if type(result) is tuple else (result,)


def call_behind(result: Any) -> Call | None:
    """The call that an op has just put on the tape, if it did, and forward mode has not cut it off."""
    if type(result) is not tuple:
        return last_maker(result)  # type: ignore[no-any-return]
    return next((call.parents[0] for y in result if (call := last_maker(y)) and call.parents), None)
