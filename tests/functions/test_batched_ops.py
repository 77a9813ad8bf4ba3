"""Every row of the op table under `vmap` against a loop, and in forward mode against reverse."""

import functools
import re

import numpy as np
import pytest

import kaiten as kt
from kaiten.core.function import Op
from kaiten.transforms import batching, derivatives, looping
from tests.functions.table import ROWS
from tests.functions.test_ops import descendants, evaluate, every_row, single
from tests.helpers import close, normal

# The shape of these results depends on the numbers.
RAGGED = r"a\[a [<>]"


def examples(a):
    """Three arrays that are as well-behaved as `a`. The first is not `a`, so that nothing can get by on that."""
    return [a * 0.9, a, a * 0.8 + 0.01 * np.abs(a) * (a.ndim < 2)]


def named(row):
    return [i for i, name in enumerate("abcde"[: len(row.inputs)]) if re.search(rf"\b{name}\b", row.expression)]


def loss(row, *xs):
    ys = [kt.asarray(y) for y in evaluate(row.expression, *map(kt.asarray, xs))]
    return sum(np.sin((y.real + y.imag) * np.arange(1, y.size + 1).reshape(y.shape) / y.size).sum() for y in ys)


def check_against_a_loop(f, inputs, axes, tolerance=1e-9):
    each = [[x if axis is None else examples(x)[i] for x, axis in zip(inputs, axes)] for i in range(3)]
    stacked = [xs[0] if axis is None else np.stack(xs, axis) for xs, axis in zip(zip(*each), axes)]
    expected = zip(*[f(*xs) for xs in each])
    for got, wanted in zip(kt.vmap(f, tuple(axes))(*stacked), expected, strict=True):
        wanted = np.stack([kt.asarray(y).data for y in wanted])
        assert got.dtype == wanted.dtype
        close(got, wanted, tolerance)


def values(row):
    return lambda *xs: evaluate(row.expression, *map(kt.array, xs))


@every_row
def test_vmap_on_every_axis_of_every_input(row):
    count = len(row.inputs)
    if re.search(RAGGED, row.expression):
        with pytest.raises(TypeError, match="depends on a mapped value"):
            kt.vmap(values(row))(*[np.stack(examples(x)) for x in row.inputs])
        return
    check_against_a_loop(values(row), row.inputs, [0] * count)
    for i in named(row):
        writes_into_another = re.search(r"out=" if i == 0 else r"out=|written\(|after\(", row.expression)
        for axis in range(row.inputs[i].ndim + 1):
            axes = [axis if k == i else 0 if writes_into_another else None for k in range(count)]
            check_against_a_loop(values(row), row.inputs, axes)


def smooth(row):
    return not re.search(RAGGED, row.expression)


@pytest.mark.parametrize("row", [*filter(smooth, ROWS)], ids=lambda row: row.expression[:70])
def test_gradients_inside_and_outside_vmap(row):
    gradient = kt.grad(functools.partial(loss, row), tuple(range(len(row.inputs))))
    check_against_a_loop(gradient, row.inputs, [0] * len(row.inputs))
    xs = [kt.array(np.stack(examples(x)), requires_grad=True) for x in row.inputs]
    total = kt.vmap(functools.partial(loss, row))(*xs).sum()
    expected = zip(*[gradient(*[x.data[i] for x in xs]) for i in range(3)])
    for got, wanted in zip(kt.gradients(total, xs), expected):
        close(got, np.stack(wanted))


@pytest.mark.parametrize("row", [row for row in ROWS if "F." in row.expression], ids=lambda row: row.expression[:70])
def test_kernels_under_vmap(row, kernels):
    inputs = [single(x) for x in row.inputs]
    gradient = kt.value_and_grad(functools.partial(loss, row), tuple(range(len(inputs))))
    for axes in [0] * len(inputs), [0] + [None] * (len(inputs) - 1):
        check_against_a_loop(lambda *xs: [(both := gradient(*xs))[0], *both[1]], inputs, axes, 2e-4)


@every_row
def test_forward_mode_against_reverse(row, monkeypatch):
    def f(*xs):
        ys = [y for y in evaluate(row.expression, *xs) if y.dtype.kind in "fc"]
        return [part for y in ys for part in ([y.real, y.imag] if y.dtype.kind == "c" else [y])]

    numbers = tuple(range(len(row.inputs)))
    reverse = kt.jacobian(f, numbers, mode="reverse")(*row.inputs)
    for got, wanted in zip(kt.jacobian(f, numbers, mode="forward")(*row.inputs), reverse, strict=True):
        for a, b in zip(got, wanted, strict=True):
            close(a, b)
    directions = [
        normal(*x.shape, seed=7) + (1j * normal(*x.shape, seed=8) if x.dtype.kind == "c" else 0) for x in row.inputs
    ]
    if not any(np.isnan(x).any() for x in row.inputs) and "outer_square" not in row.expression:
        monkeypatch.setattr(derivatives.Run, "push", None)  # so there is no tape to fall back on
    for tangent, blocks in zip(kt.jvp(f, row.inputs, directions)[1], reverse, strict=True):
        close(tangent, sum(np.tensordot(b.conj(), v, v.ndim).real for b, v in zip(blocks, directions)))


def test_the_ops_that_run_in_a_loop():
    ops = {cls for cls in descendants(Op) if not cls.__subclasses__() and cls.__module__.startswith("kaiten.functions")}
    ops = {cls for cls in ops if ".fusion." not in cls.__module__}  # which are only ever launched
    ops = {cls for cls in ops if cls.__name__ != "KrylovSolve"}  # which no solver uses under vmap
    assert {cls.__name__ for cls in ops if batching.batch_rule.dispatch(cls) is batching.batch_rule.dispatch(Op)} == {
        "Convolve",
        "RowAt",  # which is never itself applied
    }


@pytest.mark.slow
def test_the_functions_and_gradients_that_run_in_a_loop(monkeypatch):
    looped, start = set(), looping.Looped.__init__
    monkeypatch.setattr(looping.Looped, "__init__", lambda op, name, *args: looped.add(name) or start(op, name, *args))
    for row in filter(smooth, ROWS):
        kt.vmap(kt.grad(functools.partial(loss, row), tuple(range(len(row.inputs)))))(
            *[np.stack(examples(x)) for x in row.inputs]
        )
    functions = {name for name in looped if " " not in name}
    expected = """
        average cov insert interp nanstd partition real_if_close searchsorted quantile nanpercentile nanquantile
        cond lstsq pinv svd poly array_equal polyfit roots histogram histogram2d histogramdd histogram_bin_edges
    """
    emath, piecewise = "arccos arcsin arctanh log log2 log10 logn power sqrt", "getitem assigned"
    with_ignored_labels = "cross_entropy nll_loss"
    assert functions == set(f"{expected} {emath} {piecewise} {with_ignored_labels}".split())
    assert {name.split()[-1] for name in looped} - functions == {"det", "eig", "eigh", "qr"}  # only their gradients
