"""The decorators that compile kernels. Importing this module imports Numba, so kernels are imported on first need.

Numba does not recover from Ctrl-C in its import or its compiler, so both are shielded. Import this module before it.
"""

import atexit
import contextlib
import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

from .shield import shielded

numba = shielded(importlib.import_module, "numba")
shielded(importlib.import_module, "numpy.ma")  # or Numba would, on meeting its first array
cache = shielded(importlib.import_module, ".cache", __package__)
shielded(numba.njit, lambda: None)  # the first use sets up the compiler
_compiling = numba.core.compiler_lock.global_compiler_lock
_llvm_lock = importlib.import_module("llvmlite.binding.ffi").lib._lock._lock
# Kernels allocate nothing. If Numba counted references, each helper would be a call that spills every vector.
_OPTIONS = dict(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)

atexit.register(shielded, _compiling(lambda: None))  # LLVM must not be torn down while it compiles
if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for ever for that thread's lock.
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


def compiling(action: Callable[..., Any], *args: Any) -> Any:
    """`action(*args)`, which uses LLVM."""
    # If the program's own use of Numba has left this thread with the lock, no other thread could compile.
    if _compiling.is_locked():
        return action(*args)
    with contextlib.suppress(RuntimeError):  # Ctrl-C in a finalizer can leave this thread with llvmlite's own lock
        while True:
            _llvm_lock.release()
    return shielded(_compiling(action), *args)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on its first call, to run without the GIL, and keep the result on disk if possible.

    There is no `fastmath`, so NaN and infinity behave as in NumPy. Nothing checks bounds: validate before calling.
    """
    # The name is all that tells one closure's machine code from another's, on disk and to the linker.
    function.__qualname__ += "".join(f"_{cell.cell_contents!r}" for cell in function.__closure__ or ())
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._compile_for_args = functools.partial(compiling, type(compiled)._compile_for_args, compiled)
    try:
        compiled._cache = cache.KernelCache(function)
    except (RuntimeError, OSError):  # no folder is writable
        cache.announce(cached=False)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile `function` as a part of the kernels that call it."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
