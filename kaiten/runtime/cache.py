"""Compiled kernels on disk.

An entry is one file: a digest, and then the machine code. The digest covers that code and all that it was compiled
from, so an entry that is stale, torn, damaged or another's is never run. It costs a compile, and is replaced.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

MOST_ENTRIES = 500  # in one folder, of which a CPU needs a few dozen
DIGEST_BYTES = 32
_surveys: dict[str, tuple[object, bytes, list[str]]] = {}


@functools.cache
def announce(cached: bool) -> None:
    later = "later runs load them from disk" if cached else "set NUMBA_CACHE_DIR to a writable folder to keep them"
    print(f"kaiten: compiling kernels for this CPU; {later}", file=sys.stderr)


def _spell(code: Any) -> str:
    """Code or one of its constants, as text that is the same in every process, which `marshal`'s is not."""
    if inspect.iscode(code):
        return repr((code.co_code, code.co_names, [_spell(constant) for constant in code.co_consts]))
    return repr(sorted(map(repr, code)) if isinstance(code, frozenset) else code)


def _survey(module: Any) -> tuple[bytes, list[str]]:
    """A module's digest, and the modules of kaiten's or of its own package from which it takes names.

    Its loaded functions count as well as its file, which an upgrade may have replaced since the import.
    """
    digest, homes = hashlib.sha256(module.__loader__.get_data(module.__file__)), set()
    for key, value in list(vars(module).items()):
        if key.startswith("__"):
            continue
        if isinstance(value, int | float | tuple | np.generic):
            digest.update(repr((key, value)).encode())
        elif callable(value) and inspect.isfunction(function := inspect.unwrap(value)):
            digest.update(_spell(function.__code__).encode())
        homes.add(value.__name__ if inspect.ismodule(value) else str(getattr(value, "__module__", "")))
    packages = "kaiten", module.__name__.split(".")[0]
    return digest.digest(), sorted(home for home in homes if home.split(".")[0] in packages)


def _sources(name: str) -> bytes:
    """The digests of a module and of all those that it can reach."""
    names = [name]
    for each in names:
        module = sys.modules[each]
        if each not in _surveys or _surveys[each][0] is not module.__spec__:  # a reload makes a new spec
            _surveys[each] = module.__spec__, *_survey(module)
        names += [home for home in _surveys[each][2] if home not in names]
    return b"".join(_surveys[each][1] for each in names)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Takes the folder and the pickling from Numba's cache, but not its files, which it loads with no check."""

    def locate(self, signature: Any, codegen: Any) -> tuple[Path, bytes]:
        """An entry's file and key. The file's name leaves out what an upgrade changes, so that it is reused."""
        function = self._py_func
        target = codegen.magic_tuple(), sys.implementation.cache_tag, numba.config.BOUNDSCHECK
        variant = repr((function.__module__, function.__qualname__, signature, target)).encode()
        versions = repr((sys.version, numba.__version__, llvmlite.__version__, np.__version__)).encode()
        path = Path(self.cache_path, f"{function.__name__}-{hashlib.sha256(variant).hexdigest()[:16]}.nbc")
        return path, variant + versions + _sources(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            path, key = self.locate(signature, context.codegen())
            entry = path.read_bytes()
            digest, code = entry[:DIGEST_BYTES], entry[DIGEST_BYTES:]
            if digest == hashlib.sha256(key + code).digest():
                # The base class would first import all that compiling needs, SciPy included: 50 MB and half a second.
                rtsys.initialize(context)
                return self._impl.rebuild(context, pickle.loads(code))
        announce(cached=True)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            if self._impl.check_cachable(compiled):
                path, key = self.locate(signature, compiled.codegen)
                code = dumps(self._impl.reduce(compiled))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                with path.open("xb") as file:  # of two processes that race, one writes
                    file.write(hashlib.sha256(key + code).digest() + code)
                for old in sorted(path.parent.glob("*.nb[ci]"), key=lambda each: -each.stat().st_mtime)[MOST_ENTRIES:]:
                    old.unlink()
