"""PyTorch's optimizers and schedules."""

from .._paths import alias as _alias
from .._paths import missing as _missing
from . import lr_scheduler, swa_utils
from ._built_in import OPTIMIZERS as _OPTIMIZERS
from .optimizer import Optimizer

__all__ = ["Optimizer", "lr_scheduler", "swa_utils"]
__all__.extend(_OPTIMIZERS.keys())
__getattr__ = _missing(__name__)
globals().update(_OPTIMIZERS)
_alias(" ".join(f"optim.{name.lower()}" for name in _OPTIMIZERS), __name__)
