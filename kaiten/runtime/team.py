"""The threads that run kernels. They wait, claim their parts and call kernels by address, all without the GIL.

Numba's own `parallel=True` compiles six times slower, and its threading layers abort when two Python threads call a
kernel (workqueue) or after a fork (OpenMP).

*Code* is a vector of words that lists launches, and ends in a 0. A launch is its length, the addresses of its adapter
and its kernel (see `calling`), its number of parts, their edges, and the kernel's arguments.

The caller runs part 0 of a launch, and offers each other part in the seat of the worker with that number. What no
worker has claimed by the time that the caller is done, the caller takes back. So a worker that is asleep, missing or
off its core delays nobody, and a part's result does not depend on who ran it.
"""

import atexit
import contextlib
import ctypes
import os
import sys
import threading
from typing import Any

import numpy as np

from . import buffers
from .jit import compiling, helper, kernel, numba
from .native import WORD, call, pause, peek, poke, swap, words
from .shield import shielded
from .threads import MOST_THREADS, setting

# The board has a row for each seat, two cache lines long. Row 0 is the caller's.
ROW = 16
TAKEN, ACQUIRE, RELEASE, YIELD = range(4)
STATE, LAUNCH, BASES, STATUS, ASLEEP, LOCK = range(6)
IDLE, OFFERED, CLAIMED, DISMISSED = range(4)
DECLINED, FAILED, SHORT_HANDED = 1, 2, 4  # the bits of a status

ROUNDS_AWAKE = 1000  # about a millisecond, in which any other thread that wants the core gets it
PATIENT_PAUSES = 4000  # before a caller gives its core away, which may be for a whole time slice

# Where CPython and NumPy keep a tuple's length and items, and an array's address: each just after the object's header.
HEADER, ITEMS = object.__basicsize__ // WORD, tuple.__basicsize__ // WORD


@helper
def _run_part(launch: int, bases: int, part: int) -> Any:
    arguments = launch + WORD * (5 + peek(launch, 3))
    start, stop = peek(launch, 4 + part), peek(launch, 5 + part)
    return call(peek(launch, 1), (peek(launch, 2), arguments, bases, part, start, stop))


@kernel
def _serve(board: int, part: int) -> None:
    seat, rounds = board + WORD * ROW * part, 0
    while peek(seat, STATE) != DISMISSED:
        if peek(seat, STATE) == OFFERED and swap(seat, STATE, OFFERED, CLAIMED):
            poke(seat, STATUS, _run_part(peek(seat, LAUNCH), peek(seat, BASES), part))
            swap(seat, STATE, CLAIMED, IDLE)
            rounds = 0
        elif rounds < 16 * ROUNDS_AWAKE:
            rounds += 1
            pause()
            if rounds % 16 == 0:
                call(peek(board, YIELD), ())
        else:  # whoever clears the flag first decides: the caller by releasing the lock, or the worker by staying up
            swap(seat, ASLEEP, 0, 1)
            if peek(seat, STATE) == IDLE or not swap(seat, ASLEEP, 1, 0):
                call(peek(board, ACQUIRE), (peek(seat, LOCK), 1))
            rounds = 0


@helper
def _post(board: int, seat: int, state: int) -> None:
    swap(seat, STATE, IDLE, state)
    if peek(seat, ASLEEP) and swap(seat, ASLEEP, 1, 0):
        call(peek(board, RELEASE), (peek(seat, LOCK),))


@kernel
def _run(board: int, code: int, arrays: int) -> int:
    """`arrays` is the address of a tuple of arrays. With no `code`, the workers are sent home."""
    count = peek(arrays, HEADER)
    bases, status = words(count + 1), 0
    poke(bases, 0, 0)
    for i in range(count):
        poke(bases, i + 1, peek(peek(arrays, ITEMS + i), HEADER))
    has_team = swap(board, TAKEN, 0, 1)  # if another thread has it, this one does all the parts
    if not code:
        for part in range(1, MOST_THREADS if has_team else 0):
            _post(board, board + WORD * ROW * part, DISMISSED)
        return int(has_team)
    while peek(code, 0) and not status & (DECLINED | FAILED):
        parts = peek(code, 3)
        for part in range(1, parts if has_team else 0):
            seat = board + WORD * ROW * part
            poke(seat, LAUNCH, code)
            poke(seat, BASES, bases)
            _post(board, seat, OFFERED)
            status |= 0 if peek(seat, LOCK) else SHORT_HANDED
        for part in range(parts):
            seat = board + WORD * ROW * part
            if not part or not has_team or swap(seat, STATE, OFFERED, IDLE):
                status |= _run_part(code, bases, part)
                if part and has_team:
                    poke(seat, STATUS, 0)
        for part in range(1, parts if has_team else 0):
            seat, pauses = board + WORD * ROW * part, 0
            while peek(seat, STATE) != IDLE:
                pauses += 1
                pause()
                if pauses > PATIENT_PAUSES:
                    call(peek(board, YIELD), ())
            status |= peek(seat, STATUS)
        code += WORD * peek(code, 0)
    if has_team:
        swap(board, TAKEN, 1, 0)
    return status


def _address(function: Any) -> Any:
    return ctypes.cast(function, ctypes.c_void_p).value


class _Team:
    def __init__(self) -> None:
        self.board = buffers.empty((2 * MOST_THREADS, ROW), np.int64)  # so large a block starts on a cache line
        self.address = self.board.ctypes.data
        self.forget_workers()

    def forget_workers(self) -> None:
        self.workers: list[threading.Thread] = []
        self.hiring = threading.Lock()
        self.board[...] = 0
        # Python's own locks are portable, and need no GIL.
        self.board[0, ACQUIRE] = _address(ctypes.pythonapi.PyThread_acquire_lock)
        self.board[0, RELEASE] = _address(ctypes.pythonapi.PyThread_release_lock)
        if sys.platform == "win32":
            self.board[0, YIELD] = _address(ctypes.windll.kernel32.SwitchToThread)
        else:
            self.board[0, YIELD] = _address(ctypes.CDLL(None).sched_yield)

    def hire(self) -> None:
        with self.hiring, contextlib.suppress(RuntimeError):  # Python is shutting down, or has no threads to give
            while (part := len(self.workers) + 1) < min(setting.threads, MOST_THREADS):
                lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
                ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(int(self.board[0, ACQUIRE]))(lock, 1)
                self.board[part, LOCK] = lock
                worker = threading.Thread(target=_serve, args=(self.address, part), name="kaiten-worker", daemon=True)
                worker.start()
                self.workers.append(worker)

    def dismiss(self) -> None:
        """No thread may be in compiled code when that is torn down. The board stays taken, so later calls run alone."""
        if self.workers and _run(self.address, 0, id(())):
            for worker in self.workers:
                worker.join()


_team = _Team()
atexit.register(_team.dismiss)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_team.forget_workers)  # a child has none of its parent's threads


def run(code: int, arrays: tuple[Any, ...]) -> bool:
    """Run the launches at the address `code` on `arrays`. False if one declined, and those after it did not run.

    Ctrl-C takes effect when all have ended.
    """
    if status := _run(_team.address, code, id(arrays)):
        if status & FAILED:
            raise RuntimeError("a kernel has gone out of bounds, which is a fault in kaiten")
        if status & SHORT_HANDED:
            compiling(_serve.compile, (numba.int64, numba.int64))
            shielded(_team.hire)
    return not status & DECLINED
