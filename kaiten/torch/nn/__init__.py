"""PyTorch's modules and layers."""

from .._paths import missing as _missing
from . import _aliases, functional, init, utils
from ._sequences import RNNBase, RNNCellBase
from ._views import LAYERS as _LAYERS
from .containers import DataParallel, ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from .module import Module
from .parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

__all__ = ["Buffer", "DataParallel", "Module", "ModuleDict", "ModuleList", "Parameter", "ParameterDict"]
__all__ += ["ParameterList", "RNNBase", "RNNCellBase", "Sequential", "UninitializedBuffer", "UninitializedParameter"]
__all__ += ["functional", "init", "utils", *[name for name in _LAYERS if name[0] != "_"]]
__getattr__ = _missing(__name__)
globals().update(_LAYERS)
_aliases.make()
