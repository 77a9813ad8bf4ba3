"""`kaiten.numpy`: the same code gives NumPy's results on plain arrays, and their derivatives on tracked ones."""

import pickle
import subprocess
import sys

import numpy
import pytest

import kaiten as kt
import kaiten.numpy as np
from tests.helpers import ROOT, close, normal

T = numpy.linspace(-2, 2, 5)


def put(blank, key, value):
    blank[key] = value
    return blank


def accumulated(np, x):
    total = np.zeros((2, 3))
    for k in range(3):
        total += x * k
        total[1][k] *= x[0]
    return total


EXPRESSIONS = """
    np.array([x[0] * x[1], 2, np.sin(x[2])]); np.array([[x[0], 0], (1, x[1])], complex); np.array(x, ndmin=3) ** 2
    np.array(object=(x, x * x), order='F'); np.asarray([x, [1, 2, x[0]]]); np.asanyarray(x[0])
    np.asarray_chkfinite(x); np.ascontiguousarray(x[::-1]); np.asfortranarray([x, x])
    np.r_[x, 0, x[0], 1:3, [x[1], 4]]; np.c_[x, x * x, 0:1:3j]; np.r_['0,2', x, x * x]; np.r_['1,2,0', x, x * x]
    np.c_[x[0], 1]; np.r_[x]; np.full((2, 3), x); np.full(2, x[0] * x[1]); np.full_like([1.0, 2.0], x[0])
    np.full_like(x, 2) * x; np.sum([x[0], x[1] * x[2]]); np.mean([x, x * x], axis=0); np.max((x[0], x[1], 0))
    np.prod(a=[x[0], x[1]]); np.linalg.norm([x[0], 2]); np.linalg.det([[x[0], 1], [x[1], x[2]]])
    np.fft.fft([x[0], x[1]]); np.dot([x[0], 1, x[1]], x); np.diag([x[0], x[1]]); np.concatenate([[x[0], 1], x])
    np.vstack([[x[0], 1, 2], x]); np.block([[x[0], 1], [2, x[1]]]); np.where([True, False], [x[0], x[1]], 0)
    np.polyval([x[0], 1, x[1]], x); np.einsum('i,i', [x[0], x[1], 1], x); np.linalg.multi_dot([[x[0], 1], [x, x], x])
    put(np.zeros(4), slice(1, None), x); put(np.ones((2, 2)), (0, 1), x[0]); put(np.empty(3), ..., x)
    accumulated(np, x); put(np.eye(3), 0, x); put(np.identity(3), 1, x); put(np.full(3, 2.0), 0, x[0])
    put(np.zeros_like([1.0, 2]), 0, x[0]); np.fromiter((v * v for v in x), float, 2)
    np.vectorize(lambda a, b: a**b)(x, b=[[1], [2]])
    np.vectorize(lambda p, v: (p[0] * v, v), excluded=[0], otypes='Dd')(x, x[1:])[0]; np.zeros_like([x[0], 1]) + x[0]
    np.array(x.flat); np.pad([1.0], 1, constant_values=x[0]); np.sum([1.0], initial=x[0])
    np.piecewise(T, [T < 0, T > 1], [lambda t, s: t * s, x[1], lambda t, s: t], x[0])
    np.apply_along_axis(np.outer, 0, T, x); np.piecewise(T, [T < 0.5 + x[0] / 9], [np.multiply, np.add], x[1])
    np.apply_along_axis(np.prod, 1, [[x[0], x[1]]])
"""
EXPRESSIONS = [each.strip() for line in EXPRESSIONS.strip().splitlines() for each in line.split(";")]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values_gradients_batches_and_replays(expression):
    f, reference = (eval(f"lambda x: {expression}", globals() | {"np": module}) for module in (np, numpy))
    xs = normal(2, 2, 3)
    expected = numpy.array([[reference(x) for x in row] for row in xs])
    y = f(kt.array(xs[0, 0], requires_grad=True))
    assert (y.dtype, y.requires_grad) == (expected.dtype, True)
    close(y, expected[0, 0])
    assert kt.gradcheck(f, xs[0, 0], order=2, forward_mode=True)
    close(kt.vmap(kt.vmap(f))(xs), expected)
    program = kt.trace(f, xs[0, 0])
    assert not program.obstacles
    close(program(xs[1, 1]), expected[1, 1])


