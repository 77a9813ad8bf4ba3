"""Ctrl-C in `fit`: the first press waits for the end of the step, so that no update is left half made."""

import signal
import threading

from ..support.interrupts import Guarded


class DeferredInterrupt(Guarded):
    """In its `with` block, Ctrl-C raises at the next `check`. A handler of the user's own is left alone."""

    def __init__(self) -> None:
        self.pressed = False
        self.is_ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def __enter__(self) -> None:
        if self.is_ours:
            signal.signal(signal.SIGINT, self._remember)

    def leave(self) -> None:
        if self.is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _remember(self, number: int, frame: object) -> None:
        self.check()  # a second Ctrl-C does not wait
        self.pressed = True

    def check(self) -> None:
        if self.pressed:
            raise KeyboardInterrupt
