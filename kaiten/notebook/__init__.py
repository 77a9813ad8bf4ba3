"""Views of a tape or a model. Each shows as HTML or SVG in a notebook, and prints as text."""

from . import arrays, notes  # noqa: F401  (each attaches itself to the core)
