"""`kaiten.scipy.fft`, beyond its rows in the op table."""

import itertools

import numpy as np
import pytest
import scipy.fft

import kaiten as kt
from kaiten.scipy import fft
from tests.helpers import close, normal, tracked


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_the_gradient_of_a_real_transform_is_its_transposed_matrix(name):
    norms = None, "ortho", "forward"
    for kind, norm, orthogonalize, n in itertools.product((1, 2, 3, 4), norms, (None, True, False), (2, 5)):
        settings = dict(type=kind, n=n, norm=norm, orthogonalize=orthogonalize)
        matrix, x, weights = getattr(scipy.fft, name)(np.eye(3), **settings), tracked(normal(3)), normal(n)
        y = getattr(fft, name)(x, **settings)
        close(y, x.data @ matrix)
        close(kt.gradients(y @ weights, [x])[0], matrix @ weights)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn", "hfftn", "ihfftn", "dctn", "idstn"])
@pytest.mark.parametrize(
    "settings",
    [{}, dict(s=(5, 2)), dict(axes=(2, 0)), dict(s=(-1, 3), axes=(1, 0), norm="ortho"), dict(s=3, axes=1, workers=2)],
    ids=str,
)
def test_lengths_and_axes_mean_what_they_do_in_scipy(name, settings):
    for dtype, tolerance in (np.float64, 1e-12), (np.float32, 1e-5):
        x = normal(2, 3, 4, dtype=dtype)
        y, expected = getattr(fft, name)(tracked(x), **settings), getattr(scipy.fft, name)(x, **settings)
        close(y, expected, tolerance)
        assert y.dtype == expected.dtype


def test_the_input_is_never_overwritten():
    x = tracked([1.0, 2.0, 3.0])
    fft.dct(x, overwrite_x=True)
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda x: fft.fft(x, plan=object()), TypeError, "plan="),
        (lambda x: fft.dst(x * 1j, orthogonalize=True), TypeError, "orthogonalize="),
        (lambda x: fft.fht(np.ones(4), x[0], 0.5), TypeError, "dln"),
        (lambda x: fft.fht(np.ones(4), 0.1, 0.5, bias=x[0]), TypeError, "bias"),
        (lambda x: fft.dct(x, 5), ValueError, "dct: type"),
        (lambda x: fft.dct(x, 1, n=1), ValueError, "dct: the number of points"),
        (lambda x: fft.dct(x, norm="unit"), ValueError, "dct: norm"),
        (lambda x: fft.fftn(x, (2, 2), (0,)), ValueError, "differ in length"),
        (lambda x: fft.rfft(x * 1j), TypeError, "rfft"),
    ],
)
def test_refusals(use, error, message):
    with pytest.raises(error, match=message):
        use(tracked([1.0, 2.0, 3.0]))
