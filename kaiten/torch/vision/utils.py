"""Many images as one picture."""

from ... import vision
from .._paths import missing
from .._tables import mirror

make_grid, save_image = mirror(vision.make_grid), mirror(vision.save_image)
for _function in make_grid, save_image:
    _function.__module__, _function.__doc__ = __name__, f"See `kaiten.vision.{_function.__name__}`."

__all__ = ["make_grid", "save_image"]
__getattr__ = missing(__name__)
