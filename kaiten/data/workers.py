"""Processes that answer requests, each through a pipe of its own and in order.

The program itself runs no thread for them and shares no lock with them, so a worker can die at any moment, even in the
middle of an answer, and block nothing. `ProcessPoolExecutor` and `multiprocessing.Pool` can hang then.
"""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from typing import Any

from ..core.array import NdArray
from ..runtime.threads import set_num_threads
from ..support.interrupts import finish, uninterrupted

SECONDS_BETWEEN_CHECKS = 0.5  # a pipe that a third process has inherited stays open after a death
SECONDS_TO_FINISH = 1.0  # before a worker is killed: it may be writing a file


def start_context(given: Any) -> Any:
    """On Linux the default is to fork, which pickles nothing and does not run the main script again."""
    import multiprocessing

    if given is None or isinstance(given, str):
        return multiprocessing.get_context(given or ("fork" if sys.platform == "linux" else "spawn"))
    if not isinstance(given, multiprocessing.context.BaseContext):
        raise TypeError(f'DataLoader: multiprocessing_context must be a context or a name like "spawn", got {given!r}')
    return given


class Workers:
    """They end with `stop`, when this object is dropped, or when the program ends in whatever way."""

    def __init__(self) -> None:
        self.members: list[tuple[Any, Any]] = []  # each a process, and this end of its pipe
        weakref.finalize(self, _stop, self.members, os.getpid())

    def start(self, context: Any, answer: Callable[[Any], Any]) -> None:
        """Add a worker, which answers each request with `answer(request)`."""

        def launch() -> None:
            ours, theirs = context.Pipe()
            with theirs:
                process = context.Process(target=_serve, args=(theirs, answer), name="kaiten-loader", daemon=True)
                try:
                    process.start()
                except (pickle.PicklingError, AttributeError, TypeError) as error:
                    error.add_note(f"DataLoader: {_SPAWNING}")
                    raise
                self.members.append((process, ours))
                self.advice = "" if context.get_start_method() == "fork" else f". Note that {_SPAWNING}"

        uninterrupted(launch)

    def ask(self, worker: int, request: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will say what became of it
            self.members[worker][1].send(request)

    def receive(self, worker: int, timeout: float, what: Callable[[], str]) -> Any:
        """The answer to the worker's oldest request, which is for `what()`."""
        (process, pipe), deadline = self.members[worker], time.monotonic() + (timeout or float("inf"))
        while not pipe.poll(min(SECONDS_BETWEEN_CHECKS, max(deadline - time.monotonic(), 0))) and process.is_alive():
            if time.monotonic() >= deadline:
                raise RuntimeError(
                    f"DataLoader: timed out after {timeout:g} s, waiting for {what()} from worker {worker}"
                )
        content = b""
        with contextlib.suppress(EOFError, ConnectionError, OSError):
            content = pipe.recv_bytes() if pipe.poll() else b""
        if not content:
            process.join(SECONDS_TO_FINISH)
            raise RuntimeError(
                f"DataLoader: worker {worker} {_fate(process.exitcode)} before it had sent {what()}{self.advice}"
            )
        value, error = pickle.loads(content)
        if error is not None:
            raise error
        return value

    def stop(self) -> None:
        finish(_stop, self.members, os.getpid())


_SPAWNING = (
    "workers that are not forked need a data set, transforms and a collate_fn that can be pickled and imported, and a "
    'script whose work is under `if __name__ == "__main__":`. num_workers=0 needs neither'
)


def _fate(code: int | None) -> str:
    if code is None or code >= 0:
        return "closed its pipe" if code is None else f"exited with code {code}"
    return f"died of signal {-code} ({signal.strsignal(-code)})" + ", perhaps for lack of memory," * (code == -9)


def _stop(members: list[tuple[Any, Any]], owner: int) -> None:
    if os.getpid() != owner:  # a forked copy
        return
    deadline = time.monotonic() + SECONDS_TO_FINISH
    try:
        for _, pipe in members:
            with contextlib.suppress(OSError):
                pipe.send(None)
        for process, _ in members:
            process.join(max(deadline - time.monotonic(), 0))
    finally:
        for process, _ in members:
            process.kill()
        for process, pipe in members:
            process.join()
            pipe.close()
        members.clear()


def _serve(pipe: Any, answer: Callable[[Any], Any]) -> None:
    """A worker's life. Two threads keep its pipe moving, so it works ahead, and neither end waits for the other."""
    from threadpoolctl import threadpool_limits

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to all, and the program decides
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
    stopping = threading.Event()
    threading.Thread(target=_listen, args=(pipe, requests, stopping), daemon=True).start()
    threading.Thread(target=_reply, args=(pipe, answers), daemon=True).start()
    set_num_threads(1)  # the cores are shared with the other workers, and with the training
    threadpool_limits(1)
    while (request := requests.get()) is not None and not stopping.is_set():
        try:
            _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump((answer(request), None))
            answers.put(file.getvalue())
        except Exception as error:
            answers.put(pickle.dumps((None, _portable(error))))


def _listen(pipe: Any, requests: queue.SimpleQueue[Any], stopping: threading.Event) -> None:
    from multiprocessing import parent_process

    program: Any = parent_process()
    starter = os.getppid()
    try:
        # An orphan gets another parent. What a fork server has started is no child of the program, so ask that too.
        while os.getppid() == starter and program.is_alive():
            if pipe.poll(SECONDS_BETWEEN_CHECKS):
                if (request := pipe.recv()) is None:
                    stopping.set()
                requests.put(request)
    except (EOFError, OSError):
        pass
    except Exception:
        traceback.print_exc()
    os._exit(1)


def _reply(pipe: Any, answers: queue.SimpleQueue[Any]) -> None:
    with contextlib.suppress(OSError):
        while True:
            pipe.send_bytes(answers.get())


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, NdArray) and value.requires_grad:
            raise TypeError(
                "DataLoader: a batch holds a tracked array, and no gradient can flow back into a worker; "
                "detach it, or pass num_workers=0"
            )
        return NotImplemented


def _portable(error: Exception) -> Exception:
    """A pickle has no traceback, so that becomes a note. An error that would not arrive whole is retold."""
    notes = vars(error).pop("__notes__", [])
    trace = "".join(traceback.format_exception(error)).rstrip()
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError()
    if type(copy) is not type(error) or str(copy) != str(error):
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.__notes__ = [*notes, f"In a worker of the DataLoader:\n{trace}"]
    return copy
