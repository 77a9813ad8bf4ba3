"""`kaiten.scipy.stats` against SciPy: values inside, at and beyond the edges, and slopes against finite differences."""

import copy
import pickle
import warnings

import mpmath
import numpy as np
import pytest
from scipy import stats as scipys

import kaiten as kt
from kaiten.functions.scipy_api.stats import LAWS
from kaiten.scipy import stats
from kaiten.support import trees
from tests.helpers import close, normal, run_python, tracked

NO_SHAPE = "norm cauchy laplace logistic expon uniform gumbel_r gumbel_l halfnorm halfcauchy rayleigh"
ONE_SHAPE = "lognorm t gamma invgamma chi2 pareto weibull_min gennorm vonmises skewnorm"
SHAPES = dict.fromkeys(NO_SHAPE.split(), ()) | dict.fromkeys(ONE_SHAPE.split(), (2.6,))
SHAPES |= dict(beta=(1.7, 2.6), f=(3.0, 5.5), truncnorm=(-1.0, 2.0))
COUNTS = dict(bernoulli=(0.3,), poisson=(2.5,), geom=(0.3,), binom=(6, 0.3), nbinom=(2.5, 0.4), betabinom=(6, 1.5, 2.5))
POINTS = np.array([-np.inf, -40, -3, -1, -0.5, 0, 1e-9, 0.3, 1, 1.5, 2, 3, 6, 40, np.inf, np.nan])
CHANCES = np.array([-0.1, 0, 1e-8, 0.2, 0.5, 0.9, 1, 1.1, np.nan])
TAILS = "cdf", "logcdf", "sf", "logsf"
OF_POINTS = "pdf", "logpdf", "pmf", "logpmf", *TAILS


def quietly(f, *args, **kwargs):
    with warnings.catch_warnings(action="ignore"):
        return f(*args, **kwargs)


def agree(got, expected, tolerance=1e-9, floor=1e-15):
    for a, b in zip(
        trees.leaves(got), trees.leaves(tuple(expected) if isinstance(expected, tuple) else expected), strict=True
    ):
        assert isinstance(a, kt.NdArray)
        assert a.shape == np.shape(b)
        np.testing.assert_allclose(a.data, b, rtol=tolerance, atol=floor)


def leading(method, points=POINTS, chances=CHANCES):
    """The argument that comes ahead of the parameters, if there is one."""
    return (
        [points] if method in OF_POINTS else [chances] if method in ("ppf", "isf") else [0.9] * (method == "interval")
    )


def variations(shapes):
    """The usual parameters, and each in turn at the values where SciPy has something special to say."""
    yield shapes
    for i in range(len(shapes)):
        yield from ((*shapes[:i], value, *shapes[i + 1 :]) for value in (-1.5, 0, 0.5, 1, 2, np.nan))


@pytest.mark.parametrize("name", SHAPES | COUNTS)
def test_values_everywhere(name):
    ours, theirs = getattr(stats, name), getattr(scipys, name)
    places = [(0,), (2,)] if name in COUNTS else [(0, 1), (-1, 2), (0, -1)]
    usual = (SHAPES | COUNTS)[name]
    for method in sorted(LAWS[name].methods):
        for parameters in [*((*shapes, *places[0]) for shapes in variations(usual)), *((*usual, *p) for p in places)]:
            arguments = *leading(method), *parameters
            got = getattr(ours, method)(*map(kt.asarray, arguments))
            is_valid = method != "entropy" or not np.isnan(theirs.support(*parameters)[0])  # or SciPy may divide by 0
            expected = quietly(getattr(theirs, method), *arguments) if is_valid else np.nan
            if (name, method, parameters) == ("geom", "entropy", (1, 0)):
                expected = 0.0  # where SciPy takes 0 * log(0)
            if method in OF_POINTS:
                # SciPy's formulas lose digits or underflow far out, and some of them take inf - inf.
                is_sound = ~np.isin(abs(POINTS), [np.inf] if "pdf" in method or "pmf" in method else [])
                is_sound &= (abs(POINTS) != 40) | ("log" not in method) | (method == "logpdf")
                if np.isnan(theirs.support(*parameters)[0]):  # past the support, some of its tails skip the check
                    expected = np.full_like(expected, np.nan)
                is_sound &= (POINTS != 1e-9) | ((name, method) != ("invgamma", "logcdf"))
                got, expected = got[is_sound], expected[is_sound]
            agree(got, expected, 1e-7)


