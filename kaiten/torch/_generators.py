"""`Generator`, and the seed and state of the default one, which is kaiten's."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ..core import random
from ..core.interpreter import mode
from ._devices import CPU, check_device
from ._paths import alias
from ._tensor import Tensor, box

_STATE = struct.Struct("<Q16s16sII")  # the seed, and then the four parts of a PCG64


class Generator:
    """A stream of random numbers of its own."""

    device = CPU

    def __init__(self, device: Any = "cpu") -> None:
        check_device(device)
        self._seed = 67280421310721
        self._source: np.random.Generator | None = np.random.default_rng(self._seed)

    def _for_numpy(self) -> np.random.Generator | None:
        """An `rng` argument for kaiten."""
        return self._source

    def _restore(self, seed: int, state: Any) -> Self:
        mode.get().effect("a generator is seeded")
        self._seed, random.generator(self._source).bit_generator.state = seed, state
        return self

    def manual_seed(self, seed: int) -> Self:
        seed = int(seed) % 2**64
        return self._restore(seed, np.random.PCG64(seed).state)

    def seed(self) -> int:
        return self.manual_seed(int.from_bytes(os.urandom(7)))._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Any:
        state = random.generator(self._source).bit_generator.state
        words = [state["state"][key].to_bytes(16) for key in ("state", "inc")]
        packed = _STATE.pack(self._seed, *words, state["has_uint32"], state["uinteger"])
        return box(np.frombuffer(packed, np.uint8).copy())

    def set_state(self, new_state: Tensor) -> Self:
        if (packed := new_state.numpy()).dtype != np.uint8 or packed.size != _STATE.size:
            raise RuntimeError(f"set_state: needs the {_STATE.size} bytes that kaiten.torch's get_state returns")
        seed, state, inc, has_half, half = _STATE.unpack(packed.tobytes())
        words = dict(state=int.from_bytes(state), inc=int.from_bytes(inc))
        return self._restore(seed, dict(bit_generator="PCG64", state=words, has_uint32=has_half, uinteger=half))


default_generator = object.__new__(Generator)
default_generator._seed, default_generator._source = int.from_bytes(os.urandom(7)), None


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True, device_type: str = "cuda") -> Iterator[None]:
    state = default_generator.get_state()
    try:
        yield
    finally:
        if enabled:
            default_generator.set_state(state)


SEEDING = dict(
    Generator=Generator,
    default_generator=default_generator,
    manual_seed=default_generator.manual_seed,
    seed=default_generator.seed,
    initial_seed=default_generator.initial_seed,
    get_rng_state=default_generator.get_state,
    set_rng_state=default_generator.set_state,
)
alias("random", fork_rng=fork_rng, **SEEDING)
