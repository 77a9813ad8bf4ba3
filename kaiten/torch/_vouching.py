"""The classes and functions of the program's that `load` may use though the file is not trusted."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

_vouched: list[Any] = []  # each alone, or in a pair with the name that a pickle has for it


def is_vouched_for(thing: Any) -> bool:
    return any(thing is (entry[0] if isinstance(entry, tuple) else entry) for entry in _vouched)


def get_safe_globals() -> list[Any]:
    return [*_vouched]


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    _vouched.extend(entry for entry in safe_globals if entry not in _vouched)


def clear_safe_globals() -> None:
    _vouched.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    added = [entry for entry in safe_globals if entry not in _vouched]
    add_safe_globals(added)
    try:
        yield
    finally:
        _vouched[:] = [entry for entry in _vouched if entry not in added]


VOUCHING = {f.__name__: f for f in (get_safe_globals, add_safe_globals, clear_safe_globals, safe_globals)}
