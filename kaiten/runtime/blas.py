"""Matrix products on kaiten's threads.

BLAS has a thread pool of its own, whose threads spin for a while after each product and so take the cores from the
kernel that follows. A large product therefore goes to `gemm` or, if that does not suit it, is cut into
single-threaded BLAS calls, one for each of kaiten's threads.
"""

import functools
import os
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import buffers
from .layout import wants_kernel
from .threads import parallel

SMALL_PRODUCT = 1 << 18  # in multiply-adds; BLAS keeps these on one thread anyway
THINNEST = 4  # with fewer rows or columns, most of a tile would be empty
MULTIPLY_ADDS_PER_COST = 40


@functools.cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SingleThreadedBlas:
    """Limits BLAS to one thread while any caller is inside, and then restores the user's setting."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.settings: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.settings = [(library, library.get_num_threads()) for library in _libraries()]
                for library, _ in self.settings:
                    library.set_num_threads(1)
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self.restore()

    def restore(self) -> None:
        while self.settings:
            library, threads = self.settings.pop()
            library.set_num_threads(threads)

    def after_fork(self) -> None:
        self.lock, self.callers = threading.Lock(), 0
        self.restore()


single_threaded = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded.after_fork)


def matmul(a: NDArray[Any], b: NDArray[Any], bias: NDArray[Any] | None = None) -> Any:
    """`a @ b + bias` for matrices, or stacks of them, whose shapes fit. A `bias` is a vector in the product's dtype."""
    are_real = type(a) is type(b) is np.ndarray  # and not the stand-ins of `kt.compile`
    work = max(a.size * b.shape[-1], b.size * a.shape[-2]) if are_real else 0
    if work > SMALL_PRODUCT:
        dtype = np.result_type(a, b)
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        if a.size and b.size and min(a.shape[-2], b.shape[-1]) >= THINNEST and wants_kernel(work / 128, dtype):
            from . import gemm

            return gemm.matmul(a, b, bias)
    y = a @ b if work <= SMALL_PRODUCT else _share_out(a, b)
    if bias is not None:
        y = y + bias if type(y) is not type(bias) else np.add(y, bias, out=y)
    return y


def _share_out(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if a.ndim + b.ndim > 4 else ()
    rows, columns = a.shape[-2], b.shape[-1]
    y = buffers.empty((*batch, rows, columns), a.dtype)
    cost = y.size * a.shape[-1] / MULTIPLY_ADDS_PER_COST
    with single_threaded:
        if batch and batch[0] > 1:
            a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + b.shape[-2:])
            parallel(_some_matrices, batch[0], cost, a, b, y)
        elif rows >= columns:
            parallel(_some_rows, rows, cost, a, b, y)
        else:
            parallel(_some_columns, columns, cost, a, b, y)
    return y


def _some_matrices(start: int, stop: int, a: NDArray[Any], b: NDArray[Any], y: NDArray[Any]) -> None:
    np.matmul(a[start:stop], b[start:stop], out=y[start:stop])


def _some_rows(start: int, stop: int, a: NDArray[Any], b: NDArray[Any], y: NDArray[Any]) -> None:
    np.matmul(a[..., start:stop, :], b, out=y[..., start:stop, :])


def _some_columns(start: int, stop: int, a: NDArray[Any], b: NDArray[Any], y: NDArray[Any]) -> None:
    np.matmul(a, b[..., start:stop], out=y[..., start:stop])