def test_a_compiled_function_fills_a_new_array_each_time():
    def f(x):
        return np.sum([accumulated(np, x).sum(), np.r_[x, np.pi][-1]])

    compiled = kt.compile(kt.grad(f))
    for x in normal(4, 3):
        close(compiled(x), kt.grad(f)(x))


def test_with_nothing_tracked_it_is_numpy():
    code = f"""if True:
        import numpy, kaiten as kt, kaiten.numpy as np
        from tests.numpy_mirror.test_constructors import T, accumulated, put
        x = numpy.array([1.0, -2.0, 3.0])
        kt.grad(lambda x: accumulated(np, x).sum())(x), kt.jvp(np.sin, [x], [x])  # these leave nothing behind
        for expression in {EXPRESSIONS}:
            got, wanted = eval(expression), eval(expression, globals() | dict(np=numpy))
            assert type(got) is type(wanted) and got.dtype == wanted.dtype and (got == wanted).all(), expression
        w = kt.array(1.0, requires_grad=True)
        assert isinstance(np.zeros(2), kt.NdArray)
        with kt.no_grad():
            assert type(np.zeros(2)) is numpy.ndarray
        assert {{type(a) for a in [np.zeros(2, int), np.empty(2, object), np.array([1.0])]}} == {{numpy.ndarray}}
    """
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize("name", ["", "linalg", "fft", "random"])
def test_every_name_is_there(name):
    ours, theirs = (getattr(module, name, module) for module in (np, numpy))
    assert ours.__all__ == theirs.__all__
    for key in set(theirs.__all__) & set(vars(theirs)):
        assert type(getattr(ours, key)) is type(getattr(theirs, key)) or callable(getattr(ours, key)) or key[1:] == "_"
    assert (np.exp, np.ndarray, np.random.rand, np.ma) == (numpy.exp, numpy.ndarray, numpy.random.rand, numpy.ma)
    assert all(pickle.loads(pickle.dumps(f)) is f for f in (np.sum, np.array, np.zeros, np.full, np.linalg.norm))


def test_copies_are_made_as_in_numpy():
    x = kt.array([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    assert np.asarray(x) is np.array(x, copy=False) is np.ascontiguousarray(x) is x
    assert not numpy.shares_memory(np.array(x), x)
    assert np.asfortranarray(x).data.flags.f_contiguous
    assert np.r_[x.astype("f")[0], 1.5].dtype == "f"
    assert (np.isscalar(x[0, 0]), np.isscalar(np.asarray(x[0, 0])), np.isscalar(x)) == (True, False, False)


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("np.array(x, 'f', copy=False)", ValueError, "needs a copy"),
        ("np.array(x, order='Z')", ValueError, "order"),
        ("np.array([x, x[0]])", ValueError, "shape"),
        ("np.array(x, str)", TypeError, "drop the gradient"),
        ("np.asarray(x, device='cuda')", ValueError, "cpu"),
        ("np.asarray_chkfinite(x * np.inf)", ValueError, "infs"),
        ("np.r_['r', x]", ValueError, "matrix"),
        ("np.random.normal(x)", TypeError, "drop the gradient"),
        ("numpy.array([x[0], x[1]])", TypeError, "import kaiten.numpy as np"),
        ("np.float_", AttributeError, "float64"),
    ],
)
def test_refusals(expression, error, message):
    with pytest.raises(error, match=message):
        eval(expression, globals() | {"x": kt.array([1.0, 2.0], requires_grad=True)})
