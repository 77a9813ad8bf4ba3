"""`torch.nn.utils`."""

from ..._clipping import clip_grad_norm, clip_grad_norm_, clip_grad_value_
from ..._paths import alias as _alias
from ..._paths import missing as _missing
from ...func import functional_call as _functional_call
from . import _norms, parametrize, rnn
from ._norms import remove_spectral_norm, remove_weight_norm, spectral_norm, weight_norm
from .convert_parameters import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm",
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "parametrize",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]
__getattr__ = _missing(__name__)

_alias("nn.utils.clip_grad nn.utils.weight_norm nn.utils.spectral_norm", __name__)
_alias("nn.utils.stateless", functional_call=_functional_call)
_alias(
    "nn.utils.parametrizations",
    weight_norm=_norms.weight_norm_parametrization,
    spectral_norm=_norms.spectral_norm_parametrization,
)
