"""The rules for `scipy.special`, a module for each family. `op` says how to read one."""

from . import bessel, elliptic, error, exponential, gamma, incomplete, polynomials, sums
from .op import sc

__all__ = ["bessel", "elliptic", "error", "exponential", "gamma", "incomplete", "polynomials", "sc", "sums"]

STAND_INS = vars(sc)
