"""`kaiten.distributions` against PyTorch, and their draws against their moments."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

import kaiten as kt
from kaiten import distributions as D
from kaiten.distributions import divergences
from tests.helpers import close, normal, run_python, tracked

A, B, C = np.exp(normal(2, 3) / 2), np.exp(normal(3, seed=1) / 2), normal(2, 3, 3)
COV = C @ C.mT + np.eye(3)
CASES = {
    "normal": ("D.Normal(a, b)", A - 1, B),
    "uniform": ("D.Uniform(a, b)", A / 9, 0.7 + B / 9),
    "gamma": ("D.Gamma(a, b)", A, B),
    "beta": ("D.Beta(a, b)", A, B),
    "dirichlet": ("D.Dirichlet(a * b)", A, B),
    "bernoulli": ("D.Bernoulli(a * b)", A / (1 + A), B / (1 + B)),
    "bernoulli of logits": ("D.Bernoulli(logits=a - b)", A, B),
    "categorical": ("D.Categorical(a * b)", A, B),
    "categorical of logits": ("D.Categorical(logits=a - b)", A[0], B),
    "covariance": ("D.MultivariateNormal(a, b)", B, COV),
    "precision": ("D.MultivariateNormal(a, precision_matrix=b)", A, COV[0]),
    "factor": ("D.MultivariateNormal(a, scale_tril=b * (b != 0))", A[:, None], np.linalg.cholesky(COV)),
    "exponential": ("D.Exponential(a * b)", A, B),
    "lognormal": ("D.LogNormal(a, b / 3)", A - 1, B),
    "laplace": ("D.Laplace(a, b)", A - 1, B),
    "student": ("D.StudentT(9 + a, b, a * b)", A, B),
    "poisson": ("D.Poisson(a * b)", A, B),
    "binomial": ("D.Binomial(5, a * b)", A / (1 + A), B / (1 + B)),
    "binomial of logits": ("D.Binomial(5, logits=a - b)", A, B),
    "one-hot": ("D.OneHotCategorical(logits=a - b)", A, B),
    "multinomial": ("D.Multinomial(4, a * b)", A, B),
    "independent": ("D.Independent(D.Normal(a, b), 1)", A, B),
}
MEMBERS = """mean mode variance stddev entropy() perplexity() log_prob(x) cdf(x) icdf(q) probs logits scale_tril
    covariance_matrix precision_matrix enumerate_support() enumerate_support(False)"""
# PyTorch's first has no gradient in the concentration, and its others are partly in float32 and fail after `expand`.
TESTED_APART = ("gamma", "cdf(x)"), ("multinomial", "entropy()"), ("multinomial", "perplexity()")
every_case = pytest.mark.parametrize("case", CASES)


def made(case, module=D, *parameters):
    expression, *usual = CASES[case]
    return eval(expression, {"D": module} | dict(zip("ab", parameters or usual)))


def against_pytorch(torch, f, *arrays, tolerance=1e-9):
    """The value of `f(module, as_array, *arrays)`, and its gradients."""
    theirs, ours = [torch.tensor(a, requires_grad=True) for a in arrays], [*map(tracked, arrays)]
    try:
        expected = f(torch.distributions, torch.tensor, *theirs)
    except (NotImplementedError, AttributeError) as error:
        with pytest.raises(type(error)):
            f(D, kt.array, *ours)
        return
    got, wanted = f(D, kt.array, *ours), expected.detach().numpy()
    close(got, wanted, tolerance)
    assert isinstance(got, kt.NdArray)
    assert got.dtype == wanted.dtype
    if expected.requires_grad and np.isfinite(wanted).all():
        weights = normal(*got.shape, dtype=got.dtype)
        slopes = torch.autograd.grad(expected, theirs, torch.tensor(weights), materialize_grads=True)
        for slope, wanted in zip(kt.gradients(got, ours, weights), slopes):
            close(slope, wanted.numpy(), max(tolerance, 1e-7))  # PyTorch's trigamma has 9 digits


@every_case
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_member_and_its_gradients(torch, case, dtype):
    parameters = [a.astype(dtype) for a in CASES[case][1:]]
    x, q = made(case, D, *parameters).sample((4,)).data, np.array([0.1, 0.5, 0.8], dtype)
    for member, is_expanded in itertools.product(MEMBERS.split(), (False, True)):

        def f(module, array, *parameters, member=member, is_expanded=is_expanded):
            d = made(case, module, *parameters)
            d = d.expand((4, *d.batch_shape)) if is_expanded else d
            return eval(f"d.{member}", {"d": d, "x": array(x), "q": array(q)})

        if (case, member) not in TESTED_APART:
            against_pytorch(torch, f, *parameters, tolerance=1e-9 if dtype is np.float64 else 1e-4)


@every_case
def test_shapes_and_flags(torch, case):
    ours, theirs = made(case), made(case, torch.distributions, *map(torch.tensor, CASES[case][1:]))
    for name in "batch_shape", "event_shape", "has_rsample", "has_enumerate_support":
        assert getattr(ours, name) == getattr(theirs, name)
    assert (ours.support.event_dim, ours.support.is_discrete) == (theirs.support.event_dim, theirs.support.is_discrete)
    for shape in (), (2, 1):
        drawn, expected = ours.sample(shape), theirs.sample(shape).numpy()
        assert (drawn.shape, drawn.dtype) == (expected.shape, expected.dtype)
    assert ours.log_prob(ours.sample((0,))).shape == (0, *ours.batch_shape)
    assert repr(pickle.loads(pickle.dumps(ours))) == repr(ours)


def test_the_entropy_of_a_multinomial():
    close(D.Multinomial(4, B).expand((2,)).entropy(), [stats.multinomial.entropy(4, B / B.sum())] * 2)
    assert D.Multinomial(4, B.astype(np.float32)).entropy().dtype == np.float32
    assert kt.gradcheck(lambda b: D.Multinomial(4, b).entropy(), B)


def test_the_cdf_of_a_gamma(torch):
    against_pytorch(torch, lambda D, array, rate, x: D.Gamma(array(A), rate).cdf(x), B, A[::-1].copy())


@every_case
def test_divergences_from_every_other(torch, case):
    for other, (_, a, b) in CASES.items():

        def f(module, array, *parameters, other=other):
            return module.kl_divergence(made(case, module, *parameters[:2]), made(other, module, *parameters[2:]))

        against_pytorch(torch, f, *CASES[case][1:], a * 0.9, b * 1.1)


@pytest.mark.parametrize(
    ("expression", "a"),
    [
        ("D.Categorical(logits=a).entropy()", [0.5, -np.inf, 2]),
        ("D.Categorical(a).log_prob(array([0.0, 1.0]))", [0.0, 1, 2]),
        ("D.kl_divergence(D.Categorical(a), D.Categorical(array(1 - np.eye(2, 3))))", [1.0, 0, 2]),
        ("D.Bernoulli(a).log_prob(array(np.ones(2)))", [0.0, 1]),
        ("D.Bernoulli(logits=a).entropy()", [-200.0, 0, 200]),
        ("D.Bernoulli(a).mode", [0.2, 0.5, 0.7]),
        ("D.kl_divergence(D.Bernoulli(a[:, None] + 0 * a), D.Bernoulli(a + 0 * a[:, None]))", [0.0, 0.3, 1]),
        ("D.Bernoulli(logits=a, validate_args=False).log_prob(a)", [0.2, 0.9]),
        ("D.Uniform(a[0], a[1], validate_args=False).log_prob(a * 2 - 1)", [1.0, 3, 2, 0]),
        ("D.StudentT(a).variance", [0.5, 1.5, 2, 3]),
        ("D.StudentT(a).mean", [1.0, 1.5]),
        ("D.Poisson(a).log_prob(array([0.0, 1, 2]))", [0.0, 0, 1]),
        ("D.Binomial(array([0, 3, 9]), a).log_prob(array(np.array([0.0, 3, 2])))", [0.5, 1, 0]),
        ("D.kl_divergence(D.Binomial(array([3, 4]), a), D.Binomial(3, a / 2))", [0.3, 0.6]),
        ("D.Multinomial(5, logits=a).log_prob(array(np.array([1.0, 0, 2])))", [0.5, -np.inf, 2]),
        ("D.OneHotCategorical(logits=a).log_prob(array(np.eye(3)))", [0.5, -np.inf, 2]),
        ("D.Beta(a[:, None], a).mode", [0.5, 1, 3]),
        ("D.Gamma(a, a).log_prob(0 * a)", [0.5, 1, 3]),
        ("D.Gamma(a, a).entropy()", [1e-3, 299, 301, 1e4]),
        ("D.kl_divergence(D.Uniform(a, a + 0.5), D.Beta(a + 2, a + 3))", [-0.1, 0.2, 0.7]),
    ],
)
def test_edges(torch, expression, a):
    with np.errstate(divide="ignore"):
        against_pytorch(torch, eval(f"lambda D, array, a: {expression}"), np.array(a))


def test_large_counts_in_float32():
    n, p = 10**6, np.float32([0.25, 0.75])
    close(D.Poisson(p[0] * n).log_prob(n / 4), stats.poisson.logpmf(n / 4, n / 4), 1e-6)
    close(D.Binomial(n, p[0]).log_prob(n / 4), stats.binom.logpmf(n / 4, n, 0.25), 1e-6)


def test_a_large_logit_does_not_make_a_divergence_infinite():
    close(D.kl_divergence(D.Bernoulli(0.5), D.Bernoulli(logits=np.float32(40))), 20 - np.log(2), 1e-6)
    close(D.kl_divergence(D.Categorical([1, 1]), D.Categorical(logits=[0, 2000])), 1000 - np.log(2))


@every_case
def test_draws_and_their_gradients_have_the_right_moments(case):
    parameters, count = [*map(tracked, CASES[case][1:])], 20_000
    d = made(case, D, *parameters)
    assert not d.sample().requires_grad
    drawn = (d.rsample if d.has_rsample else d.sample)((count,))
    if isinstance(d, D.Categorical):
        drawn, d = np.eye(3)[drawn.data], D.Bernoulli(d.probs)
    assert (abs(drawn.mean(0) - d.mean) < 4 * d.stddev / count**0.5).all()
    assert (abs(drawn.std(0) / d.stddev - 1) < 0.15).all()
    if d.has_rsample:
        weights = normal(*d.mean.shape)
        expected = kt.gradients(d.variance + d.mean**2, parameters, weights, create_graph=True)
        for got, wanted in zip(kt.gradients((drawn**2).mean(0), parameters, weights), expected):
            assert np.linalg.norm(got - wanted) < 0.15 * np.linalg.norm(wanted)


def test_a_draw_that_rounds_to_an_edge_has_a_finite_density_and_gradient():
    tiny = tracked(np.full(3, 1e-3), np.float32)
    for d in D.Gamma(tiny, 1e-9), D.Beta(tiny, tiny), D.Dirichlet(tiny):
        drawn = d.rsample((20,))
        assert np.isfinite(d.log_prob(drawn)).all()
        assert np.isfinite(kt.gradients((drawn**2).sum(), [tiny])[0]).all()


def test_an_index_with_no_chance_is_never_drawn():
    for d in D.Categorical([0, 1, 0, 1, 0]), D.Categorical(logits=[[-np.inf, 0, -np.inf, 0]]):
        assert set(d.sample((200,)).ravel().tolist()) == {1, 3}


def test_pythons_numbers_leave_float32_as_it_is():
    single, prior = np.ones(2, np.float32), D.Normal(0, 1)
    results = prior.log_prob(single), D.kl_divergence(D.Normal(single, 1), prior), D.Gamma(single, 2).log_prob(0.5)
    assert {y.dtype for y in (*results, D.Bernoulli(single).log_prob([0, 1]))} == {single.dtype}
    assert D.OneHotCategorical([1, 2]).sample().dtype == D.Poisson(2).sample().dtype == np.float64
    assert prior.sample().dtype == prior.log_prob(1).dtype == np.float64


def objective(case):
    def f(a, b):
        d, other = made(case, D, a, b), made(case, D, a * 0.9, b * 1.1)
        x = (d.rsample if d.has_rsample else d.sample)()
        entropy = 0 if case == "poisson" else d.entropy()
        divergence = 0 if case in ("student", "multinomial") else D.kl_divergence(d, other)
        return (other.log_prob(x) + entropy + divergence).sum() + (x * x).sum()

    return f


@every_case
def test_compiled_and_mapped(case):
    f, (_, a, b) = objective(case), CASES[case]
    results = []
    for g in f, kt.compile(f):
        kt.seed(0)
        results.append([np.append(*kt.value_and_grad(g)(a * scale, b)) for scale in (1, 0.9, 0.8, 1)])
    close(*results)
    kt.seed(0)
    mapped = kt.vmap(kt.value_and_grad(f), (0, None), randomness="different")
    close(np.append(*mapped(a[None], b)), results[0][0])
    assert len(set(mapped(np.stack([a] * 20), b)[0])) > 1


def test_compiled_and_mapped_code_still_checks():
    def f(scale):
        return D.Normal(0, scale).log_prob(1.0)

    fast = kt.compile(f)
    fast(np.ones(2)), fast(np.ones(2))
    for g in fast, kt.vmap(f):
        with pytest.raises(ValueError, match="Normal: scale must be positive"):
            g(np.array([1.0, -1.0]))


def test_a_distribution_can_be_used_again_after_backward():
    logits = tracked([0.0, 1.0])
    d = D.Bernoulli(logits=logits)
    for _ in range(2):
        d.mean.sum().backward()
    close(logits.grad, 2 * d.variance)


@pytest.mark.parametrize(
    ("expression", "error", "words"),
    [
        ("D.Normal(0, [1, 0])", ValueError, "Normal: scale must be positive, got 0.0"),
        ("D.Normal(np.nan, 1)", ValueError, "loc must be a number"),
        ("D.Normal(A, A.T)", ValueError, r"\(2, 3\) of loc and \(3, 2\) of scale"),
        ("D.Normal(A, 1).log_prob(A.T)", ValueError, "do not broadcast"),
        ("D.Normal(A, 1).expand((3,))", ValueError, "cannot expand"),
        ("D.Normal(0, 1).sample(5)", TypeError, "must be a tuple"),
        ("D.Uniform(1, 1)", ValueError, "less than high"),
        ("D.Uniform(0, 1).log_prob(2)", ValueError, "a value must be between its bounds, got 2.0"),
        ("D.Bernoulli()", ValueError, "exactly one of probs, logits"),
        ("D.Bernoulli(0.5).log_prob(0.5)", ValueError, "0 or 1"),
        ("D.Bernoulli(0.5).rsample()", NotImplementedError, "Bernoulli has no rsample"),
        ("D.Categorical(0.5)", ValueError, "must hold vectors"),
        ("D.Categorical([0, 0])", ValueError, "sum to 1"),
        ("D.Categorical([2, -1], validate_args=False).sample()", ValueError, "cannot draw"),
        ("D.Categorical(B).log_prob(3)", ValueError, r"an integer in \[0, 2\], got 3"),
        ("D.Categorical(B, validate_args=False).log_prob(-1)", ValueError, "outside the range"),
        ("D.Poisson(1).log_prob(0.5)", ValueError, "an integer, 0 or more, got 0.5"),
        ("D.Binomial(2.5, 0.5)", ValueError, "total_count must be an integer"),
        ("D.Binomial([2, 3], 0.5).entropy()", NotImplementedError, "every total_count is the same"),
        ("D.Multinomial(2, B).log_prob([1, 1, 1])", ValueError, "sum to at most 2"),
        ("D.OneHotCategorical(B).log_prob([1, 1, 0])", ValueError, "all 0 but for one 1"),
        ("D.Dirichlet(B).log_prob([0.5, 0.5])", ValueError, r"must end in \(3,\)"),
        ("D.MultivariateNormal(B, np.eye(2))", ValueError, "3 by 3 matrices"),
        ("D.MultivariateNormal(B, -COV)", ValueError, "positive definite"),
        ("D.MultivariateNormal(B, scale_tril=COV)", ValueError, "lower triangular"),
        ("D.Independent(D.Normal(B, 1), 2)", ValueError, "cannot take 2 axes"),
        ("D.kl_divergence(D.Dirichlet(B), D.Dirichlet([1]))", ValueError, "shaped alike"),
        ("D.kl_divergence(D.Categorical(B), D.Categorical([1]))", ValueError, "equally many classes"),
    ],
)
def test_mistakes_are_named(expression, error, words):
    with pytest.raises(error, match=words):
        eval(expression)


def test_a_class_and_a_divergence_of_ones_own(monkeypatch):
    class Wait(D.Distribution):
        arg_constraints = dict(rate=D.constraints.positive)  # noqa: RUF012

        def __init__(self, rate):
            self.rate = rate
            super().__init__(np.shape(rate))

    monkeypatch.setattr(divergences, "_RULES", divergences._RULES.copy())
    monkeypatch.setattr(D.Distribution, "_validate_args", True)
    D.register_kl(Wait, D.Distribution)(lambda p, q: D.kl_divergence(D.Gamma(1, p.rate), q))
    close(D.kl_divergence(Wait(B).expand((2, 3)), D.Gamma(1, 1)), [np.log(B) + 1 / B - 1] * 2)
    with pytest.raises(ValueError, match="Wait: rate must be positive"):
        Wait(-1.0)
    D.Distribution.set_default_validate_args(False)
    assert Wait(-1.0).rate == -1


def test_scipy_is_needed_only_for_special_functions():
    code = """
        import sys
        sys.modules["scipy"] = None
        import numpy as np, kaiten as kt
        from kaiten.distributions import *
        x = kt.array([0.2, 0.5], requires_grad=True)
        for d in Normal(x, x), Uniform(0, x), Bernoulli(x), Categorical(x), MultivariateNormal(x, np.diag(x)):
            kt.gradients((d.log_prob(d.sample()) + d.entropy() + kl_divergence(d, d)).sum(), [x])
        Gamma(2, x).rsample().sum().backward(), Beta(x, x).sample(), Dirichlet(x).sample()
        for f in Gamma(x, x).entropy, Beta(x, x).rsample().sum().backward:
            try:
                f()
            except ImportError as error:
                print(error)
    """
    assert run_python(code).count("kaiten's `scipy` extra") == 2
