"""Writes `scipy-functions.md` from the dispatch tables and the stand-ins: `python -m docs.list_scipy_functions`."""

import importlib
import inspect
import pkgutil
import textwrap
from pathlib import Path

import numpy as np
import scipy

import kaiten.scipy
from kaiten.core.table import FUNCTIONS, UFUNCS

PAGE = Path(__file__).with_name("scipy-functions.md")
RELEASE = "SciPy {}.{}".format(*scipy.__version__.split("."))
PREDICATES = "issparse", "isspmatrix"  # how the stand-ins start that have nothing to differentiate
INTRODUCTION = f"""\
# SciPy functions that have a derivative

`python -m docs.list_scipy_functions` wrote this page from the dispatch tables, with {RELEASE}.

Import these from `kaiten.scipy`. Any other name there is SciPy's own: it works on plain arrays, and raises an error on
tracked ones. So does an argument with no derivative, such as the order of a Bessel function.
"""


def has_rule(ours, theirs):
    """A mirror hands a ufunc on as it is. Anything else it replaces only if there is a rule or a stand-in."""
    if isinstance(ours, np.ufunc):
        return ours in UFUNCS or ours in FUNCTIONS
    return ours is not theirs and not inspect.ismodule(ours)


def sections():
    """The names with a rule, for each module of `kaiten.scipy` that has any."""
    found = {}
    for _, path, _ in pkgutil.walk_packages(kaiten.scipy.__path__, "kaiten.scipy."):
        if "._" not in path:
            ours, theirs = importlib.import_module(path), importlib.import_module(path.removeprefix("kaiten."))
            names = sorted({n for n in ours.__all__ if not n.startswith(PREDICATES)}, key=lambda n: (n.lower(), n))
            found[path] = [name for name in names if has_rule(getattr(ours, name), getattr(theirs, name))]
    return {path: names for path, names in found.items() if names}


def page():
    lists = {path: textwrap.fill(", ".join(f"`{name}`" for name in names), 120) for path, names in sections().items()}
    return INTRODUCTION + "".join(f"\n## `{path}`\n\n{text}\n" for path, text in lists.items())


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
