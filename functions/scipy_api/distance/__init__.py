"""The rules for `scipy.spatial.distance`: `metrics` between two vectors, and `tables` of them between many."""

from . import metrics, tables

__all__ = ["metrics", "tables"]
