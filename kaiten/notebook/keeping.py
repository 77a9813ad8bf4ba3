"""Copies of what the latest small backward passes have released, so that `explain` still works after `backward`.

Each call's part is kept in its own notes, and so dies with the tape. Being copies, they outlast any later write.
"""

from __future__ import annotations

import weakref
from collections import deque
from typing import Any

from numpy import generic, ndarray

from ..core.saved import Saved
from ..core.tape import Call

MOST_PASSES, MOST_CALLS, MOST_BYTES = 8, 200, 256 << 10  # the last two are for each pass
_IMMUTABLE = int, float, complex, str, generic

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

    def add(self, call: Call, opened: Call) -> None:
        self.calls.append(weakref.ref(call))
        call.notes[4] = self, self.copied((*opened.inputs, opened.output)), self.copied(call.stack)
        if self.room <= 0 or len(self.calls) > MOST_CALLS:
            self.drop()

    def copied(self, values: Any) -> list[Any]:
        """What cannot be weighed and copied takes all the room."""
        copies = []
        for x in values:
            if type(x) is ndarray:
                self.room -= x.nbytes
                x = x.copy("K") if self.room > 0 else None
            elif type(x) is tuple or type(x) is list:
                x = type(x)(self.copied(x))
            elif x is not None and not isinstance(x, _IMMUTABLE):
                self.room = 0
            copies.append(x)
        return copies

    def drop(self) -> None:
        self.room, calls, self.calls = 0, self.calls, []
        for reference in calls:
            if (call := reference()) and (entry := call.notes[4]) and entry[0] is self:
                call.notes[4] = None


def is_kept(call: Call) -> bool:
    return bool(getattr(call, "notes", [None])[-1])


def restore(call: Call) -> None:
    """Undo the release of a call that `is_kept`."""
    _, values, stack = call.notes[4]
    call.saved, call.stack = [None if x is None else Saved(x, private=True) for x in values], [*stack]