def slopes_of(f, arguments, i, step=1e-6):
    def at(shift):
        return np.asarray(f(*arguments[:i], arguments[i] + shift, *arguments[i + 1 :]))

    return (at(step) - at(-step)) / (2 * step)


@pytest.mark.parametrize("name", SHAPES | COUNTS)
def test_slopes_in_every_argument(name):
    ours, theirs = getattr(stats, name), getattr(scipys, name)
    parameters = COUNTS.get(name) or (*SHAPES[name], 0.2, 1.3)
    points = np.array([-1, 0, 1, 4]) if name in COUNTS else np.array([-1.5, 0.1, 0.9, 2.1])
    for method in sorted(LAWS[name].methods - {"support", "interval"}):
        arguments = *leading(method, points, np.array([0.1, 0.5, 0.7])), *parameters
        free = [i for i, x in enumerate(arguments) if np.asarray(x).dtype.kind == "f"]
        is_finite = np.isfinite(value := quietly(getattr(theirs, method), *arguments))
        xs = [tracked(np.full_like(value, x)) if i in free else x for i, x in enumerate(arguments)]
        slopes = kt.gradients(getattr(ours, method)(*xs)[is_finite].sum(), [xs[i] for i in free])
        for i, slope in zip(free, slopes):
            close(slope, np.where(is_finite, quietly(slopes_of, getattr(theirs, method), arguments, i), 0), 2e-6)


def exact(expression):
    """The value and the first two derivatives in `a`, with enough digits for any cancellation."""
    f = eval(f"lambda a: {expression}", vars(mpmath).copy())
    return mpmath.workdps(120)(lambda a: [float(mpmath.diff(f, mpmath.mpf(a), n)) for n in range(3)])


