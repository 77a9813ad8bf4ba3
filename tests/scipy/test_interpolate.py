"""`kaiten.scipy.interpolate` against SciPy: on the knots, between them and beyond them."""

import pickle

import numpy as np
import pytest
import scipy.interpolate

import kaiten as kt
from kaiten.scipy import interpolate
from tests.helpers import close, gradient, normal, tracked

X = np.array([-1.0, -0.3, 0.5, 0.9, 2.0, 2.4, 3.5])
Y = normal(7, 2)[[0, 1, 2, 3, 4, 5, 0]]
POINTS = np.concatenate([X, [-7.0, -1.2, 0.1, 0.7, 3.1, 4.0, np.nan]]).reshape(2, 7)

SPLINES = [
    *[f"CubicSpline(x, y, bc_type={ends!r})" for ends in ("not-a-knot", "natural", "clamped", "periodic")],
    *[f"CubicSpline(x[:{n}], y[:{n}], bc_type={ends!r})" for n in (2, 3) for ends in ("not-a-knot", "natural")],
    "CubicSpline(x[:3], y[:3], bc_type=('not-a-knot', (1, [1, 2])))",
    "CubicSpline(x[:3], y[[0, 1, 0]], bc_type='periodic')",
    "CubicSpline(x[:2], y[[0, 0]], bc_type='periodic')",
    "CubicSpline(x, y.T, axis=1, extrapolate=False)",
    "CubicHermiteSpline(x, y.T, y.T ** 2, axis=-1, extrapolate='periodic')",
    "PchipInterpolator(x, y)",
    "PchipInterpolator(x, y[[0, 0, 1, 1, 1, 2, 3]])",
    "Akima1DInterpolator(x, y)",
    "Akima1DInterpolator(x, y[[0, 0, 0, 1, 1, 1, 1]], method='makima')",
    "PPoly(y[:6].T, x[::-1])",
    *[f"make_interp_spline(x, y, {k})" for k in range(6)],
    *[f"make_interp_spline(x, y, {k}, bc_type='periodic')" for k in (2, 3, 4)],
    "make_interp_spline(x, y.T, bc_type='natural', axis=1)",
    "make_interp_spline(x, y, 2, bc_type=([(1, [1, 2])], None))",
    "BSpline(x, y[:4], 2, extrapolate=False)",
    "BSpline(x[[0, 0, 0, 2, 2, 6, 6, 6]], y[:5], 2)",
    "BSpline(x, y[:4], 2, extrapolate='periodic')",
]
TABLES = [
    f"interp1d(x[::-1], y.T, {kind!r}, {outside})"
    for kind in ("linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", "quadratic", "cubic")
    for outside in ("fill_value='extrapolate'", "bounds_error=False, fill_value=(1, [2, 3])")
]


def made(expression, module, x=X, y=Y):
    name = expression.partition("(")[0]
    return eval(expression, {name: getattr(module, name), "x": x, "y": y})


@pytest.mark.parametrize("expression", SPLINES)
def test_a_spline_and_its_calculus(expression):
    ours, theirs = made(expression, interpolate, tracked(X), tracked(Y)), made(expression, scipy.interpolate)
    for nu in range(3):
        close(ours(POINTS[:, :-1], nu), theirs(POINTS[:, :-1], nu), 1e-8)
    assert np.isnan(ours(np.nan).data).all()
    close(ours.antiderivative()(POINTS[1, :-1]), theirs.antiderivative()(POINTS[1, :-1]), 1e-8)
    for limits in (0.6, 1.0), (9.0, -3.0):
        close(ours.integrate(*limits), theirs.integrate(*limits), 1e-8)


@pytest.mark.parametrize("expression", SPLINES)
def test_the_slope_in_the_points_is_the_splines_own_derivative(expression):
    spline, points = made(expression, interpolate), POINTS.ravel()[:-1]
    assert isinstance(spline, type(made(expression, scipy.interpolate)))  # since its data are plain
    values, slopes = kt.jvp(spline, [points], [np.ones_like(points)])
    close(values, spline(points), 1e-8)
    close(np.where(np.isnan(values), np.nan, slopes), spline(points, 1), 1e-8)


@pytest.mark.parametrize("expression", TABLES)
def test_a_table(expression):
    points = POINTS[:, :-1]
    expected = made(expression, scipy.interpolate)(points)
    close(made(expression, interpolate, y=tracked(Y))(points), expected)
    close(made(expression, interpolate)(tracked(points)), expected)


