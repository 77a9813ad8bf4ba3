"""Sparse matrices whose stored values are on the tape. Nothing here makes a dense copy, in either direction."""

from .building import STAND_INS

__all__ = ["STAND_INS"]
