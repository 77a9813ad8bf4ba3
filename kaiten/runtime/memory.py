"""The memory planner, for replay and for the K210 alike: an address in one arena for each value, by its lifetime."""

import bisect
import heapq
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

K = TypeVar("K", bound=Hashable)


def plan(sizes: Mapping[K, int], steps: Iterable[Iterable[K]], alignment: int = 1) -> tuple[dict[K, int], int]:
    """The address of each value, and the size of the arena.

    `steps` lists the values that each step touches. A value lives from the first step that does to the last, so a
    result never overlaps its own inputs. To hold one from the start or to the end, add a step there.

    >>> plan({"a": 4, "b": 4, "c": 3}, ["ab", "bc"])
    ({'a': 0, 'b': 4, 'c': 0}, 8)
    """
    lives: dict[K, list[int]] = {}  # in order of birth
    for time, values in enumerate(steps):
        for value in values:
            lives.setdefault(value, [time, time])[1] = time
    addresses: dict[K, int] = {}
    holes: list[tuple[int, int]] = []  # in order of address; everything from `top` on is free too
    dying: list[tuple[int, int, int]] = []
    top = peak = 0
    for value, (birth, death) in lives.items():
        while dying and dying[0][0] < birth:
            _, start, end = heapq.heappop(dying)
            at = bisect.bisect(holes, (start, end))
            if at < len(holes) and holes[at][0] == end:
                end = holes.pop(at)[1]
            if at and holes[at - 1][1] == start:
                start = holes.pop(at := at - 1)[0]
            if end == top:
                top = start
            else:
                holes.insert(at, (start, end))
        size = -(-sizes[value] // alignment) * alignment
        at = next((i for i, (start, end) in enumerate(holes) if end - start >= size), len(holes))  # the first fit
        start, end = holes[at] if at < len(holes) else (top, top := top + size)
        holes[at : at + 1] = [(start + size, end)] if start + size < end else []
        addresses[value], peak = start, max(peak, top)
        if size:
            heapq.heappush(dying, (death, start, start + size))
    return addresses, peak
