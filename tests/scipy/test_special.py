"""`scipy.special` in its tails and at its removable singularities, against mpmath; and what it refuses."""

import numpy as np
import pytest
import scipy.special

import kaiten as kt
from kaiten.scipy import special
from tests.helpers import close, gradient, run_python, tracked

mp = pytest.importorskip("mpmath")


def ndtr(x):
    return mp.erfc(-x / mp.sqrt(2)) / 2


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


# An expression in `x`, the same in mpmath, and where to compare their first two derivatives.
TAILS = [
    ("gammaln(x)", mp.loggamma, [1e-8, 1e8]),
    ("gamma(x)", mp.gamma, [-20.5, 1e-8, 150]),
    ("rgamma(x)", mp.rgamma, [-3, 0, 100]),
    ("digamma(x)", mp.digamma, [-5.5, 1e8]),
    ("poch(x, 0.5)", lambda x: mp.rf(x, 0.5), [-2, 1e8]),
    ("poch(x, 3)", lambda x: x * (x + 1) * (x + 2), [0, -2, -7]),
    ("binom(x, 3)", lambda x: x * (x - 1) * (x - 2) / 6, [0, 2, 1e6]),
    ("betaln(x, 0.5)", lambda x: mp.log(mp.beta(x, 0.5)), [1e-8, 1e10]),
    ("gammainc(x, 2)", lambda x: lower_gamma(x, 2), [0.5, 100]),
    ("gammaincc(x, 300)", lambda x: upper_gamma(x, 300), [0.5, 290.5]),
    ("gammainc(1e4, x)", lambda x: lower_gamma(10**4, x), [9000]),
    ("betainc(x, 30, 0.01)", lambda x: lower_beta(x, 30, 0.01), [0.01, 80]),
    ("betainc(3, x, 0.9)", lambda x: -lower_beta(x, 3, 1 - mp.mpf(0.9)), [50]),
    ("erfc(x)", mp.erfc, [25]),
    ("erfcx(x)", lambda x: mp.exp(x * x) * mp.erfc(x), [-20, 7.9, 8.1, 1e7]),
    ("dawsn(x)", lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [-1e5, 7.9, 8.1]),
    ("ndtr(x)", ndtr, [-35]),
    ("log_ndtr(x)", lambda x: mp.log(ndtr(x)) if x < 0 else mp.log1p(-ndtr(-x)), [-1e6, -40, -3, 30]),
    ("ndtri(x)", lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1), [1e-12]),
    ("expit(x)", lambda x: 1 / (1 + mp.exp(-x)) if x < 0 else -1 / (1 + mp.exp(x)), [-600, 600]),
    ("log_expit(x)", lambda x: -mp.log1p(mp.exp(-x)), [-40, 600]),
    ("logsumexp(x * np.arange(2))", lambda x: mp.log1p(mp.exp(x)), [-600, 0]),
    ("exprel(x)", lambda x: mp.hyp1f1(1, 2, x), [-1e4, 0, 1e-9, 600]),
    ("boxcox(3, x)", lambda x: mp.log(3) * mp.hyp1f1(1, 2, x * mp.log(3)), [0, 1e-10, -30]),
    ("inv_boxcox(2, x)", lambda x: mp.exp(mp.log1p(2 * x) / x), [1e-10, 40]),
    ("kl_div(x, 1)", lambda x: x * mp.log(x) - x, [1 + 1e-10, 1e-9]),
    ("pseudo_huber(1, x)", lambda x: mp.sqrt(1 + x * x), [1e-9, 1e9]),
    ("lambertw(x).real", mp.lambertw, [-0.36, 0, 1e12]),
    ("zeta(x)", mp.zeta, [-20.5, -2, 0, 1.001, 60]),
    ("zeta(x, 2.5)", lambda x: mp.zeta(x, 2.5), [1.5, 20]),
    ("j1(x)", lambda x: mp.besselj(1, x), [1e-9, 500]),
    ("i0e(x)", lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [-1e8, 39, 41]),
    ("ive(2.5, x)", lambda x: mp.besseli(2.5, x) * mp.exp(-x), [1e-6, 1e7]),
    ("kve(1.25, x)", lambda x: mp.besselk(1.25, x) * mp.exp(x), [1e-6, 1e7]),
    ("spherical_jn(0, x)", mp.sinc, [1e-9, 200]),
    ("struve(1, x)", lambda x: mp.struveh(1, x), [1e-6, 30]),
    ("exp1(x)", mp.e1, [1e-9, 600]),
    ("sici(x)[0]", mp.si, [1e-9, 1e4]),
    ("spence(x)", lambda x: mp.polylog(2, 1 - x), [1, 1.12]),
    ("ellipk(x)", mp.ellipk, [-1e6, 0, 1 - 1e-9]),
    ("ellipe(x)", mp.ellipe, [-1e6, 0, 1 - 1e-9]),
    ("ellipkinc(7, x)", lambda x: mp.ellipf(7, x), [0, 0.999]),
    ("elliprf(x, 1, 1)", lambda x: mp.elliprf(x, 1, 1), [1, 1e-9]),
    ("agm(x, 2)", lambda x: mp.agm(x, 2), [1e-9, 2, 1e9]),
    ("agm(-2, x)", lambda x: -mp.agm(2, -x), [-0.5]),
    ("eval_legendre(30, x)", lambda x: mp.legendre(30, x), [-1, 1]),
    ("eval_chebyt(9, x)", lambda x: mp.chebyt(9, x), [-1, 1]),
    ("legendre(3)(x)", lambda x: mp.legendre(3, x), [0.3]),
]


