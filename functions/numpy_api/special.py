"""SciPy's special functions are ufuncs, and so arrive as NumPy's do. Their rules wait for the user to import SciPy."""

import importlib

from ..operators.dispatch import LATE_RULES

LATE_RULES["scipy.special"] = lambda: importlib.import_module("kaiten.functions.scipy_api.special")