@pytest.mark.parametrize(
    ("ours", "reference", "at"),
    [
        ("norm.logcdf(a)", "log(ncdf(a))", -60.0),
        ("norm.logsf(-12, a)", "log(ncdf(12 + a))", 0.5),
        ("lognorm.logsf(1e30, a)", "log(ncdf(-log(1e30) / a))", 0.7),
        ("halfnorm.logsf(a)", "log(erfc(a / sqrt(2)))", 50.0),
        ("truncnorm.logpdf(40.5, a, 42)", "log(npdf(40.5) / (ncdf(-a) - ncdf(-42)))", 40.0),
        ("truncnorm.logsf(45, a, np.inf)", "log(ncdf(-45) / ncdf(-a))", 3.0),
        ("skewnorm.logcdf(a, 1)", "2 * log(ncdf(a))", -30.0),
        ("skewnorm.cdf(a, 1)", "ncdf(a) ** 2", -2.01),
        ("laplace.logcdf(a)", "a - log(2)", -900.0),
        ("logistic.logpdf(a)", "-a - 2 * log1p(exp(-a))", 30.0),
        ("cauchy.logpdf(1e200, 0, a)", "-log(pi * a * (1 + (1e200 / a) ** 2))", 2.0),
        ("cauchy.sf(a)", "acot(a) / pi", 1e18),
        ("expon.logcdf(a)", "log(1 - exp(-a))", 60.0),
        ("gumbel_r.sf(a)", "1 - exp(-exp(-a))", 60.0),
        ("gamma.logcdf(90, a)", "log1p(-gammainc(a, 90, inf, regularized=True))", 2.5),
        ("gamma.logsf(a, 2)", "log(1 + a) - a", 900.0),
        ("chi2.logcdf(1, a)", "log(gammainc(a / 2, 0, 0.5, regularized=True))", 400.0),
        ("beta.logsf([0.001, 0.9], 2, a).sum()", "a * log(0.999 * 0.1) + log((1 + 0.001 * a) * (1 + 0.9 * a))", 500.0),
        ("t.logcdf(a, 300)", "log(betainc(150, 0.5, 0, 300 / (300 + a * a), regularized=True) / 2)", -1e4),
        ("weibull_min.logcdf([1e-9, 1], a, 0, a)[0]", "log(-expm1(-(1e-9 / a) ** a))", 50.0),
        ("gumbel_r.logsf(800, 0, a)", "log(-expm1(-exp(-800 / a)))", 0.9),
        ("invgamma.logcdf(a, 2)", "log(1 + 1 / a) - 1 / a", 1e-5),
        ("gamma.entropy(a)", "a + loggamma(a) + (1 - a) * digamma(a)", 1e9),
        (
            "t.logpdf(3, a)",
            "loggamma(a / 2 + 0.5) - loggamma(a / 2) - log(a * pi) / 2 - (a + 1) / 2 * log1p(9 / a)",
            1e6,
        ),
        ("vonmises.logpdf(1, a)", "a * cos(1) - log(2 * pi * besseli(0, a))", 0.0),
        ("gennorm.cdf(a, 2)", "(1 + erf(a)) / 2", 0.0),
        ("geom.logsf(5000, a)", "5000 * log(1 - a)", 0.5),
        ("binom.pmf(1, 5, a)", "5 * a * (1 - a) ** 4", 0.0),
        ("binom.pmf(3, 5, a)", "10 * a**3 * (1 - a) ** 2", 1.0),
        ("poisson.pmf(1, a)", "a * exp(-a)", 0.0),
        ("poisson.logpmf(0, a)", "-a", 0.0),
        ("multinomial.pmf([1, 2], 3, [a, 1 - a])", "3 * a * (1 - a) ** 2", 0.0),
        ("norm.cdf(np.inf, a, a) - stats.norm.cdf(1, a, a) + stats.norm.pdf(-np.inf, a, a)", "ncdf(1 - 1 / a)", 2.0),
        ("beta.pdf([0, 0.5, 1], a, a).sum()", "0.25 ** (a - 1) / beta(a, a)", 2.5),
        ("t.logpdf(a, np.inf)", "log(npdf(a))", 2.0),
    ],
)
def test_tails_and_edges_to_second_order(ours, reference, at):
    f, expected = eval(f"lambda a: stats.{ours}"), exact(reference)(at)
    got = [f(kt.array(at)).item(), kt.grad(f)(at), kt.grad(kt.grad(f))(at)]
    np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-70 if at else 1e-14)
    np.testing.assert_allclose(kt.jvp(f, (at,), (1.0,))[1], got[1], rtol=1e-9)


def test_a_parameter_out_of_range_spoils_only_its_own_gradient():
    scales = np.array([-1.0, 2.0])
    close(kt.grad(lambda s: stats.norm.logpdf(1, 0, s).sum())(scales), [np.nan, -0.375])
    close(kt.grad(lambda s: stats.norm.logpdf(1, 0, s)[1])(scales), [0, -0.375])


