"""Keeps Ctrl-C out of code that would not survive it, such as Numba's compiler."""

import _imp
import _thread
import contextlib
import contextvars
import threading
from collections.abc import Callable
from typing import Any


def shielded(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, off the main thread, which alone gets signals.

    Ctrl-C takes effect when the call has ended. A second one ends the wait, and leaves the call to finish alone.
    """
    if threading.get_ident() != threading.main_thread().ident:
        return function(*args)
    with contextlib.suppress(RuntimeError):  # an interrupted import can leave this thread with the import lock
        while True:
            _imp.release_lock()
    outcome: list[tuple[Any, BaseException | None]] = []
    running = threading.Lock()
    running.acquire()

    def run() -> None:
        try:
            outcome.append((function(*args), None))
        except BaseException as error:
            outcome.append((None, error))
        running.release()

    try:
        _thread.start_new_thread(contextvars.copy_context().run, (run,))  # one step, which `Thread.start` is not
    except RuntimeError:  # Python is shutting down, or has no threads to give
        run()
    try:
        running.acquire()
    finally:
        if not outcome:
            running.acquire()
    result, error = outcome.pop()
    if error is not None:
        raise error
    return result
