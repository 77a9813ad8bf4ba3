import textwrap

import numpy as np
import pytest
from scipy import stats

import kaiten.torch as torch
from tests.torch.both import both_raise, run, same

START = "D = torch.distributions; a, b = g(2, 3), g(3); p = b.exp()\n"
CONTINUOUS = {
    "Normal(a, 2)": "r(4, 1, 3)",
    "Laplace(a, p)": "r(3)",
    "StudentT(p + 2, a)": "r(3)",
    "Cauchy(a, p)": "r(3)",
    "gumbel.Gumbel(a, p)": "r(3)",
    "HalfNormal(a.exp())": "r(3).exp()",
    "HalfCauchy(a.exp())": "r(3).exp()",
    "LogNormal(a, p)": "r(3).exp()",
    "Uniform(a - 9, 9 + b)": "r(3)",
    "Exponential(a.exp())": "r(3).exp()",
    "Gamma(a.exp(), p)": "r(3).exp()",
    "Beta(a.exp(), p)": "r(3).sigmoid()",
    "Dirichlet(a.exp())": "r(3).softmax(0)",
    "MultivariateNormal(a, torch.diag(p))": "r(3)",
    "Independent(D.Normal(a, p), 1)": "r(3)",
}
DISCRETE = {
    "Categorical(logits=a)": "T([0, 2])",
    "Categorical(a.exp())": "T([0., 2.])",
    "OneHotCategorical(logits=a)": "T([0., 1., 0.])",
    "Multinomial(4, logits=a)": "T([1., 1., 2.])",
    "Bernoulli(logits=a)": "T([0., 1., 1.])",
    "Binomial(5, a.sigmoid())": "T([0., 4., 1.])",
    "Geometric(logits=a)": "T([0., 4., 1.])",
    "Geometric(a.sigmoid())": "T([0., 4., 1.])",
    "OneHotCategoricalStraightThrough(logits=a)": "T([0., 1., 0.])",
    "Poisson(a.exp())": "T([0., 4., 1.])",
}
COMPOSED = {
    "MixtureSameFamily(D.Categorical(logits=b + a), D.Normal(a, p))": "r(5, 2)",
    "MixtureSameFamily(D.Categorical(p[:2]), D.Independent(D.Normal(a, p), 1))": "r(5, 3)",
    "TransformedDistribution(D.Normal(a, p), D.TanhTransform(cache_size=1))": "r(3).tanh()",
    "TransformedDistribution(D.Normal(a, p), D.SoftplusTransform())": "r(3).exp()",
    "TransformedDistribution(D.Normal(b, 1), [D.AffineTransform(a, p, 1), D.ExpTransform()])": "r(3).exp()",
    "TransformedDistribution(D.Uniform(0, 1), [D.SigmoidTransform().inv, D.AffineTransform(a, -2)])": "r(2, 3)",
    "TransformedDistribution(D.Normal(a, p), D.ComposeTransform([D.ExpTransform(), D.ExpTransform()]))": "b + 6",
}
RELAXED = {
    "RelaxedBernoulli(T(0.7), logits=a)": "r(3).sigmoid()",
    "RelaxedBernoulli(p, a.sigmoid())": "r(3).sigmoid()",
    "RelaxedOneHotCategorical(T([0.7]), logits=a)": "r(3).softmax(0)",
    "RelaxedOneHotCategorical(p[0], a.exp())": "r(4, 1, 3).softmax(2)",
}
EVERY = CONTINUOUS | DISCRETE | COMPOSED | RELAXED


@pytest.mark.parametrize("made", EVERY)
def test_densities_gradients_and_the_form_of_draws(made):
    lines = f"""
        d = D.{made}
        (y := d.log_prob({EVERY[made]})).sum().backward()
        draws = [d.sample(), d.sample(torch.Size([5])), *([d.rsample((2, 1))] if d.has_rsample else [])]
        y, a.grad, d.batch_shape, d.event_shape, [(x.shape, x.dtype, x.requires_grad) for x in draws]
    """
    same(START + textwrap.dedent(lines), 2e-4)


@pytest.mark.parametrize("made", [*CONTINUOUS, *DISCRETE])
def test_moments_and_expansion(made):
    entropy = "" if "Poisson" in made else "d.entropy()"
    same(f"{START}d = D.{made}; d.mean, d.stddev, d.expand([4, *d.batch_shape]).variance, {entropy}", 2e-4)


