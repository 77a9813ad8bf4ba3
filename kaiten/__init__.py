"""kaiten: define-by-run autograd on NumPy and Numba."""

import importlib as _importlib
import typing as _typing
from pathlib import Path as _Path

from .core.array import NdArray, array, asarray
from .core.function import Function
from .core.random import get_rng_state, seed, set_rng_state
from .core.recording import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from .core.tape import Call
from .guards.debugging import debug
from .runtime.threads import get_num_threads, set_num_threads
from .support import torch_hints as _torch_hints
from .transforms.checking import gradcheck
from .transforms.derivatives import grad, gradients, hvp, jvp, value_and_grad, vjp
from .transforms.jacobians import hessian, jacobian
from .transforms.mapping import vmap
from .transforms.recomputation import recompute

# An installed kaiten has `functions` and `optimizers` inside it. In a checkout they stand beside it, so the checkout is
# searched for these two imports and no others.
_package = _Path(__file__).parent
if not (_package / "functions").is_dir():
    __path__.append(str(_package.parent))
try:
    from . import functions, optimizers
finally:
    del __path__[1:]

from . import data, distributed, distributions, formats, nn, plot, random  # noqa: E402
from .compiler.compiling import compile  # noqa: E402
from .formats.checkpoint import load, save  # noqa: E402
from .nn.functional_call import functional_call  # noqa: E402
from .notebook.drawing import draw  # noqa: E402
from .notebook.explanation import explain  # noqa: E402
from .notebook.profiling import profile  # noqa: E402
from .notebook.summarizing import summary  # noqa: E402
from .program.steps import Program  # noqa: E402
from .program.tracer import trace  # noqa: E402
from .support.released_paths import install as _install_released_paths  # noqa: E402
from .training import History, fit  # noqa: E402

_install_released_paths()
_torch_hints.advise_on_arrays(NdArray)

__version__ = "0.1.0"

__all__ = [
    "Call",
    "Function",
    "History",
    "NdArray",
    "Program",
    "array",
    "asarray",
    "compile",
    "data",
    "debug",
    "distributed",
    "distributions",
    "draw",
    "enable_grad",
    "explain",
    "fit",
    "formats",
    "functional_call",
    "functions",
    "get_num_threads",
    "get_rng_state",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "hvp",
    "is_grad_enabled",
    "jacobian",
    "jvp",
    "load",
    "nn",
    "no_grad",
    "optimizers",
    "plot",
    "profile",
    "random",
    "recompute",
    "save",
    "seed",
    "set_grad_enabled",
    "set_num_threads",
    "set_rng_state",
    "summary",
    "trace",
    "value_and_grad",
    "vjp",
    "vmap",
]

if not _typing.TYPE_CHECKING:  # so that a type checker still reports a wrong name

    def __getattr__(name):
        if name in ("numpy", "scipy", "vision"):  # on first need. `from kaiten import *` must not shadow the first two
            return _importlib.import_module(f"{__name__}.{name}")
        return _torch_hints.module_getattr(__name__, _torch_hints.PACKAGE)(name)
