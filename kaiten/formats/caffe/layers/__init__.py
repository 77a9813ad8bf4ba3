"""The built-in types of layer. Each holds its part of the schema."""

from . import detection, learned, losses, pointwise, shapes, spatial  # noqa: F401
