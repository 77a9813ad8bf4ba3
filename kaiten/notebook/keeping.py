"""What the latest small backward passes have released, so that `explain` still works after `backward`.

Each call's part is kept in its own notes, and so dies with the tape.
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

_latest: deque[Kept] = deque()


class Kept:
    """One pass. If it turns out to be too large it keeps nothing, and has no more `room`."""

    __slots__ = ("calls", "room")

    def __init__(self) -> None:
        self.room = MOST_BYTES
        self.calls: list[weakref.ref[Call]] = []
        _latest.append(self)
        if len(_latest) > MOST_PASSES:
            _latest.popleft().drop()

    def add(self, call: Call, copy: Call) -> None:
        room = self.room - _weight(call.stack) if call.stack else self.room
        for x in (*copy.inputs, copy.output):  # as `_weight`, which would slow every small op
            if type(x) is ndarray:
                room -= x.nbytes if x.base is None else _weight([x])
            elif type(x) is tuple:
                room -= _weight(x)
        self.calls.append(weakref.ref(call))
        self.room, call.notes[4] = room, (self, call.saved, call.stack[:])
        if room <= 0 or len(self.calls) > MOST_CALLS:
            self.drop()

    def drop(self) -> None:
        self.room, calls, self.calls = 0, self.calls, []
        for reference in calls:
            if (call := reference()) and (entry := call.notes[4]) and entry[0] is self:
                call.notes[4] = None


def _weight(values: Any) -> int:
    """How much memory they hold on to. What cannot be weighed is too heavy."""
    total = 0
    for x in values:
        if type(x) is ndarray:
            total += (x.base if type(x.base) is ndarray else x).nbytes
        elif not isinstance(x, _LIGHT):
            total += _weight(x) if type(x) in (tuple, list) else MOST_BYTES
    return total


def kept(call: Call) -> tuple[Sequence[Saved | None], list[Any]] | None:
    """What a call had saved, and its stack."""
    return entry[1:] if (entry := getattr(call, "notes", [None])[-1]) else None  # type: ignore[no-any-return]