@pytest.mark.parametrize("made", ["Cauchy(a, p)", "Gumbel(a, p)", "HalfNormal(p)", "HalfCauchy(p)"])
def test_quantiles_and_that_draws_follow_them(made):
    same(f"{START}d = D.{made}; d.cdf(r(3).exp()), d.icdf(r(3).sigmoid()), d.mode", 1e-4)
    torch.manual_seed(0)
    d = run(torch, f"{START}D.{made}")
    assert stats.kstest(d.cdf(d.sample((2000,))).detach().numpy().ravel(), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("made", [*RELAXED, "Geometric(logits=a)", "OneHotCategoricalStraightThrough(logits=a)"])
def test_draws_have_the_mean_of_pytorchs(made):
    same(f"torch.manual_seed(0); {START}D.{made}.sample((50_000,)).mean(0)", 0.03)


def test_a_straight_through_draw_has_the_gradient_of_its_chances():
    same(f"{START}(D.OneHotCategoricalStraightThrough(logits=a).rsample((4,)) * r(3)).sum().backward(); a.grad")


@pytest.mark.parametrize("made", [*COMPOSED][:2])
def test_a_mixtures_draws_have_its_moments(made):
    same(f"{START}d = D.{made}; d.mean, d.variance")
    torch.manual_seed(0)
    mixture = run(torch, f"{START}D.{made}")
    error = (mixture.sample((10_000,)).mean(0) - mixture.mean) / mixture.stddev
    np.testing.assert_array_less(error.abs().detach().numpy(), 4 / 100)


@pytest.mark.parametrize(
    "lines",
    [
        "d = D.Normal(0, 1); d.loc, d.log_prob(T(1.)), d.cdf(r(2)), d.icdf(T(0.2)), d.sample_n(2).shape, repr(d)",
        "d = D.categorical.Categorical(T([1, 3])); d.probs, d.logits, d.mode, d.enumerate_support(), d.param_shape",
        "d = D.Normal(a, p); d.scale = d.scale * 2; d.entropy(), d.perplexity(), d.support.check(r(2)), repr(d)",
        "D.kl_divergence(D.Normal(a, p), D.Normal(0, 1)), D.kl.kl_divergence(D.Categorical(p), D.Categorical(p * p))",
        "D.kl_divergence(D.Independent(D.Normal(a, p), 1), D.Independent(D.Normal(b, 1), 1))",
        "D.Normal(0, -1, validate_args=False).scale, D.utils.broadcast_all(a.double(), 1)",
        "C = D.constraints; [c.check(b) for c in (C.interval(0, 1), C.independent(C.positive, 1), C.simplex)]",
        """
        class Summed(D.Normal):
            def log_prob(self, x): return super().log_prob(x).sum(-1)
            def mode(self): return self.mean
        d = Summed(a, p)
        d.log_prob(b), d.mode(), D.kl_divergence(d, D.Normal(0, 1))
        """,
        """
        class Point(D.Distribution):
            arg_constraints, has_rsample = {"at": D.constraints.real}, True
            def __init__(self, at):
                self.at = at
                super().__init__(at.shape)
            def rsample(self, shape=torch.Size()): return self.at.expand(self._extended_shape(shape)) * 1
            def log_prob(self, x): return -abs(x - self.at)
        D.register_kl(Point, D.Normal)(lambda p, q: -q.log_prob(p.at))
        Point(a).sample((2,)), D.Independent(Point(a), 1).log_prob(b), D.kl_divergence(Point(a), D.Normal(0, 1))
        """,
    ],
)
def test_as_in_pytorch(lines):
    same(START + textwrap.dedent(lines))


@pytest.mark.parametrize(
    "lines",
    [
        *(
            "D.Geometric(0.)",
            "D.HalfNormal(1).log_prob(T(-1.))",
            "D.Normal(0, -1)",
            "D.Categorical()",
            "D.Categorical(T([1., float('nan')]))",
            "D.Poisson(p).rsample()",
        ),
        *("D.Bernoulli(0.5).log_prob(T(0.5))", "D.kl_divergence(D.Poisson(p), D.Normal(0, 1))", "D.Normal(0, 1).probs"),
    ],
)
def test_bad_arguments(lines):
    both_raise(START + lines)
