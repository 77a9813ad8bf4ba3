"""kaiten's thread pool.

Kernels are serial functions over a range of indices that release the GIL, and plain Python threads run the ranges.
Numba's own `parallel=True` compiles six times slower, and its threading layers abort when two Python threads call a
kernel (workqueue) or after a fork (OpenMP).
"""

import contextvars
import functools
import itertools
import operator
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from . import cores
from .shield import shielded

# Waking a thread takes 20 to 50 microseconds, so a part must be worth more than that: this many units of `cost`.
SMALLEST_PART = 60_000
HEAD_START = 80_000


class _Pool:
    def __init__(self) -> None:
        self.threads = cores.default_threads()
        self.forget_workers()

    def forget_workers(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.workers = 0
        self.lock = threading.Lock()

    def grow(self, workers: int) -> None:
        with self.lock:
            while self.workers < workers:
                threading.Thread(target=self.serve, name="kaiten-worker", daemon=True).start()
                self.workers += 1

    def serve(self) -> None:
        while True:
            self.jobs.get()()


_pool = _Pool()
_inside_part = contextvars.ContextVar("inside_part", default=False)  # the other threads have parts of their own
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget_workers)  # a child has none of its parent's threads


def get_num_threads() -> int:
    """How many threads a kernel may use: at first one for each core, within a CPU quota and `OMP_NUM_THREADS`."""
    return _pool.threads


def set_num_threads(n: int) -> None:
    """Let kernels and large matrix products use up to `n` threads."""
    if operator.index(n) < 1:
        raise ValueError(f"set_num_threads: needs at least 1 thread, got {n}")
    _pool.threads = operator.index(n)


def share_cores(gather: Callable[[set[int]], list[set[int]]]) -> None:
    """Take only this process's share of a host. `gather` exchanges a value among the processes that are on it."""
    from threadpoolctl import ThreadpoolController

    everyone = gather(mine := cores.allowed())
    share = min(len(mine) / sum(bool(mine & theirs) for theirs in everyone), cores.quota() / len(everyone))
    if _pool.threads == cores.default_threads():  # or else the user has chosen
        _pool.threads = max(1, min(int(share), _pool.threads))
    blas = ThreadpoolController().select(user_api="blas")
    for library in blas.lib_controllers:
        library.set_num_threads(min(library.get_num_threads(), _pool.threads))
    with blas.limit():  # OpenBLAS ignores other threads' limits until the thread that set one leaves such a block
        pass


def count_parts(count: int, cost: float) -> int:
    """Into how many parts to cut `count` items whose total `cost` is about that many elementwise operations."""
    if cost < 2 * SMALLEST_PART or _inside_part.get():
        return 1
    return max(1, min(_pool.threads, count, int(cost / SMALLEST_PART)))


def parallel(kernel: Callable[..., Any], count: int, cost: float, *args: Any) -> list[Any]:
    """Call `kernel(start, stop, *args)` on ranges that cover `range(count)`, and return the results in order.

    The ranges depend only on the arguments and the thread setting, so results are the same from run to run. The caller
    works too, and takes any range that no worker has claimed, so a busy pool delays nobody. However the
    call ends, no worker is left in the kernel, though after an error some ranges may not have been run.
    """
    parts = count_parts(count, cost)
    if parts == 1:
        return [kernel(0, count, *args)]
    # The caller starts first, so its part is longer. Long ranges are cut at whole vectors.
    head, unit = min(HEAD_START / cost, 0.2 / parts), 16 if count >= 256 * parts else 1
    edges = [0, *[round(count * (head + (1 - head) * part / parts) / unit) * unit for part in range(1, parts)], count]
    unclaimed = iter(range(1, parts))  # next() is atomic, so each part is claimed once
    errors: list[BaseException] = []
    results: list[Any] = [None] * parts
    context = contextvars.copy_context()  # carries np.errstate to the workers
    context.run(_inside_part.set, True)

    def run(part: int) -> None:
        results[part] = kernel(edges[part], edges[part + 1], *args)

    def help_out(gate: Any) -> None:
        if gate.acquire(blocking=False):
            try:
                for part in unclaimed:
                    context.copy().run(run, part)
            except BaseException as error:
                errors.append(error)
            finally:
                gate.release()

    # A worker holds its gate while it works. By taking that for good, the caller waits for it or shuts it out, and
    # since the lock is reentrant, it can simply start again wherever Ctrl-C lands.
    gates = [threading.RLock() for _ in range(1, parts)]
    if _pool.workers < len(gates):
        shielded(_pool.grow, len(gates))
    try:
        for gate in gates:
            _pool.jobs.put(functools.partial(help_out, gate))
        for part in itertools.chain([0], unclaimed):
            context.copy().run(run, part)
        for gate in gates:
            gate.acquire()
    except BaseException as error:
        errors.insert(0, error)
        while gates:
            try:
                gates[-1].acquire()
                gates.pop()
            except BaseException as interrupt:
                errors.insert(0, interrupt)
    ordered = results.copy()
    results.clear()  # a worker may hold these closures a moment longer, and must not keep arrays alive through them
    args = ()
    if errors:
        raise errors.pop(0)
    return ordered