@pytest.mark.parametrize("kind", ["linear", "nearest", "previous", "next", "cubic"])
def test_a_table_gives_nan_for_nan(kind):
    for outside in dict(fill_value="extrapolate"), dict(bounds_error=False):
        expected = scipy.interpolate.interp1d(X, Y[:, 0], kind, **outside)([np.nan, 0.0])
        close(interpolate.interp1d(X, tracked(Y[:, 0]), kind, **outside)([np.nan, 0.0]), expected)


@pytest.mark.parametrize("method", ["linear", "nearest", "slinear", "cubic"])
@pytest.mark.parametrize("fill", [None, np.nan, 2.0])
def test_a_grid(method, fill):
    axes, values = (X, X[:4][::-1]), normal(7, 4, 2)
    points = np.array([[X[0], X[3]], [X[2], X[1]], [0.1, 0.2], [4.0, 0.0], [np.nan, 0.0]])
    exact = dict(solver=scipy.sparse.linalg.spsolve) if method in ("slinear", "cubic") else {}
    expected = scipy.interpolate.RegularGridInterpolator(axes, values, method, False, fill, **exact)(points)
    close(interpolate.interpn(axes, tracked(values), points, method, False, fill), expected)
    close(interpolate.RegularGridInterpolator(axes, values, method, False, fill)(tracked(points)), expected)


def test_on_a_knot_a_line_takes_the_slope_to_the_right():
    chords = np.diff(Y[:, 0]) / np.diff(X)
    for line in interpolate.interp1d(X, Y[:, 0]), interpolate.RegularGridInterpolator([X], Y[:, 0]):
        close(gradient(line, X), [*chords, chords[-1]])


def test_points_outside_spoil_no_gradient():
    points = np.array([0.1, 9.0, np.inf, np.nan])
    for make in interpolate.Akima1DInterpolator, lambda x, y: interpolate.interp1d(x, y, axis=0, bounds_error=False):
        close(gradient(lambda y: make(X, y)(points)[0], Y), gradient(lambda y: make(X, y)(0.1), Y))  # noqa: B023
    fill = tracked(0.0)
    interpolate.interp1d(X, Y[:, 0], bounds_error=False, fill_value=fill)(points[:3]).sum().backward()
    assert fill.grad == 2


def test_a_filled_point_at_infinity_spoils_no_gradient():
    def total(y, points):
        return interpolate.interp1d(X, y, bounds_error=False, fill_value=0.0)(points)

    close(gradient(lambda y: total(y, [0.1, np.inf]), Y[:, 0]), gradient(lambda y: total(y, [0.1]), Y[:, 0]))


@pytest.mark.parametrize("name", ["PchipInterpolator", "Akima1DInterpolator"])
def test_flat_data_have_a_finite_gradient(name):
    slopes = gradient(lambda y: getattr(interpolate, name)(X, y)([0.1, 2.2]), np.ones(7))
    close(slopes.sum(), 2)  # raising all the data raises each result as much


def test_a_long_spline_needs_no_square_matrix():
    x = np.linspace(0, 1, 50_000)
    close(gradient(lambda y: interpolate.CubicSpline(x, y).integrate(0, 1), np.sin(x)) @ x**3, 0.25)


def test_a_spline_of_plain_data_can_be_pickled_and_differentiated():
    spline = pickle.loads(pickle.dumps(interpolate.CubicSpline(X, X**3).derivative()))
    close(kt.grad(spline)(0.2), 1.2)


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda y: interpolate.CubicSpline(X, y).roots(), TypeError, "roots of a spline"),
        (lambda y: interpolate.CubicSpline(X[::-1], y), ValueError, "strictly increasing"),
        (lambda y: interpolate.CubicSpline(X[1:], y), ValueError, "one for each"),
        (lambda y: interpolate.CubicSpline(X, y * np.nan), ValueError, "finite"),
        (lambda y: interpolate.CubicSpline(X, y + X, bc_type="periodic"), ValueError, "first and last"),
        (lambda y: interpolate.CubicSpline(X, y, bc_type="free"), ValueError, "bc_type"),
        (lambda y: interpolate.make_interp_spline(X[:3], y[:3]), ValueError, "do not determine"),
        (lambda y: interpolate.interp1d(X, y)(4.0), ValueError, "outside the range"),
        (lambda y: interpolate.interpn([X], y, [4.0]), ValueError, "outside the grid"),
        (lambda y: interpolate.interpn([X], y, [0.0], "pchip"), TypeError, "method='pchip'"),
        (lambda y: interpolate.UnivariateSpline(X, y), TypeError, "tracked|gradient"),
    ],
)
def test_refusals(use, error, message):
    with pytest.raises(error, match=message):
        use(tracked(Y[:, 0]))
