"""The solvers' derivatives, against closed forms."""

import math
import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
from scipy import special

import kaiten as kt
from kaiten.scipy import integrate, optimize
from tests.helpers import close, normal, tracked

TIGHT = dict(rtol=1e-9, atol=1e-11)

# Each gives the cube root of k.
CUBE_ROOTS = {
    "brentq": lambda k: optimize.brentq(lambda x: x**3 - k, 0, 9),
    "brentq, args and a moving bracket": lambda k: optimize.brentq(lambda x, k: x**3 - k, 0, k + 1, args=(k,)),
    "brenth": lambda k: optimize.brenth(lambda x: x**3 - k, 0, 9, full_output=True)[1].root,
    "bisect": lambda k: optimize.bisect(lambda x, k: x**3 - k, 0, 9, args=k),
    "ridder": lambda k: optimize.ridder(lambda x: x**3 - k, 0, 9),
    "toms748": lambda k: optimize.toms748(lambda x: x**3 - k, 0, 9),
    "newton from its root": lambda k: optimize.newton(lambda x: x**3 - k, 2.0, lambda x: 3 * x * x),
    "secant from a tracked guess": lambda k: optimize.newton(lambda x: x**3 - k, k / 3),
    "newton on many": lambda k: optimize.newton(lambda x: x**3 - k, np.linspace(1, 3, 40), tol=1e-12).mean(),
    "root_scalar": lambda k: optimize.root_scalar(lambda x: (x**3 - k, 3 * x * x), x0=1.0, fprime=True).root,
    "root": lambda k: optimize.root(lambda x: [x[0] * x[1] - k, x[1] - x[0] ** 2], [1.5, 3]).x[0],
    "fsolve": lambda k: optimize.fsolve(lambda x: x**3 - k, 1.0)[0],
    "fixed_point": lambda k: optimize.fixed_point(lambda x: np.sqrt(k / x), 1.0),
    "BFGS": lambda k: optimize.minimize(lambda x: x[0] ** 4 / 4 - k * x[0], [1.0]).x[0],
    "Nelder-Mead": lambda k: optimize.minimize(lambda x: x**4 / 4 - k * x, 1.0, method="Nelder-Mead").x[0],
    "jac=True": lambda k: optimize.minimize(kt.value_and_grad(lambda x: (x**4 / 4 - k * x)[0]), [1.0], jac=True).x[0],
    "a bound": lambda k: optimize.minimize(lambda x: x @ x, [5.0, 1], bounds=[(np.cbrt(k), None), (-1, 1)]).x[0],
    "an inequality": lambda k: optimize.minimize(
        lambda x: x[0] ** 2 + (x[1] - x[0]) ** 2,
        [3.0, 3.0],
        constraints=[dict(type="ineq", fun=lambda x: x[0] ** 3 - k), dict(type="ineq", fun=lambda x: 9 - x[1])],
    ).x[1],
    "an equality": lambda k: optimize.minimize(
        np.sum, [1.0, 2.0, 3.0], bounds=optimize.Bounds(0.1, 9), tol=1e-10,
        constraints=optimize.NonlinearConstraint(np.prod, k, k),
    ).fun / 3,
    "minimize_scalar": lambda k: optimize.minimize_scalar(lambda x: x**4 / 4 - k * x, bounds=(0, 5)).x,
    "least_squares": lambda k: optimize.least_squares(lambda x: [x[0] ** 3 - k + 1, x[0] ** 3 - k - 1], [1.0]).x[0],
    "quad's limit": lambda k: 1 + integrate.quad(lambda x: x ** (-2 / 3) / 3, 1, k)[0],
    "quad to infinity": lambda k: integrate.quad(lambda x: np.exp(-x / np.cbrt(k)), 0, np.inf)[0],
    "quad, singular": lambda k: integrate.quad(lambda x: x ** (1 / np.cbrt(k) - 1), 0, 1)[0],
    "a span's end": lambda k: integrate.solve_ivp(lambda t, y: 1 / (3 * y * y), (1, k), [1.0], **TIGHT).y[0, -1],
    "a span's start": lambda k: integrate.solve_ivp(lambda t, y: y / (3 * t), (k, 1), [1.0], **TIGHT).y[0, -1] ** -1,
    "odeint's times": lambda k: integrate.odeint(lambda y, t: y / (3 * t), 1.0, [1, 2, k])[-1, 0],
}  # fmt: skip
RAGGED = "a span's end", "a span's start"


