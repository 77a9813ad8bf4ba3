"""Reductions and sorting."""
