"""Runs the same lines under PyTorch and under the mirror, and compares what they give."""

import ast
import copy
import pickle
import textwrap
import warnings

import numpy as np
import pytest

import kaiten.torch
from tests.helpers import normal

real = pytest.importorskip("torch")


def run(torch, lines):
    """The value of the last line. `r(2, 3)` has the same normal numbers in both, and `g(2, 3)` is tracked too."""
    seeds = iter(range(10_000))

    def r(*shape, dtype=torch.float32, requires_grad=False):
        return torch.tensor(np.asarray(normal(*shape, seed=next(seeds))), dtype=dtype, requires_grad=requires_grad)

    names = dict(torch=torch, nn=torch.nn, np=np, copy=copy, pickle=pickle, T=torch.tensor, r=r)
    names |= dict(F=getattr(torch.nn, "functional", None), g=lambda *shape, **how: r(*shape, **how, requires_grad=True))
    *statements, last = ast.parse(textwrap.dedent(lines)).body
    exec(compile(ast.Module(statements, []), "<lines>", "exec"), names)
    return eval(compile(ast.Expression(last.value), "<last line>", "eval"), names)


def agree(got, expected, tolerance=None):
    """Tensors in shape, dtype, tracking and numbers; anything else in what it holds or in how it prints."""
    if isinstance(expected, real.Tensor):
        assert isinstance(got, kaiten.torch.Tensor), type(got)
        mine, theirs = [(tuple(x.shape), str(x.dtype), x.requires_grad) for x in (got, expected)]
        assert mine == theirs
        agree(got.numpy(force=True), expected.numpy(force=True), tolerance)
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        assert type(got) is type(expected)
        kind = np.asarray(expected).dtype
        bound = tolerance or (0 if kind.kind not in "fc" else 1e-6 if type(got) is float else 100 * np.finfo(kind).eps)
        np.testing.assert_allclose(got, expected, rtol=bound, atol=bound, strict=True)
    elif isinstance(expected, dict):
        assert list(got) == list(expected)
        agree([*got.values()], [*expected.values()], tolerance)
    elif isinstance(expected, list | tuple) and not isinstance(expected, real.Size):
        assert isinstance(got, list if isinstance(expected, list) else tuple)
        for pair in zip(got, expected, strict=True):
            agree(*pair, tolerance)
    else:
        assert repr(got) == repr(expected)


def same(lines, tolerance=None):
    with warnings.catch_warnings(action="ignore"):
        expected = run(real, lines)
    agree(run(kaiten.torch, lines), expected, tolerance)


def both_raise(lines):
    """The mirror's error must be of the built-in class that PyTorch's is, so that the same `except` catches it."""
    with warnings.catch_warnings(action="ignore"), pytest.raises(Exception) as theirs:
        run(real, lines)
    with pytest.raises(next(kind for kind in theirs.type.__mro__ if kind.__module__ == "builtins")):
        run(kaiten.torch, lines)