COV, X = np.array([[2.0, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1.5]]), normal(4, 3)
FLAT, P = np.diag([2.0, 1, 0]), np.array([0.2, 0.3, 0.5])
HOLES = np.where(np.eye(6, 3) > 0, np.nan, normal(6, 3))
A, B, W = normal(6, 3), normal(6, 3, seed=1), np.exp(normal(6, 3, seed=2))
CALLS = """
    multivariate_normal.logpdf(t(X), P, COV); multivariate_normal.pdf(X[0], t(P), 2); multivariate_normal.logpdf(t(P))
    multivariate_normal.logpdf(X[None], cov=t(COV)); multivariate_normal(P, t(P)).pdf(X)
    multivariate_normal.pdf(t(1.0)); multivariate_normal(t(P), COV).mean; multivariate_normal(P, t(COV)).entropy()
    multivariate_normal.entropy(t(P), FLAT); multivariate_normal.logpdf(t(X * [1, 1, 0]), None, FLAT, True)
    multivariate_normal(None, FLAT, True).logpdf(t(X)); multivariate_normal.logpdf(X, P, t(COV), allow_singular=True)
    multivariate_t(P, t(COV), np.inf).logpdf(X); multivariate_normal.logpdf(t(X), P, scipys.Covariance.from_diagonal(P))
    multivariate_t.pdf(X, P, COV, t(3.5)); dirichlet.logpdf(P, t(P)); dirichlet.pdf(t(np.c_[P, P[::-1]][:2]), 9 * P)
    dirichlet.entropy(t(P)); dirichlet.cov(t(P)); dirichlet(t(P)).var(); dirichlet.mean(t(P))
    multinomial.logpmf([[1, 2, 0], [1, 1, 0], [4, -1, 0]], 3, t(P)); multinomial([3, 4], t(P)).pmf([1, 1, 2])
    multinomial.cov(3, t(P)); multinomial.pmf([1, 1], 2, t([-0.5, 1.5])); multinomial.mean(3, t(P))
    wishart.logpdf(t(COV), 4, P); wishart(3, t(2.0)).pdf(P); wishart.mean(4, t(COV))
    wishart.logpdf(np.dstack([COV, 2 * COV]), t(4.5), COV); invwishart.logpdf(np.dstack([COV, 2 * COV]), 5, t(COV))
    gaussian_kde(A.T)(t(X.T)); gaussian_kde(t(A.T), "silverman", W[:, 0]).logpdf(P); gaussian_kde(P, t(0.4)).pdf(1)
    gaussian_kde(P, weights=t([0.5, 1, 2])).logpdf(X[0]); gaussian_kde(t(P), lambda kde: 1 / kde.n).covariance
    norm.logpdf(x=t(P), scale=2); norm(loc=t(X)).cdf(x=1); gamma(a=t(P)).mean(); poisson.pmf(k=2, mu=t(P))
    norm.var(t(X)); norm.logpdf([t(1.0), 2]); expon.logpdf(t(np.zeros((0, 2)))); t_.logpdf(2, t([3, np.inf]))
    uniform.pdf(0.5, t(X)); gmean(t(W), weights=W); gmean(t(W), None); hmean(t(W), 1, keepdims=True)
    pmean(t(W), -2, weights=W); hmean(t([0.0, 1])); pmean(t(A), 2); gmean(t(abs(HOLES)), nan_policy="omit")
    trim_mean(t(A), 0.2, None); trim_mean(t(HOLES), 0.2, 1); moment(t(A), [0, 1, 2, 3]); moment(t(A), 1, 1, center=0.5)
    skew(t(A), bias=False); skew(t(np.full(3, 0.1))); skew(t(HOLES), 0, False, "omit")
    kurtosis(t(A), (0, 1), False, False); kurtosis(t(A), 1, bias=False); skew(t(HOLES))
    sem(t(HOLES), nan_policy="omit"); sem(t([1.0])); variation(t(A), 1, ddof=1); gstd(t(W), keepdims=True)
    sem(t(A[:0])); iqr(t(A), 0, (10, 60), "normal"); iqr(t(HOLES), nan_policy="omit")
    iqr(t(A), (0, 1), interpolation="lower"); median_abs_deviation(t(A), None, scale="normal")
    median_abs_deviation(t(A), 1, np.mean); zscore(t(A), None, 1); median_abs_deviation(t(HOLES), nan_policy="omit")
    zscore(t(HOLES), nan_policy="omit"); zscore(t(np.full(3, 0.1))); zmap(t(X), A); zmap(P, t(A), None)
    entropy(t(W), W[::-1], 2, 1); entropy(t([0.0, 1, 3])); boxcox(W, t(0.0)); pearsonr(t(A), B, alternative="less")
    pearsonr(t(P), 2 * P); pearsonr(t(P), np.ones(3)); pearsonr(t(P[:2]), P[1:])
    pearsonr(t(A), B).confidence_interval(0.9); pearsonr(t(P), X[0], alternative="greater").confidence_interval()
    linregress(t(P), X[0], "greater"); linregress(t(P), X[0]).intercept_stderr; linregress(t(P[:2]), P[1:])
    ttest_1samp(t(A), P); ttest_1samp(A, t(0.5), 1, alternative="less", keepdims=True); ttest_rel(t(A), B, None)
    ttest_1samp(t(A), 0).confidence_interval(); ttest_rel(t(HOLES), B, nan_policy="omit"); ttest_ind(t(A), X)
    ttest_ind(t(A), X, equal_var=False); ttest_ind(t(HOLES), X, equal_var=False, nan_policy="omit").df
    ttest_ind(A, t(B), axis=1, alternative="greater").confidence_interval(0.8); ttest_ind(t(A), P, axis=None)
"""


