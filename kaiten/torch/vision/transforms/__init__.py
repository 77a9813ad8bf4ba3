"""Transforms of a Pillow image or a Tensor."""

from ....vision.transforms import Compose, InterpolationMode, Lambda, RandomApply, RandomChoice
from ..._paths import alias as _alias
from ..._paths import missing as _missing
from . import functional
from ._classes import TRANSFORMS as _TRANSFORMS
from ._classes import ConvertImageDtype, PILToTensor, ToPILImage, ToTensor
from ._classes import ToDtype as _ToDtype
from ._classes import ToImage as _ToImage

__all__ = ["Compose", "InterpolationMode", "Lambda", "RandomApply", "RandomChoice", "functional"]
__all__.extend(_TRANSFORMS.keys())
__all__ += ["ConvertImageDtype", "PILToTensor", "ToPILImage", "ToTensor"]
__getattr__ = _missing(__name__)
globals().update(_TRANSFORMS)
_alias("vision.transforms.transforms", __name__)
_alias("vision.transforms.v2", __name__, ToDtype=_ToDtype, ToImage=_ToImage, ToPureTensor=_ToImage)
_alias(
    "vision.transforms.v2.functional", functional.__name__, to_dtype=functional.to_dtype, to_image=functional.to_image
)