def cube_root_derivative(k, order):
    return special.poch(1 / 3 - order + 1, order) * k ** (1 / 3 - order)


@pytest.mark.parametrize("name", CUBE_ROOTS)
def test_values_and_derivatives(name):
    f = CUBE_ROOTS[name]
    value, slope = kt.value_and_grad(f)(8.0)
    assert value == pytest.approx(f(8.0), rel=1e-12) == pytest.approx(2, rel=1e-4)
    assert not isinstance(f(8.0), kt.NdArray)
    assert slope == pytest.approx(cube_root_derivative(8, 1), rel=2e-6)
    assert kt.jvp(f, (8.0,), (1.0,))[1] == pytest.approx(slope, rel=1e-9)
    assert kt.grad(kt.grad(f))(8.0) == pytest.approx(cube_root_derivative(8, 2), rel=1e-5)


@pytest.mark.parametrize("name", [name for name in CUBE_ROOTS if name not in RAGGED and "singular" not in name])
def test_under_vmap(name):
    f, ks = CUBE_ROOTS[name], np.array([8.0, 5.0])
    close(kt.vmap(kt.grad(f))(ks), cube_root_derivative(ks, 1), 1e-5)
    values, pullback = kt.vjp(kt.vmap(f), ks)
    close(values, np.cbrt(ks), 1e-4)
    close(pullback(np.ones(2))[0], cube_root_derivative(ks, 1), 1e-5)


def test_nested_vmaps_and_a_ragged_result():
    root = kt.grad(lambda a, b: optimize.brentq(lambda x: b * x**3 - a, 0, 9))
    a, b = np.array([1.0, 2.0, 3.0]), np.array([4.0, 5.0])
    close(kt.vmap(kt.vmap(root, (None, 0)), (0, None))(a, b), np.cbrt(a[:, None] / b) / (3 * a[:, None]))
    with pytest.raises(ValueError, match="shape of the result of solve_ivp"):
        kt.vmap(CUBE_ROOTS["a span's end"])(np.array([2.0, 90.0]))


@pytest.mark.parametrize("name", ["brentq", "BFGS", "quad's limit", "a span's end"])
def test_the_third_derivative_is_right_and_the_fourth_is_refused(name):
    third = kt.grad(kt.grad(kt.grad(CUBE_ROOTS[name])))
    assert third(8.0) == pytest.approx(cube_root_derivative(8, 3), rel=1e-5)
    with pytest.raises(RuntimeError, match="up to order 3"):
        kt.grad(third)(8.0)


def test_a_closure_may_be_bound_anew_before_backward():
    k, total = tracked(2.0), 0
    for power in (1, 2, 3):
        total = total + optimize.brentq(lambda x: x**power - k, 0, 9) + integrate.quad(lambda x: k * x**power, 0, 1)[0]  # noqa: B023
    total.backward()
    close(k.grad, sum(2 ** (1 / p - 1) / p + 1 / (p + 1) for p in (1, 2, 3)))


def test_with_nothing_tracked_it_is_scipy():
    calls = []
    f = lambda x: calls.append(type(x)) or math.cos(x) - x  # noqa: E731
    root, report = optimize.brentq(f, 0, 1, full_output=True)
    assert calls == [float] * report.function_calls
    assert root == scipy.optimize.brentq(f, 0, 1)
    assert optimize.linprog is scipy.optimize.linprog
    assert pickle.loads(pickle.dumps(optimize.minimize)) is optimize.minimize
    with kt.no_grad():
        assert type(CUBE_ROOTS["brentq"](tracked(8.0))) is float


def test_a_gradient_is_not_lost_through_math():
    k = tracked(2.0)
    with pytest.raises(TypeError, match="drop the gradient"):
        optimize.brentq(lambda x: x - math.sqrt(k), 0, 9)