@pytest.mark.parametrize("call", [call.strip() for line in CALLS.strip().splitlines() for call in line.split(";")])
def test_results_are_scipys(call):
    call = call.replace("t_.", "t.")
    expected = quietly(eval, f"scipys.{call}", globals() | {"t": lambda x: np.array(x, float)[()]})
    agree(eval(f"stats.{call}", globals() | {"t": tracked}), expected, floor=1e-7 if "2 * P)" in call else 1e-13)


def test_plain_data_gets_scipys_own_results():
    assert type(stats.norm.logpdf(1.0)) is type(stats.gamma(2).moment(3)) is type(stats.skew(P)) is np.float64
    assert isinstance(stats.ttest_ind(A, B), type(scipys.ttest_ind(A, B)))
    assert isinstance(stats.norm, scipys.rv_continuous)
    assert stats.norm.fit(P) == stats.norm.fit(kt.array(P)) == scipys.norm.fit(P)
    assert stats.kstest(P, stats.norm(0, 2).cdf) == scipys.kstest(P, "norm", (0, 2))
    ours, theirs = (module.multivariate_normal(P, COV, seed=1) for module in (stats, scipys))
    close([ours.rvs(), ours.rvs(), *ours.cov], [theirs.rvs(), theirs.rvs(), *COV])
    close(stats.gaussian_kde(P).integrate_box_1d(0, 1), scipys.gaussian_kde(P).integrate_box_1d(0, 1))
    assert pickle.loads(pickle.dumps(stats.norm)) is copy.deepcopy(stats.norm) is stats.norm(1).dist
    assert pickle.loads(pickle.dumps(stats.t(3, scale=2))).std() == scipys.t(3, scale=2).std()


