"""How many threads there are, and how work is cut up for them. `team` has the threads themselves."""

import operator
from collections.abc import Callable

from . import cores

SMALLEST_PART = 12_000  # in elementwise operations: a few microseconds, which is what a hand-over and its misses cost
MOST_THREADS = 256


class _Setting:
    threads = cores.default_threads()


setting = _Setting()


def get_num_threads() -> int:
    """How many threads a kernel may use: at first one for each core, within a CPU quota and `OMP_NUM_THREADS`."""
    return setting.threads


def set_num_threads(n: int) -> None:
    """Let kernels and large matrix products use up to `n` threads."""
    if operator.index(n) < 1:
        raise ValueError(f"set_num_threads: needs at least 1 thread, got {n}")
    setting.threads = operator.index(n)


def share_cores(gather: Callable[[set[int]], list[set[int]]]) -> None:
    """Take only this process's share of a host. `gather` exchanges a value among the processes that are on it."""
    from threadpoolctl import ThreadpoolController

    everyone = gather(mine := cores.allowed())
    share = min(len(mine) / sum(bool(mine & theirs) for theirs in everyone), cores.quota() / len(everyone))
    if setting.threads == cores.default_threads():  # or else the user has chosen
        setting.threads = max(1, min(int(share), setting.threads))
    blas = ThreadpoolController().select(user_api="blas")
    for library in blas.lib_controllers:
        library.set_num_threads(min(library.get_num_threads(), setting.threads))
    with blas.limit():  # OpenBLAS ignores other threads' limits until the thread that set one leaves such a block
        pass


def count_parts(count: int, cost: float) -> int:
    """Into how many parts to cut `count` items whose total `cost` is about that many elementwise operations."""
    return max(1, min(setting.threads, MOST_THREADS, count, int(cost / SMALLEST_PART)))


def edges(count: int, cost: float) -> list[int]:
    """Where each part starts, and where the last one ends. Long ranges are cut at whole vectors.

    They depend only on the arguments and the thread setting, so results are the same from run to run.
    """
    parts = count_parts(count, cost)
    unit = 16 if count >= 256 * parts else 1
    return [*(round(count * part / parts / unit) * unit for part in range(parts)), count]