def test_a_compiled_function_runs_eagerly():
    f = kt.compile(kt.grad(CUBE_ROOTS["brentq"]))
    with pytest.warns(UserWarning, match="brentq"):
        slopes = [f(kt.array(k)) for k in (8.0, 1.0, 27.0, 5.0)]
    close(kt.array(slopes), cube_root_derivative(np.array([8.0, 1, 27, 5]), 1))


def test_complex_roots():
    f = lambda k: optimize.newton(lambda z: z * z + k, 1 + 1j).imag  # noqa: E731
    close(kt.grad(f)(4.0), 0.25)


def test_many_unknowns_need_no_dense_jacobian(monkeypatch):
    """Smoothing 3,000 samples on a ring, which the Fourier transform solves."""
    monkeypatch.setattr(np.linalg, "inv", None)
    data = normal(3000)

    def smooth(weight):
        cost = kt.value_and_grad(lambda x: ((x - data) ** 2).sum() + weight * ((np.roll(x, 1) - x) ** 2).sum())
        return (optimize.minimize(cost, data, jac=True, method="L-BFGS-B").x ** 2).mean()

    def exactly(weight):
        return (
            abs(np.fft.fft(data)) ** 2 / (1 + 4 * weight * np.sin(np.pi * np.arange(3000) / 3000) ** 2) ** 2
        ).mean() / 3000

    close(kt.grad(smooth)(1.5), kt.grad(exactly)(1.5), 1e-7)
    close(kt.hessian(smooth)(1.5), kt.hessian(exactly)(1.5), 1e-7)


def test_solvers_nest():
    """Shooting: the speed at which y'' = -k y gets from 0 to 1 in one second."""

    def speed(k):
        def miss(v):
            return (
                integrate.solve_ivp(lambda t, y: [y[1], -k * y[0]], (0, 1), [0, v], rtol=1e-7, atol=1e-9).y[0, -1] - 1
            )

        return optimize.brentq(miss, 0, 5)

    close(kt.grad(speed)(2.0), kt.grad(lambda k: np.sqrt(k) / np.sin(np.sqrt(k)))(2.0), 1e-5)


FAILURES = {
    "did not converge": [
        lambda k: optimize.root(lambda x: x * x + k, [1.0]).x[0],
        lambda k: optimize.newton(lambda x: x**3 - k, 50.0, maxiter=2, disp=False, full_output=True)[0],
        lambda k: optimize.minimize(lambda x: optimize.rosen(x) * k, [-1.0, 3], options=dict(maxiter=2)).fun,
        lambda k: integrate.solve_ivp(lambda t, y: k * y * y, (0, 5), [1.0], t_eval=[0.1]).y[0, 0],
        lambda k: integrate.odeint(lambda y, t: np.cos(k * t) * y, 1.0, [0, 5], mxstep=5)[0, 0],
        lambda k: integrate.quad(lambda x: np.sin(k / x) / x, 0, 1, limit=5)[0],
    ],
    "far from a solution": [
        lambda k: optimize.newton(lambda x: x**3 - k, 50.0, maxiter=2, disp=False),
        lambda k: optimize.brentq(lambda x: x + np.sign(x - k) * 5, 0, 9),
        lambda k: optimize.minimize(lambda x: 1e-9 * (x[0] - k) ** 2, [0.0]).x[0],
    ],
    "a jump or a kink": [lambda k: optimize.minimize_scalar(lambda x: (x - k / 1e3) ** 2 + abs(x) / 200).x],
    "singular": [lambda k: optimize.minimize(lambda x: (x[0] + x[1] - k) ** 2, [0.0, 0.0]).x[0]],
    "singular at a place that moves": [lambda k: integrate.quad(lambda x: np.log(abs(x - k)), 0, 3.1)[0]],
    "jumps near 2": [
        lambda k: integrate.quad(lambda x: np.where(x < k, 1.0, 0.0), 0, 3)[0],
        lambda k: integrate.solve_ivp(lambda t, y: np.where(t < k, 1.0, -y), (0, 3), [0.0]).y[0, -1],
        lambda k: integrate.solve_ivp(lambda t, y: np.where(y < 4, k, 1.0), (0, 3), [0.0], **TIGHT).y[0, -1],
    ],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("reason", "f"), [(reason, f) for reason, cases in FAILURES.items() for f in cases])