def test_omitted_nans_get_no_gradient():
    for f in stats.skew, stats.sem, stats.iqr, lambda x, **kw: stats.ttest_1samp(x, 0, **kw).pvalue:
        close(kt.grad(f)(HOLES[:, 0], nan_policy="omit"), np.append(0, kt.grad(f)(HOLES[1:, 0])))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("poisson.logpmf(t(2.0), 3)", TypeError, "poisson.logpmf: .* argument `k`"),
        ("binom(t(5.0), 0.5).cdf(2)", TypeError, "argument `n`"),
        ("geom.pmf(2, 0.5, loc=t(0.0))", TypeError, "argument `loc`"),
        ("vonmises.cdf(t(1.0), 2)", TypeError, "vonmises.cdf: kaiten has no derivative"),
        ("norm(t(1.0)).rvs()", TypeError, "kaiten.random"),
        ("norm.fit(t(P))", TypeError, "norm.fit: kaiten has no derivative"),
        ("gamma.logpdf(t(1.0))", TypeError, "gamma.*missing .* 'a'"),
        ("gamma(1, 2, 3, 4)", TypeError, "too many"),
        ("norm(t(1.0)).interval(2)", ValueError, "between 0 and 1"),
        ("multivariate_normal.logpdf(X, P, t(FLAT), True)", TypeError, "singular `cov`"),
        ("multivariate_normal.logpdf(t(X), P, -COV)", ValueError, "not positive definite"),
        ("multivariate_normal.logpdf(t(X), P[:2], COV)", ValueError, r"cov must be 2 by 2, got shape \(3, 3\)"),
        ("multivariate_normal.logpdf(t(X.T), P, COV)", ValueError, "3 along its last axis"),
        ("dirichlet.logpdf(t(P / 2), P)", ValueError, "sum to 1"),
        ("multinomial.logpmf([1, 1, 0], 2, t(P / 2))", ValueError, "sum to 1"),
        ("wishart.logpdf(t(COV), 2, COV)", ValueError, "df must be"),
        ("pmean(P, t(2.0))", TypeError, "argument `p`"),
        ("boxcox(t(P))", TypeError, "search for lmbda"),
        ("ttest_ind(t(A), B, trim=0.2)", TypeError, "trim"),
        ("skew(t(HOLES), nan_policy='raise')", ValueError, "contains nan"),
        ("pearsonr(t(P), P[:1])", ValueError, "equally long"),
        ("linregress(np.ones(3), t(P))", ValueError, "identical"),
    ],
)
def test_what_has_no_derivative_or_is_wrong_is_named(call, error, words):
    with pytest.raises(error, match=words):
        eval(f"stats.{call}", globals() | {"t": tracked})


PRIOR = stats.gamma(2, scale=3)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.norm(x[0], x[1]).logpdf(A).sum() + PRIOR.logpdf(x[1]) + stats.uniform.logpdf(x[2], 0, 2),
        lambda x: stats.t.logcdf(x[2], x[0], scale=x[1]) + stats.nbinom.logpmf([0, 3], x[0], x[2] / 4).sum(),
        lambda x: stats.gamma.logsf(200 * x[0], x[2]) / 100,
        lambda x: stats.multivariate_normal.logpdf(X, x, COV * x[0]).sum(),
        lambda x: stats.skew(x) + stats.gmean(x * x) + stats.zscore(x)[0] + stats.iqr(x) + stats.entropy(x * x),
        lambda x: stats.pearsonr(x, P).pvalue + stats.ttest_ind(x, P).statistic + stats.linregress(x, P).slope,
    ],
)
def test_compiled_and_mapped(f):
    points = np.array([[0.5, 1, 1.5], [2, 0.7, 0.1], [1, 2, 3], [1, -1, 0.5]])  # the last two leave a range
    expected = [np.append(*kt.value_and_grad(f)(x)) for x in points]
    fast = kt.value_and_grad(kt.compile(f))
    close([np.append(*fast(x)) for x in [*points, *points]], expected * 2)
    close(np.column_stack(kt.vmap(kt.value_and_grad(f))(points)), expected)


def test_a_compiled_function_does_not_keep_scipys_draws():
    for f in lambda x: x + stats.norm.rvs(), lambda x: x + PRIOR.rvs():
        fast = kt.compile(f)
        with pytest.warns(UserWarning, match="runs eagerly"):
            assert len({fast(np.zeros(())).item() for _ in range(4)}) == 4


def test_imports_in_autograds_style_and_with_scipys_array_api():
    code = """
        import kaiten.scipy.stats.multivariate_normal as mvn
        from kaiten.scipy.stats.gamma import logpdf
        import kaiten as kt
        print(kt.grad(mvn.logpdf)(2.0), kt.grad(logpdf, 1)(1.0, 1.0).round(4))
        print(*kt.grad(kt.scipy.stats.gmean)([1.0, 4.0]))
    """
    assert run_python(code, SCIPY_ARRAY_API="1").split() == ["-2.0", "0.5772", "1.0", "0.25"]
