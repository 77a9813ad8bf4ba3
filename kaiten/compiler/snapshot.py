"""`Snapshot`: many pieces of Python's state, all compared with the present in a few passes that run in C."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator
from itertools import chain, compress
from operator import attrgetter, call, is_
from typing import Any, NamedTuple

import numpy as np

Undo = Callable[[], Any] | None

_form = attrgetter("shape", "strides", "dtype", "dtype.names")


class Change(NamedTuple):
    place: str
    undo: Undo


@dataclasses.dataclass(slots=True)
class _Readings:
    readers: list[Callable[[Any], Any]] = dataclasses.field(default_factory=list)
    subjects: list[Any] = dataclasses.field(default_factory=list)
    results: list[Any] = dataclasses.field(default_factory=list)
    changes: list[Change] = dataclasses.field(default_factory=list)

    def add(self, read: Callable[[Any], Any], subject: Any, place: str, undo: Undo = None) -> Any:
        self.results.append(result := read(subject))
        self.readers.append(read)
        self.subjects.append(subject)
        self.changes.append(Change(place, undo))
        return result

    def drop(self, is_needless: Callable[[Any], bool]) -> None:
        kept = [not is_needless(subject) for subject in self.subjects]
        columns: list[list[Any]] = [self.readers, self.subjects, self.results, self.changes]
        for column in columns:
            column[:] = compress(column, kept)

    def differences(self, agree: Callable[[Any, Any], bool]) -> Iterator[Change]:
        for read, subject, result, change in zip(self.readers, self.subjects, self.results, self.changes):
            try:
                agrees = agree(read(subject), result)
            except (LookupError, AttributeError, ValueError):  # it was deleted
                agrees = False
            if not agrees:
                yield change


def _same(a: Any, b: Any) -> bool:
    """The same object, or values that no code can tell apart. 1, 1.0 and True differ, and so do 0.0 and -0.0."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_same, a, b))
    if type(a) in (float, complex) or isinstance(a, np.number):
        return np.array(a).tobytes() == np.array(b).tobytes()
    return type(a) in (int, str, bytes) and a == b


class Snapshot:
    def __init__(self) -> None:
        self.objects = _Readings()  # compared by identity,
        self.values = _Readings()  # and by equality
        self.containers = _Readings()  # whose items are compared by identity
        self.lengths: list[int] = []
        self.items: list[Any] = []  # of all the containers, in a row
        self.filled: list[Any] = []  # the containers that have any

    def add_items(self, view: Collection[Any], place: str, undo: Undo = None) -> tuple[Any, ...]:
        items: tuple[Any, ...] = self.containers.add(tuple, view, place, undo)
        self.lengths.append(len(items))
        self.items += items
        self.filled += [view] * bool(items)
        return items

    def add_array(self, a: Any, place: str) -> None:
        self.values.add(_form, a, place)
        a = distinct(a)
        if a.nbytes < 1 << 14 or a.dtype.hasobject:
            self.values.add(np.ndarray.tobytes, a, place)
        else:  # compared where it lies, since a copy would take longer than the comparison
            content = _memory(a).tobytes()
            self.values.add(lambda a: content.startswith(_memory(a)), a, place)

    def holds(self) -> bool:
        objects, values, views = self.objects, self.values, self.containers.subjects
        try:
            if (
                all(map(is_, map(call, objects.readers, objects.subjects), objects.results))
                and [*map(len, views)] == self.lengths
                and all(map(is_, chain.from_iterable(self.filled), self.items))
                and [*map(call, values.readers, values.subjects)] == values.results
            ):
                return True
        except (LookupError, AttributeError, ValueError, RuntimeError):  # deleted, or resized by another thread
            return False
        return next(self.changes(), None) is None  # a number may only have been replaced by its like

    def changes(self) -> Iterator[Change]:
        yield from self.objects.differences(_same)
        yield from self.containers.differences(_same)
        yield from self.values.differences(lambda a, b: bool(a == b))


def distinct(a: Any) -> Any:
    """A view of a broadcast array that has each of its numbers once."""
    return a if all(a.strides) else np.asarray(a)[*(slice(None if stride else 1) for stride in a.strides)]


def _memory(a: Any) -> Any:
    return np.asarray(a).ravel("K").view(np.uint8)
