"""torchvision's names, over `kaiten.vision`. Each part is loaded when it is first used."""

from .._paths import missing as _missing

__version__ = "0.28.0+kaiten"
__all__ = ["datasets", "io", "models", "transforms", "utils"]
__getattr__ = _missing(__name__)
