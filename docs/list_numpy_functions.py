"""Writes `numpy-functions.md` from the dispatch tables: `python -m docs.list_numpy_functions`."""

import textwrap
from pathlib import Path

import numpy as np
from scipy import special

import kaiten as kt
from kaiten.core.table import UFUNCS
from kaiten.functions.operators.dispatch import CONSTANT, FUNCTIONS

PAGE = Path(__file__).with_name("numpy-functions.md")
INTRODUCTION = """\
# NumPy functions that work on an NdArray

`python -m docs.list_numpy_functions` writes this page from the dispatch tables.

Any other function, or an argument with no rule, raises an error that names it if an input is tracked. If none is, it
runs on the plain numbers. [Gradients in awkward places](gradients.md) has the policies.
"""


def names(module, table):
    return [name for name, item in sorted(vars(module).items()) if callable(item) and name[0] != "_" and item in table]


def page():
    special.erf(kt.array(0.0))  # SciPy's rules are entered on first use
    rules = {*FUNCTIONS, *UFUNCS}
    methods = [
        f"{f.__self__.__name__}.{f.__name__}" for f in FUNCTIONS if isinstance(getattr(f, "__self__", 0), np.ufunc)
    ]
    sections = {
        "`numpy`": names(np, rules),
        "Methods of ufuncs": [*sorted([*methods, "add.at", "subtract.at"]), "outer"],
        "`numpy.linalg`": names(np.linalg, rules),
        "`numpy.fft`": names(np.fft, rules),
        "`scipy.special`": names(special, rules),
        "With no gradient, and plain results": names(np, CONSTANT)
        + [f"linalg.{n}" for n in names(np.linalg, CONSTANT)],
    }
    lists = {title: textwrap.fill(", ".join(f"`{name}`" for name in items), 120) for title, items in sections.items()}
    return INTRODUCTION + "".join(f"\n## {title}\n\n{text}\n" for title, text in lists.items())


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
