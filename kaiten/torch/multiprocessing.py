"""Python's `multiprocessing`, with `spawn`. A new process shares the tensors that `share_memory_` has moved."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from typing import Any

from ._paths import missing
from ._tensor import lacks

__getattr__ = missing(__name__, "multiprocessing")


def spawn(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Call `fn(rank, *args)` in each of `nprocs` new processes. If one fails, the others are stopped."""
    from multiprocessing.connection import wait

    if not join:
        lacks("spawn(join=False)")
    context: Any = multiprocessing.get_context(start_method)
    running = [context.Process(target=fn, args=(rank, *args), daemon=daemon) for rank in range(nprocs)]
    for process in running:
        process.start()
    try:
        while running:
            ended = wait([process.sentinel for process in running])[0]
            running.remove(process := next(each for each in running if each.sentinel == ended))
            process.join()
            if process.exitcode:
                raise RuntimeError(f"spawn: {process.name} ended with the code {process.exitcode}")
    finally:
        for process in running:
            process.terminate()


def set_sharing_strategy(new_strategy: str) -> None:
    """PyTorch's choice of a kind of handle for shared memory, which changes no result."""
