"""The rows for SciPy's solvers and sampled integrals. The tolerances are tight, for the sake of finite differences."""

import numpy as np

from tests.functions.table import NAMES, each, positive, rows

NAMES["tight"] = dict(rtol=1e-11, atol=1e-12)
NAMES["grid"] = lambda a: np.cumsum(a, -1)

for count in (2, 5, 6):
    each(
        "sp.integrate.$(a, x=grid(b))",
        "trapezoid cumulative_trapezoid cumulative_simpson",
        (2, count),
        positive(count),
    )
rows(
    "sp.integrate.simpson(a, dx=b, axis=0); sp.integrate.trapezoid(a, dx=b, axis=0);"
    "sp.integrate.cumulative_trapezoid(a, dx=b, axis=0, initial=0)",
    (5, 2),
    0.3,
)
rows("sp.integrate.cumulative_simpson(a, x=grid(b.T).T, axis=0, initial=c)", (4, 2), positive(4, 2), (1, 2))
rows("sp.integrate.fixed_quad(lambda x: np.sin(a * x), b, 2.0)[0]", 0.7, 0.3)
rows("sp.optimize.rosen(a)", (3,))
# For float32, SciPy gives these in float64, and kaiten keeps the dtype.
for count in (2, 5, 6):
    rows(simpson := "sp.integrate.simpson(a, x=grid(b))", (2, count), positive(count), reference=simpson)
rows(romb := "sp.integrate.romb(a, b, 0)", (5, 2), 0.3, reference=romb)

BRACKETING = "brentq", "brenth", "ridder", "bisect", "toms748"

# A solver works in float64, whatever it is given.
for expression in [
    *[f"sp.optimize.{name}(lambda x: x**3 + x - A, -3, 3, xtol=1e-15)" for name in BRACKETING],
    "sp.optimize.root_scalar(lambda x: np.sinh(x) - A, bracket=(-3, 3), xtol=1e-15).root",
    "sp.optimize.fsolve(lambda x: np.sinh(x) - A, [0.5], xtol=1e-12)",
    "sp.optimize.minimize_scalar(lambda x: A * x * x - x).x",
    "sp.optimize.newton(lambda x, k: np.exp(x) - k, np.ones(2), args=(A * np.arange(1, 3),), tol=1e-14)",
    "sp.optimize.root(lambda x: [x[0] + x[1] ** 3 - A, x[1] - np.sin(x[0]) / 2], [0.5, 0.5], tol=1e-12).x",
    "sp.optimize.fixed_point(lambda x: A * np.cos(x), 0.5, xtol=1e-14)",
    "sp.optimize.least_squares(lambda x: [np.exp(x[0]) - A], [0.0], gtol=1e-15, xtol=1e-15).x",
    "sp.optimize.minimize(lambda x: A * x[0] ** 2 - x[0], [0.0], method='Newton-CG', jac=lambda x: 2 * A * x - 1, "
    "hess=lambda x: [[2 * A]]).x",
    "sp.optimize.curve_fit(lambda x, k: k * x, [1, 2, 3], A ** np.arange(3), jac=lambda x, k: x[:, None])[0]",
    "sp.integrate.odeint(lambda y, t: -A * y * y, A, [0, 0.05], rtol=1e-13, atol=1e-13)",
    "sp.integrate.quad(lambda x: np.exp(A * x), 0, 1 + A)[0]",
    "sp.integrate.dblquad(lambda y, x: x * y, 0, A, 0, 1)[0]",
    "sp.integrate.solve_ivp(lambda t, y: -A * y * y, (0, 0.05), [A], t_eval=[0.02, 0.05], **tight).y",
]:
    rows(f"(lambda A: np.positive({expression}))(a.astype(float))", 0.7)
