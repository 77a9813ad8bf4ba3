"""The decorators that compile kernels. Importing this module imports Numba, so kernels are imported on first need."""

import contextlib
import functools
import os
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

_INSTRUCTIONS = Path(__file__).parent.parent / "program/instructions.py"  # its numbers are compiled into a kernel

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for ever for that thread's lock.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@functools.cache
def _announce(cached: bool) -> None:
    later = "later runs load them from disk" if cached else "set NUMBA_CACHE_DIR to a writable folder to keep them"
    print(f"kaiten: compiling kernels for this CPU; {later}", file=sys.stderr)


@functools.cache
def _runtime_checksum() -> int:
    return zlib.crc32(
        b"".join(path.read_bytes() for path in [*sorted(Path(__file__).parent.glob("*.py")), _INSTRUCTIONS])
    )


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, except that a full disk or a damaged file costs a compile and no more."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba notices an edit only to the kernel's own file, and not to the vector code that it calls here.
        return super()._index_key(signature, codegen), _runtime_checksum(), numba.config.BOUNDSCHECK

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # The base class would first import all that compiling needs, SciPy included: 50 MB and half a second.
            rtsys.initialize(context)
            compiled = self._load_overload(signature, context)
        except Exception:
            compiled = None
            with contextlib.suppress(OSError):
                self.flush()
        if compiled is None:
            _announce(cached=True)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on its first call, to run without the GIL, and keep the result on disk if possible.

    There is no `fastmath`, so NaN and infinity behave as in NumPy. Nothing checks bounds: validate before calling.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    try:
        compiled._cache = _ForgivingCache(function)
    except (RuntimeError, OSError):  # no folder is writable
        _announce(cached=False)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile `function` as a part of the kernels that call it. Define it in their file, or in this package."""
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)(function)
