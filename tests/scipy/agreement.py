"""A check that is cheap enough for every combination of a function's options, and a count of sparse solves."""

import collections
import itertools
import types

import numpy as np
import scipy.sparse.linalg

import kaiten as kt
from kaiten.support import trees
from tests.helpers import close, normal, tracked


def combinations(**choices):
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


def _like(x, seed):
    real, imaginary = (normal(*np.shape(x), seed=seed + k) for k in (50, 70))
    return real + 1j * imaginary if np.iscomplexobj(x) else real


def agrees(f, *inputs, tolerance=1e-9):
    """On plain arrays `f` is all SciPy's. On tracked ones it has the same values, and their slope in one direction."""
    xs, directions = [*map(tracked, inputs)], [_like(x, i) for i, x in enumerate(inputs)]
    got, expected = trees.leaves(f(*xs)), trees.leaves(f(*inputs))
    for y, wanted in zip(got, expected, strict=True):
        close(y, wanted, tolerance)
    weights = [_like(y, 9) for y in expected]

    def loss(ys):
        return sum((y * w).real.sum() for y, w in zip(ys, weights))

    ahead, behind = (loss(trees.leaves(f(*[x + h * d for x, d in zip(inputs, directions)]))) for h in (1e-6, -1e-6))
    slope = sum(np.vdot(kt.asarray(g).data, d).real for g, d in zip(kt.gradients(loss(got), xs), directions))
    close(slope, (ahead - behind) / 2e-6, 1e-5)


def count_solves(monkeypatch):
    """A counter of SuperLU's "factorisations" and "solves" from now on."""
    counts, factorise = collections.Counter(), scipy.sparse.linalg.splu

    def splu(*args, **kwargs):
        counts.update(["factorisations"])
        factors = factorise(*args, **kwargs)
        return types.SimpleNamespace(solve=lambda *args: counts.update(["solves"]) or factors.solve(*args))

    monkeypatch.setattr(scipy.sparse.linalg, "splu", splu)
    return counts
