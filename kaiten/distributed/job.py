"""The processes of one MPI job, and how they talk.

Every exchange starts with `Job.meet`, a message of a fixed size that says what each rank is about to do. Leaving the
program is a meeting too. Ranks that have parted ways therefore get an error, where bare MPI would hang.
"""

from __future__ import annotations

import atexit
import importlib.util
import os
import signal
import sys
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from types import TracebackType
from typing import Any, NoReturn, TypeVar

import numpy as np

from ..core.random import generator
from ..runtime import buffers, threads
from ..support.extras import require
from ..support.types import Plain
from .shares import Shares

T = TypeVar("T")

BUFFER_BYTES = 1 << 24
MOST_NUMBERS = 6  # that a rank can bring to a meeting
SECONDS_OF_SPINNING = 0.002
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_SIZELESS_LAUNCHERS = ("PMIX_RANK", "PMI_RANK", "PMI_PORT", "PALS_RANKID")


class Job:
    """All ranks or, without a communicator, this process alone. Every rank must make the same calls in one order."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self.owner = os.getpid(), threading.get_ident()
        self.shares = Shares(self.rank, self.size, self.gather)

    def meet(self, doing: str, *numbers: float, same: str = "") -> Plain:
        """Every rank's `numbers`, as rows. The ranks must agree on what they are `doing`, and on the text `same`."""
        if self.comm is None:
            return np.array([numbers], float)
        if self.owner != (os.getpid(), threading.get_ident()):
            raise RuntimeError(f"distributed: only the thread that joined the job may be {doing}")
        mine, rows = np.zeros(1 + MOST_NUMBERS), np.empty((self.size, 1 + MOST_NUMBERS))
        mine[: 1 + len(numbers)] = zlib.crc32(f"{doing} {same}".encode()), *numbers
        request, start = self.comm.Iallgather(mine, rows), time.perf_counter()
        while not request.Test():  # MPI's own wait would hold a core, and be deaf to Ctrl-C
            if (waited := time.perf_counter() - start) > SECONDS_OF_SPINNING:
                time.sleep(min(waited / 100, 0.01))
            elif hasattr(os, "sched_yield"):
                os.sched_yield()  # the rank that is awaited may need this core
        if (rows[:, 0] != mine[0]).any():
            self._disagree(doing, same)
        return rows[:, 1 : 1 + len(numbers)]

    def _disagree(self, doing: str, same: str) -> NoReturn:
        first, *others = self.comm.allgather((doing, same))
        rank, other = next((rank, other) for rank, other in enumerate(others, 1) if other != first)
        if other[0] != first[0]:
            raise RuntimeError(
                f"distributed: rank 0 is {first[0]}, but rank {rank} is {other[0]}. Every rank must make the same "
                "steps and loop over the same Batches; for a loop on one rank, pass shard=False"
            )
        start = max(next((i for i, (a, b) in enumerate(zip(first[1] + "\0", other[1] + "\0")) if a != b), 0) - 100, 0)
        ours, theirs = ("..." * bool(start) + text[start : start + 200] for _, text in (first, other))
        raise ValueError(f"distributed: while {doing}, rank 0 has {ours}, but rank {rank} has {theirs}")

    def gather(self, doing: str, value: T, same: str = "") -> list[T]:
        """Every rank's `value`."""
        self.meet(doing, same=same)
        return [value] if self.comm is None else self.comm.allgather(value)

    def broadcast(self, doing: str, value: T) -> T:
        """Rank 0's `value`."""
        self.meet(doing)
        return value if self.comm is None else self.comm.bcast(value)

    def copy_from_first(self, doing: str, arrays: Sequence[Plain]) -> None:
        """Overwrite `arrays` with rank 0's."""
        self.meet(doing, same=describe(arrays))
        for array in arrays if self.comm else ():
            flat = array.flatten()
            for part in _parts(flat.view(np.uint8)):
                self.comm.Bcast(part)
            array[...] = flat.reshape(array.shape)

    def add_up(self, arrays: Sequence[Plain | None], like: Sequence[Plain], weight: float) -> list[Plain]:
        """The sums of `weight * array` over the ranks, which have just met. None, or a weight of 0, adds nothing.

        The arrays travel together, in a flat buffer for each dtype, and the results are views of those.
        """
        sums: dict[int, Plain] = {}
        for dtype in dict.fromkeys(a.dtype for a in like):
            members = [i for i, a in enumerate(like) if a.dtype == dtype]
            wide = np.promote_types(dtype, np.float32)  # MPI has no float16
            flat, start = buffers.empty((sum(like[i].size for i in members),), wide), 0
            for i in members:
                sums[i] = flat[start : (start := start + like[i].size)].reshape(like[i].shape)
                if (array := arrays[i]) is None or not weight:
                    sums[i][...] = 0
                else:
                    np.multiply(array, weight, out=sums[i], dtype=wide)
            for part in _parts(flat.view(flat.real.dtype)):
                self.comm.Allreduce(sys.modules["mpi4py.MPI"].IN_PLACE, part)
        return [sums[i].astype(a.dtype, copy=False) for i, a in enumerate(like)]

    def part_generators(self, generators: Iterable[np.random.Generator] = ()) -> None:
        """On the other ranks, reseed those of `generators`, and kaiten's own, that would draw what rank 0's do."""
        if self.comm is None:
            return
        generators = [generator(), *generators]
        states = [repr(rng.bit_generator.state) for rng in generators]
        firsts = self.broadcast("comparing random generators", states)
        for rng, state in zip(generators, states):
            if self.rank and state in firsts:
                seed = [self.rank, *rng.integers(1 << 32, size=4).tolist()]
                rng.bit_generator.state = type(rng.bit_generator)(seed).state


