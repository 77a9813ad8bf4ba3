"""Views of a tape or a model. Each shows as HTML or SVG in a notebook, and prints as text."""
