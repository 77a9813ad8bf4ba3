"""`scipy.ndimage`: every boundary and order, and what is refused."""
# ruff: noqa: B023  (each lambda is called before its loop goes on)

import numpy as np
import pytest

import kaiten as kt
from kaiten.scipy import ndimage
from tests.helpers import close, normal, tracked
from tests.scipy.agreement import agrees

MODES = ["reflect", "mirror", "nearest", "wrap", "constant", "grid-mirror", "grid-wrap", "grid-constant"]
every_mode = pytest.mark.parametrize("mode", MODES)
FILL = np.float64(0.7)


@every_mode
def test_filters(mode):
    x = normal(4, 5)
    for f in ndimage.convolve, ndimage.correlate:
        agrees(lambda x, w, cval: f(x, w, mode=mode, cval=cval, origin=(1, -1)), x, normal(3, 4), FILL)
    for f in ndimage.convolve1d, ndimage.correlate1d:
        agrees(lambda x, w: f(x, w, 0, mode=mode), x, normal(12))  # longer than the image
    agrees(lambda x, s: ndimage.gaussian_filter(x, s, (1, 2), mode=mode, cval=1), x, np.array([0.8, 1.3]))
    agrees(lambda x: ndimage.uniform_filter(x, (2, 3), mode=mode, cval=1, origin=(0, 1)), x)
    for f in ndimage.sobel, ndimage.laplace:
        agrees(lambda x: f(x, mode=mode, cval=1), x)


@every_mode
@pytest.mark.parametrize("order", range(6))
def test_interpolation_inside_and_far_outside(mode, order):
    x, options = normal(4, 5), dict(order=order, mode=mode)
    agrees(
        lambda x, at, cval: ndimage.map_coordinates(x, at, cval=cval, **options), x, 2 + 9 * normal(2, 99) ** 3, FILL
    )
    agrees(lambda x: ndimage.map_coordinates(x, np.mgrid[-6:9:0.5, -6:9:0.5], **options), x)  # on knots, and ties
    agrees(lambda x, by: ndimage.shift(x, by, prefilter=False, **options), x, np.array([0.3, -1.6]))
    agrees(lambda x: ndimage.zoom(x, (1.7, 0.6), grid_mode=mode.startswith("grid"), **options), x)
    agrees(lambda x: ndimage.rotate(x, 25, **options), x)
    agrees(lambda x: ndimage.shift(x, 0.3, **options), normal(60, 1))  # one axis is filtered by recursion


def test_a_linear_ramp_has_its_slope_up_to_both_ends():
    slope = kt.grad(lambda at: ndimage.map_coordinates(3 * np.arange(4.0), at[None], order=1).sum())
    close(slope(np.array([0, 1, 1.5, 3])), [3, 3, 3, 3])


def test_a_large_image():
    agrees(lambda x, angle: ndimage.rotate(x, angle, reshape=False, mode="mirror"), normal(200, 150), np.float64(9))


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: ndimage.zoom(x, x[0, 0]), TypeError, "`zoom`"),
        (lambda x: ndimage.gaussian_filter(x, 1, truncate=x[0, 0]), TypeError, "truncate"),
        (lambda x: ndimage.gaussian_filter(x, 1, output=np.zeros((2, 2))), TypeError, "`output`"),
        (lambda x: ndimage.shift(np.eye(2, dtype=int), x[0]), TypeError, "rounded to int"),
        (lambda x: ndimage.median_filter(x, 2), TypeError, "drop the gradient"),
        (lambda x: ndimage.convolve(x, x, origin=2), ValueError, "origin 2"),
        (lambda x: ndimage.map_coordinates(x, x[:1]), ValueError, r"\(1, 2\)"),
        (lambda x: ndimage.shift(x, 1, order=6), ValueError, "order"),
    ],
)
def test_refusals(f, error, message):
    with pytest.raises(error, match=message):
        f(tracked([[2, 1], [0, 3]]))
