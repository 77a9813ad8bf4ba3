"""The table of ops. `test_ops.py` checks every row in the same ways, and fails if any op has no row.

A row is an expression and its inputs, which it calls `a`, `b`, `c` and so on. NumPy's and SciPy's functions
are their own reference: the same expression on plain arrays. A layer's row gives a second expression, in NumPy or in
PyTorch (as `T`). The rows are in the files named `*_rows.py`.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

import kaiten as kt
import kaiten.functions as F
import kaiten.scipy as sp
from tests.helpers import normal


class Row(NamedTuple):
    expression: str
    inputs: tuple
    reference: str | None


ROWS = []
NAMES = dict(np=np, kt=kt, F=F, sp=sp, special=special)  # what an expression may use; a file of rows may add to it


def rows(expressions, *inputs, reference=None):
    """Add a row for each of several expressions, separated by semicolons.

    A tuple stands for a real array of that shape.
    """
    arrays = tuple(normal(*x, seed=i) if isinstance(x, tuple) else np.asarray(x) for i, x in enumerate(inputs))
    ROWS.extend(Row(expression.strip(), arrays, reference) for expression in expressions.split(";"))


def each(template, names, *inputs):
    for name in names.split():
        rows(template.replace("$", name), *inputs)


def layers(expressions, *inputs):
    """Rows for functions that PyTorch has under the same name, with the same arguments."""
    for expression in expressions.split(";"):
        rows(expression, *inputs, reference=expression.strip().replace("F.", "T.").replace("axis=", "dim="))


def z(*shape, seed=0):
    return normal(*shape, seed=seed + 10) + 1j * normal(*shape, seed=seed + 20)


def positive(*shape, seed=0):
    return 0.3 + np.abs(normal(*shape, seed=seed + 30))


def unit(*shape):
    return 0.5 + 0.4 * np.tanh(normal(*shape))


def definite(a):
    return a @ a.conj().mT + np.eye(a.shape[-1])