def describe(arrays: Iterable[Any]) -> str:
    return "the arrays " + ", ".join(f"{a.dtype.char}{list(a.shape)}" for a in arrays)


def checksum(arrays: Iterable[Plain]) -> int:
    crc = 0
    for array in arrays:
        crc = zlib.crc32(array.ravel().view(np.uint8).data, crc)
    return crc


def _parts(flat: Plain) -> Iterator[Plain]:
    """MPI counts in 32 bits, and needs scratch memory as large as a message."""
    length = BUFFER_BYTES // flat.itemsize
    return (flat[start : start + length] for start in range(0, flat.size, length))


ALONE = Job()
_joined: Job | None = None


def current() -> Job:
    """The job, once joined. A program that never uses `kaiten.distributed` is alone, whatever started it."""
    return _joined or ALONE


def join() -> Job:
    """Start MPI, the first time, if a launcher started this process."""
    global _joined
    if _joined is None:
        _joined = _start()
    return _joined


def _start() -> Job:
    sizes = {name: int(n) for name in _SIZE_VARIABLES if (n := os.environ.get(name, "")).isdecimal()}
    launched = next(iter(sizes.values()), None)
    if launched == 1 or not (launched or any(name in os.environ for name in _SIZELESS_LAUNCHERS)):
        return ALONE
    mpi = require("mpi4py.MPI", "mpi")
    if mpi.COMM_WORLD.Get_size() == 1:
        if launched:
            raise RuntimeError(
                f"distributed: {next(iter(sizes))} says that {launched} processes were started, but MPI sees only one. "
                f"Start them with the mpiexec of the library that mpi4py loaded, which is {mpi.get_vendor()[0]}. If "
                f"each is meant to train alone, unset {' and '.join(sizes)}"
            )
        return ALONE
    job = Job(mpi.COMM_WORLD.Dup())  # so that the program's own messages never mix with kaiten's
    job.shares.watch()
    _end_together(job, mpi)
    host = job.comm.Split_type(mpi.COMM_TYPE_SHARED)
    threads.share_cores(host.allgather)
    host.Free()
    return job


def _end_together(job: Job, mpi: Any) -> None:
    report = sys.excepthook

    def abort(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if os.getpid() != job.owner[0] or mpi.Is_finalized():
            report(kind, error, traceback)
            return
        try:
            print(f"kaiten: rank {job.rank} of {job.size} failed, which ends them all", file=sys.stderr)
            report(kind, error, traceback)
            sys.stderr.flush()
            sys.stdout.flush()
            time.sleep(0.2)  # an abort drops what the launcher has not yet passed on
        finally:
            mpi.COMM_WORLD.Abort(1)

    def leave() -> None:  # `sys.exit` goes past the hook above
        if os.getpid() == job.owner[0] and not mpi.Is_finalized():
            job.owner = os.getpid(), threading.get_ident()
            try:
                job.meet("leaving the program")
            except BaseException as error:
                abort(type(error), error.with_traceback(None), None)

    sys.excepthook = abort
    atexit.register(leave)


def _end_together_before_joining() -> None:
    """MPICH's launcher ignores the exit code of a rank that has not started MPI, and the others would wait for it.

    It does end them all when one dies of a signal.
    """
    report, process = sys.excepthook, os.getpid()

    def die(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        report(kind, error, traceback)
        if os.getpid() == process and _joined is None and importlib.util.find_spec("mpi4py") is not None:
            sys.stderr.flush()
            sys.stdout.flush()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    sys.excepthook = die


if os.environ.get("PMI_SIZE", "1") != "1":
    _end_together_before_joining()
