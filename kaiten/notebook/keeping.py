"""What the latest small backward passes have released, so that `explain` still works after `backward`.

It is kept on the pass's first call, and so dies with the tape.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

from numpy import generic, ndarray

from ..core.saved import Saved
from ..core.tape import Call

MOST_PASSES, MOST_CALLS, MOST_BYTES = 8, 200, 256 << 10  # the last two are for each pass
_LIGHT = int, float, complex, str, type(None), generic

_latest: deque[weakref.ref[Call]] = deque()


class Kept(dict[int, tuple[Sequence[Saved | None] | None, list[Any]]]):
    """The saved values and the stack of each call of one pass, by the call's number."""

    __slots__ = ("room",)

    def __init__(self, root: Call) -> None:
        self.room = MOST_BYTES
        root.notes[4] = self
        _latest.append(weakref.ref(root))
        if len(_latest) > MOST_PASSES and (oldest := _latest.popleft()()) and oldest not in [r() for r in [*_latest]]:
            oldest.notes[4] = None

    def add(self, call: Call, copy: Call) -> None:
        """A pass that turns out to be too large keeps nothing, and has no more `room`."""
        room = self.room - _weight(call.stack) if call.stack else self.room
        for x in (*copy.inputs, copy.output):  # as `_weight`, which would slow every small op
            if type(x) is ndarray:
                room -= x.nbytes if x.base is None else _weight([x])
            elif type(x) is tuple:
                room -= _weight(x)
        self.room, self[call.order] = room, (call.saved, call.stack[:])
        if room <= 0 or len(self) > MOST_CALLS:
            self.room = 0
            self.clear()


def _weight(values: Any) -> int:
    """How much memory they hold on to. What cannot be weighed is too heavy."""
    total = 0
    for x in values:
        if type(x) is ndarray:
            total += (x.base if type(x.base) is ndarray else x).nbytes
        elif not isinstance(x, _LIGHT):
            total += _weight(x) if type(x) in (tuple, list) else MOST_BYTES
    return total


def kept() -> dict[int, tuple[Sequence[Saved | None] | None, list[Any]]]:
    roots = filter(None, [root() for root in [*_latest]])
    return {order: entry for root in roots for order, entry in (root.notes[4] or {}).items()}