def test_a_failure_gives_its_value_but_no_gradient(reason, f):
    y = f(tracked(2.0))
    close(y, f(2.0))
    for derive in (y.backward, lambda: kt.jvp(f, (2.0,), (1.0,)), lambda: kt.vmap(kt.grad(f))(np.full(2, 2.0))):
        with pytest.raises(RuntimeError, match=f"{reason}.*no gradient"):
            derive()


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("points", lambda k: integrate.quad(lambda x: abs(x - k), 0, 3, points=[k])),
        ("weight", lambda k: integrate.quad(lambda x: k * x, 0, 3, weight="sin", wvar=2)),
        ("loss", lambda k: optimize.least_squares(lambda x: x - k, [0.0], loss="huber")),
    ],
)
def test_an_argument_with_no_derivative_is_named(name, f):
    with pytest.raises(TypeError, match=f"`{name}`"):
        f(tracked(2.0))


MATRIX = np.array([[-0.5, 2.0], [-1.0, -0.3]])


def exponential_slope(matrix, t):
    """The gradient in the matrix of the sum of `expm(matrix * t) @ [1, 2]`."""
    return t * scipy.linalg.expm_frechet(matrix.T * t, np.outer([1, 1], [1, 2]))[1]


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_every_method_of_solve_ivp(method):
    matrix, start, times = tracked(MATRIX), tracked([1.0, 2.0]), [0.0, 0.7, 2.0]
    options = dict(method=method, t_eval=times, rtol=1e-7, atol=1e-9)
    result = integrate.solve_ivp(lambda t, y, a: a @ y, (0, 2), start, args=(matrix,), **options)
    assert np.array_equal(
        result.y.data, scipy.integrate.solve_ivp(lambda t, y: MATRIX @ y, (0, 2), [1, 2], **options).y
    )
    result.y.sum().backward()
    close(matrix.grad, sum(exponential_slope(MATRIX, t) for t in times), 1e-5)
    close(start.grad, sum(scipy.linalg.expm(MATRIX * t).sum(0) for t in times), 1e-5)


@pytest.mark.parametrize("method", ["RK45", "LSODA", "BDF"])
def test_a_solution_at_rest_has_a_derivative_that_is_not(method):
    def end(start):
        return integrate.solve_ivp(lambda t, y: 3 * MATRIX @ y, (0, 4), start, method, rtol=1e-6).y[:, -1]

    close(kt.jacobian(end)(np.zeros(2)), scipy.linalg.expm(12 * MATRIX), 1e-5)


def test_a_parameter_at_zero_and_one_that_acts_only_late():
    def end(k):
        return integrate.odeint(lambda y, t: k[0] * np.cos(9 * t) + (k[1] if t > 2 else 0), 0.0, [0, 3])[-1, 0]

    close(kt.grad(end)(np.zeros(2)), [np.sin(27) / 9, 1], 1e-5)  # RK45 underrates its error at a jump a hundredfold
    close(kt.grad(lambda k: integrate.quad(lambda x: k * np.cos(90 * x), 0, 3)[0])(0.0), np.sin(270) / 90, 1e-8)


@pytest.mark.parametrize("solver", ["Radau", "odeint"])
def test_a_stiff_problem(solver):
    matrix = np.array([[-1e6, 1e6], [1.0, -2.0]])

    def end(a):
        if solver == "odeint":
            return integrate.odeint(lambda y, t: a @ y, [1.0, 2.0], [0, 1.5], rtol=1e-6)[-1].sum()
        return integrate.solve_ivp(lambda t, y: a @ y, (0, 1.5), [1.0, 2.0], solver, rtol=1e-5).y[:, -1].sum()

    close(kt.grad(end)(matrix) * abs(matrix), exponential_slope(matrix, 1.5) * abs(matrix), 1e-4)


