"""Caffe's nets, weights and solvers. Nothing in a file is ever executed."""

from ...support.extras import require as _require

_require("google.protobuf", "caffe")

from . import layers as _layers  # noqa: E402, F401  (they register themselves)
from .layer import Layer, register  # noqa: E402
from .net import Net, load, save  # noqa: E402
from .solving import Solver, solver  # noqa: E402
from .weights import read_mean  # noqa: E402

__all__ = ["Layer", "Net", "Solver", "load", "read_mean", "register", "save", "solver"]
