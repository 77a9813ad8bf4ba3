"""Rows for `kaiten.scipy.stats` and for the gradient of a draw. `test_stats.py` takes every method to its edges."""

import numpy as np

import kaiten as kt
from kaiten.functions.quantiles import Quantile
from tests.functions.table import NAMES, each, positive, rows, unit

NAMES.update(Quantile=Quantile, off_tape=lambda x: kt.asarray(x).detach())
NAMES.update(K=np.array([1, 3]), COUNTS=np.array([2, 0, 1]), shares=lambda a: (a := a.astype(float)) / a.sum(0))
NAMES["spread"] = lambda a: (a := a.astype(float)) @ a.T + np.eye(len(a))

POINTS = [0.6, 0.8]
each("sp.stats.$.logpdf(a, 0.1, b)", "cauchy laplace logistic expon uniform gumbel_r gumbel_l", POINTS, 1.3)
each("sp.stats.$(0.1, b).logsf(a)", "halfnorm halfcauchy rayleigh", POINTS, 1.3)
each("sp.stats.$.logpdf(a, b, -1)", "lognorm t gamma invgamma chi2 pareto weibull_min gennorm vonmises", POINTS, 1.3)
each("sp.stats.$.pdf(a, b, 2)", "beta f", POINTS, 1.3)
rows("sp.stats.norm.logpdf(a, b, c); sp.stats.norm(b, c).logcdf(a)", POINTS, 0.2, 1.3)
rows("sp.stats.norm.ppf(a, scale=b); sp.stats.skewnorm.logpdf(a, b); sp.stats.truncnorm.logpdf(a, -1, b)", POINTS, 1.3)
each("sp.stats.$.logpmf(K, a)", "poisson geom", POINTS)
rows("sp.stats.bernoulli.logpmf([0, 1], a); sp.stats.binom.pmf(K, 4, a); sp.stats.poisson.cdf(K, a)", POINTS)
rows("sp.stats.nbinom.logpmf(K, b, a); sp.stats.betabinom.logpmf(K, 4, a, b)", POINTS, 1.3)

rows("sp.stats.multivariate_normal.logpdf(a, b, spread(c))", (3, 2), (2,), (2, 2))
rows("sp.stats.multivariate_t.logpdf(a, None, spread(b), 3)", (2,), (2, 2))
rows("sp.stats.dirichlet.logpdf(shares(a), b.astype(float))", positive(3), positive(3, seed=1))
rows("sp.stats.multinomial.logpmf(COUNTS, 3, shares(a))", positive(3))
each("sp.stats.$.logpdf(spread(a), 4, spread(b))", "wishart invwishart", (2, 2), (2, 2))
rows("sp.stats.gaussian_kde(a).logpdf(b)", (4,), (2,))

each("sp.stats.$(a)", "gmean hmean gstd gzscore variation entropy", positive(3, 2))
each("sp.stats.$(a)", "skew kurtosis sem zscore iqr median_abs_deviation", (5,))
rows("sp.stats.pmean(a, 1.5); sp.stats.trim_mean(a, 0.2); sp.stats.moment(a, 3)", positive(5))
rows("sp.stats.zmap(a, b)", (2,), (4,))
rows("sp.stats.boxcox(a, b)", positive(2), 0.4)
each("tuple(sp.stats.$(a, b))", "pearsonr linregress ttest_ind ttest_rel", (4,), (4,))
rows("tuple(sp.stats.ttest_1samp(a, 0.2))", (4,))

# A draw at a fixed place in the cdf is the quantile there.
rows(
    "Quantile('gamma')(special.gammaincinv(off_tape(a), 0.3).astype(a.dtype), a)",
    positive(2),
    reference="special.gammaincinv(a, 0.3)",
)
rows(
    "Quantile('beta')(special.betaincinv(off_tape(a), off_tape(b), 0.6), a, b)",
    positive(1),
    1 + unit(1),
    reference="special.betaincinv(a, b, 0.6)",
)
