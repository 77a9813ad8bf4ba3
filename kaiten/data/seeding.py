"""Random numbers that depend on where a sample stands in its epoch, and not on who loads it, or when."""

from __future__ import annotations

import gc
import hashlib
import numbers
import os
import random
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from ..core.random import Seed, generator, get_rng_state, set_rng_state
from ..support.interrupts import Finally

T = TypeVar("T")

SEARCH_DEPTH = 3
_END: Any = object()


def own_generator(op: str, given: Seed) -> np.random.Generator | None:
    if given is not None and not isinstance(given, np.random.Generator | numbers.Integral):
        raise TypeError(f"{op}: generator must be a NumPy Generator or a seed, got {given!r}")
    return None if given is None else generator(given)


def held_generators(path: str, holder: Any, depth: int = SEARCH_DEPTH) -> Iterator[tuple[str, np.random.Generator]]:
    """The generators among the attributes of `holder`, and among theirs."""
    for name, value in getattr(holder, "__dict__", {}).items():
        if isinstance(value, np.random.Generator):
            yield f"{path}.{name}", value
        elif depth > 1 and not callable(value) and not isinstance(value, type(os)):
            yield from held_generators(f"{path}.{name}", value, depth - 1)


def bits(*key: object) -> int:
    """128 bits that look unrelated to those of any other key."""
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=16).digest(), "little")


def seed_kaiten(*key: object) -> None:
    """As `kt.seed` does, but cheaply enough to be done for each sample."""
    set_rng_state(dict(bit_generator="PCG64", state=dict(state=bits(*key), inc=1), has_uint32=0, uinteger=0))


def seed_globals(*key: object) -> None:
    """Seed kaiten's generator, and the global ones of NumPy and Python, which many data sets draw from."""
    seed_kaiten(*key)
    np.random.seed(bits("NumPy", *key) % 2**32)  # noqa: NPY002
    random.seed(bits("Python", *key))


def _states() -> tuple[Any, ...]:
    return get_rng_state(), np.random.get_bit_generator(), random.getstate()  # type: ignore[attr-defined, no-untyped-call, unused-ignore]


def _restore(states: tuple[Any, ...]) -> None:
    set_rng_state(states[0])
    np.random.set_bit_generator(states[1])  # type: ignore[attr-defined, no-untyped-call, unused-ignore]
    random.setstate(states[2])


def apart(items: Iterable[T], *key: object) -> Iterator[T]:
    """Loop over `items` with global generators of their own, as if in another process.

    What they draw then leaves the program's numbers alone, and does not depend on how far ahead of it they are fetched.
    """

    def seeded() -> Iterator[T]:
        np.random.set_bit_generator(np.random.MT19937(0))  # type: ignore[attr-defined, no-untyped-call, unused-ignore]
        seed_globals(*key)
        yield from items

    remaining, inner = seeded(), _states()
    while True:
        outer = _states()
        with Finally(lambda: _restore(outer)):  # noqa: B023
            _restore(inner)
            item, inner = next(remaining, _END), _states()
        if item is _END:
            return
        yield item


class Copies:
    """Every NumPy generator in a worker. All start with the same copies, and would repeat each other's draws."""

    def __init__(self) -> None:
        found = [x.bit_generator for x in gc.get_objects() if issubclass(type(x), np.random.Generator)]
        self.origins = [(each, bits(each.state)) for each in found]  # so that two with one seed stay alike

    def seed(self, *key: object) -> None:
        for each, origin in self.origins:
            each.state = type(each)(bits(origin, *key)).state