def test_events():
    """A stone from a height h lands at sqrt(2 h / g), with the speed sqrt(2 g h)."""

    def ground(t, y, g):
        return y[0]

    ground.terminal = True

    def landing(p):
        fall = integrate.solve_ivp(
            lambda t, y, g: [y[1], -g],
            (0, 9),
            [p[0], 0],
            events=[lambda t, y, g: y[1] + 1, ground],
            args=p[1:],
            **TIGHT,
        )
        return np.stack([fall.t_events[0][0], fall.t_events[1][0], fall.t[-1], fall.y_events[1][0, 1], fall.y[1, -1]])

    def exactly(p):
        time = np.sqrt(2 * p[0] / p[1])
        return np.stack([1 / p[1], time, time, -p[1] * time, -p[1] * time])

    for derivative in (kt.jacobian, kt.hessian):
        close(derivative(landing)(np.array([3.0, 9.8])), derivative(exactly)(np.array([3.0, 9.8])), 1e-7)


def test_dense_output_backwards_in_time_and_complex():
    def f(k, t):
        sol = integrate.solve_ivp(lambda t, y: 1j * k * y, (2, 0), [1 + 0j], dense_output=True, **TIGHT).sol
        return sol(t)[0].real + sol([0.5, 1.0]).imag.sum()

    def exactly(k, t):
        return np.cos(k * (t - 2)) - np.sin(1.5 * k) - np.sin(k)

    close(kt.grad(f, (0, 1))(1.3, 0.4), kt.grad(exactly, (0, 1))(1.3, 0.4), 1e-7)


def test_a_module_as_the_slope():
    layer = kt.nn.Linear(2, 2, bias=False)
    layer.weight.data = MATRIX.astype(np.float32)
    integrate.solve_ivp(lambda t, y: layer(y.astype(np.float32)), (0, 2), [1.0, 2.0], rtol=1e-5).y[
        :, -1
    ].sum().backward()
    close(layer.weight.grad, exponential_slope(MATRIX, 2), 5e-4)


def test_quad_over_the_line_over_a_triangle_and_of_a_complex_function():
    gauss = kt.grad(lambda s: integrate.quad(lambda x: np.exp(-((x - 1) ** 2) * s), np.inf, -np.inf)[0])
    close(gauss(2.0), np.sqrt(np.pi) / 2 * 2**-1.5, 1e-8)
    close(kt.grad(lambda k: integrate.dblquad(lambda y, x: x * y, 0, k, 0, lambda x: k * x)[0])(1.5), 0.75 * 1.5**5)
    wave = kt.grad(lambda k: integrate.quad(lambda x: np.exp(1j * k * x), 0, 1, complex_func=True)[0].imag)
    close(wave(2.0), kt.grad(lambda k: (1 - np.cos(k)) / k)(2.0))
    close(kt.grad(lambda a: integrate.quad(np.sqrt, a, 1)[0])(0.0), 0.0)
    close(kt.grad(lambda b: integrate.quad(np.cos, 1, b)[0])(1.0), np.cos(1))


# Each has a singularity that moves with a limit, beside its closed form.
SINGULAR = [
    (lambda k: integrate.quad(lambda x: 1 / np.sqrt(np.cos(x) - np.cos(k)), 0, k)[0],
     lambda k: 2**0.5 * special.ellipk(np.sin(k / 2) ** 2)),
    (lambda k: integrate.quad(lambda x: np.sqrt(k * k - x * x), -k, k)[0], lambda k: np.pi * k * k / 2),
    (lambda k: integrate.quad(lambda x: np.log(x - k), 3, k)[0], lambda k: (3 - k) * (1 - np.log(3 - k))),
    (lambda k: integrate.quad(lambda x: np.exp(-x) / np.sqrt(x - k), k, np.inf)[0], lambda k: np.pi**0.5 * np.exp(-k)),
    (lambda k: integrate.quad(lambda x: np.exp(x) / np.sqrt(k - x), -np.inf, k)[0], lambda k: np.pi**0.5 * np.exp(k)),
]  # fmt: skip