@pytest.mark.parametrize(("expression", "reference", "points"), TAILS, ids=[row[0] for row in TAILS])
def test_two_derivatives_in_the_tails(expression, reference, points):
    name = expression.partition("(")[0]
    slope = kt.grad(eval(f"lambda x: {expression}", {name: getattr(special, name), "np": np}))
    for x in map(float, points):
        with mp.workdps(90):
            step = mp.mpf(10) ** -20 * (abs(x) or 1)
            below, at, above = (reference(x + k * step) for k in (-1, 0, 1))
            first, second = (above - below) / (2 * step), (above - 2 * at + below) / step**2
        np.testing.assert_allclose(slope(x), float(first), 1e-10, err_msg=f"the slope at {x}")
        np.testing.assert_allclose(kt.grad(slope)(x), float(second), 1e-7, err_msg=f"the curvature at {x}")


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (special.erf, [-np.inf, np.inf], [0, 0]),
        (special.ndtr, [-np.inf, np.inf], [0, 0]),
        (special.log_ndtr, [np.inf], [0]),
        (special.expit, [-np.inf, np.inf], [0, 0]),
        (special.logsumexp, [-np.inf, 0, 0], [0, 0.5, 0.5]),
        (lambda x: special.logsumexp(x, b=[0, 2]), [np.inf, 1], [0, 1]),
        (lambda x: special.xlogy(0, x), [0], [0]),
        (lambda x: special.rel_entr(0, x), [0, 1], [0, 0]),
        (lambda x: special.gammainc(x, [0, np.inf]), [2, 2], [0, 0]),
        (lambda x: special.gammainc([1, 2], x), [0, 0], [1, 0]),
        (lambda x: special.betainc(2, 1, x), [0, 1], [0, 2]),
        (lambda x: special.jv([0, 1, 2], x), [0, 0, 0], [0, 0.5, 0]),
        (lambda x: special.struve([0, 1], x), [0, 0], [2 / np.pi, 0]),
        (lambda x: special.modstruve([0, 1], x), [0, 0], [2 / np.pi, 0]),
    ],
)
def test_slopes_at_the_ends(f, x, expected):
    close(gradient(f, x), expected)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: special.jv(x, 1.0), "jv: .* `v`"),
        (lambda x: special.jvp(x, 1.0), "`v`"),
        (lambda x: special.polygamma(x, 1.0), "`n`"),
        (lambda x: special.hyp2f1(1, x, 2, 0.5), "`b`"),
        (lambda x: special.eval_jacobi(2, x, 1, 0.5), "`alpha`"),
        (lambda x: special.bdtr(x, 5, 0.5), "`k`"),
        (lambda x: special.multigammaln(3.0, x), r"\bd\b"),
        (lambda x: special.ive(1, x * 1j), "only for real"),
        (lambda x: special.comb(x, 1, exact=True), "exact=True"),
        (lambda x: special.kolmogorov(x), "kolmogorov: kaiten has no derivative"),
    ],
)
def test_an_argument_with_no_derivative_names_itself(use, message):
    with pytest.raises(TypeError, match=message):
        use(tracked(2.0))


def test_such_an_argument_may_be_an_ndarray_that_is_not_tracked():
    close(gradient(lambda x: special.jv(kt.array(0.0), x), 2.0), -scipy.special.j1(2))


@pytest.mark.parametrize("array_api", ["", "1"])
def test_scipys_own_ufuncs_record_with_a_plain_import(array_api):
    code = """
        import kaiten as kt
        from scipy.special import betainc, erfcx, gammaln, sici

        print(*[kt.grad(f)(1.0) for f in (lambda x: sici(x)[0], gammaln, erfcx, lambda x: betainc(x, 1.0, 0.5))])
    """
    slopes = np.array(run_python(code, SCIPY_ARRAY_API=array_api).split(), float)
    close(slopes, [np.sin(1), -np.euler_gamma, 2 * scipy.special.erfcx(1) - 2 / np.pi**0.5, np.log(0.5) / 2])