@pytest.mark.parametrize(("f", "exactly"), SINGULAR)
def test_a_singularity_at_a_limit_that_moves(f, exactly):
    ks = np.array([0.7, 1.3])
    close(kt.vmap(kt.grad(f))(ks), kt.vmap(kt.grad(exactly))(ks), 1e-7)
    close(kt.hessian(f)(0.7), kt.hessian(exactly)(0.7), 1e-5)


@pytest.mark.parametrize(
    "f",
    [
        lambda k: integrate.quad(lambda x: abs(x - k), 0, 3)[0],
        lambda k: integrate.quad(lambda x: x - k if x > k else k - x, 0, 3)[0],
        lambda k: integrate.solve_ivp(lambda t, y: [abs(t - k)], (0, 3), [0.0], **TIGHT).y[0, -1],
    ],
)
def test_a_kink_that_moves_has_only_a_first_derivative(f):
    """The second is 2, and all of it comes from the kink."""
    close(kt.grad(f)(1.3), 2 * 1.3 - 3, 1e-5)
    with pytest.raises(RuntimeError, match=r"kink.*beyond the first"):
        kt.hessian(f)(1.3)


def test_a_kink_that_stays_has_all_derivatives():
    close(kt.hessian(lambda k: integrate.quad(lambda x: k**3 * abs(x - 1), 0, 3)[0])(2.0), 30.0, 1e-7)


def test_a_bound_that_is_near_only_in_these_units():
    def best(centre):
        cost = kt.value_and_grad(lambda x: np.cosh((x - centre * 1e-4) * 1e4).sum())
        start = np.array([1.30001e-4, 1.5e-4])
        return optimize.minimize(cost, start, jac=True, method="TNC", bounds=[(0, 1.5e-4)] * 2).x * 1e4

    close(kt.jacobian(best)(np.array([1.3, 2.1])), [[1, 0], [0, 0]], 1e-7)


@pytest.mark.parametrize("is_correlated", [False, True])
def test_curve_fit(is_correlated):
    """A straight line, which the normal equations solve."""

    def covariance(sigma):
        return np.diag(sigma**2) + 0.1 * is_correlated * np.outer(sigma, sigma)

    def fitted(x, y, sigma):
        return optimize.curve_fit(lambda x, m, c: m * x + c, x, y, sigma=covariance(sigma) if is_correlated else sigma)[
            0
        ]

    def exactly(x, y, sigma):
        weighted = np.linalg.solve(covariance(sigma), design := np.column_stack([x, np.ones(5)]))
        return np.linalg.solve(weighted.T @ design, weighted.T @ y)

    data = np.arange(5.0), normal(5), np.linspace(1, 2, 5)
    close(np.hstack(kt.jacobian(fitted, (0, 1, 2))(*data)), np.hstack(kt.jacobian(exactly, (0, 1, 2))(*data)), 1e-7)


@pytest.mark.parametrize(
    "f",
    [
        lambda k: optimize.minimize(lambda x: k * (x[0] - 1) ** 2, [0.0]).hess_inv,
        lambda k: optimize.least_squares(lambda x: k * x - 1, [0.0]).jac,
        lambda k: optimize.curve_fit(lambda x, m: m * x, [1, 2, 3], [1, k, 4])[1],
    ],
)
def test_an_estimate_of_the_method_is_not_taken_for_a_constant(f):
    close(f(tracked(2.0)), f(2.0))
    for derive in (f(tracked(2.0)).sum().backward, lambda: kt.jvp(f, (2.0,), (1.0,))):
        with pytest.raises(RuntimeError, match="own estimate"):
            derive()


def test_an_integrand_is_evaluated_at_many_places_at_once():
    calls = []

    def volume(k):
        return integrate.dblquad(lambda y, x: calls.append(1) or np.exp(-k * x - y), 0, 1, 0, 1)[0]

    close(kt.grad(volume)(1.0), (2 / np.e - 1) * (1 - 1 / np.e))
    assert len(calls) < 12 * 21**2  # SciPy's value takes 21²
