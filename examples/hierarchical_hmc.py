"""Sample a hierarchical model by Hamiltonian Monte Carlo, with each transition compiled whole. Needs SciPy.

The data are Rubin's (1981): the effect of coaching on test scores in eight schools, each with its standard error.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import kaiten as kt
from kaiten.scipy import stats

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
MEAN_PRIOR, SPREAD_PRIOR = stats.norm(0, 5), stats.halfcauchy(0, 5)


def unpack(q):
    """The mean, the spread and each school's effect. The sampler moves in coordinates that are all of about size 1."""
    mean, spread = 3 * q[..., :1], np.exp(q[..., 1:2])
    return mean, spread, mean + spread * q[..., 2:]


def log_posterior(q):
    mean, spread, effects = unpack(q)
    shared = MEAN_PRIOR.logpdf(mean) + SPREAD_PRIOR.logpdf(spread) + q[..., 1:2]  # the last is exp's log-Jacobian
    schools = stats.norm.logpdf(q[..., 2:]) + stats.norm.logpdf(EFFECTS, effects, ERRORS)
    return shared.sum(-1) + schools.sum(-1)


@kt.compile
def transition(start):
    """One proposal for each chain, which is a row of `start`. Gives the new rows, and which were accepted."""
    force = kt.grad(lambda q: log_posterior(q).sum())
    push = kt.random.standard_normal(start.shape)
    step = kt.random.uniform(0.1, 0.35, (len(start), 1))  # a fixed one could go round in a circle
    q, p = start, push
    for _ in range(8):
        q = q + step / 2 * p
        p = p + step * force(q)
        q = q + step / 2 * p
    gain = log_posterior(q) - log_posterior(start) - (p**2 - push**2).sum(-1) / 2
    is_accepted = -kt.random.exponential(size=len(start)) < gain
    return np.where(is_accepted[:, None], q, start), is_accepted


def exact_density(spreads):
    """The effects and the mean integrate out in closed form, which leaves the spread's posterior to check against."""
    covariances = [np.diag(ERRORS**2 + spread**2) + MEAN_PRIOR.var() for spread in spreads]
    density = SPREAD_PRIOR.pdf(spreads) * [stats.multivariate_normal.pdf(EFFECTS, cov=cov) for cov in covariances]
    return density / np.trapezoid(density, spreads)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=16)
    parser.add_argument("--draws", type=int, default=2000, help="for each chain, after a tenth as many to warm up")
    parser.add_argument("-o", "--output", default="hierarchical-hmc.png")
    options = parser.parse_args()
    kt.seed(0)

    q, history = kt.random.standard_normal((options.chains, 2 + len(EFFECTS))), []
    for _ in range(options.draws + options.draws // 10):
        q, is_accepted = transition(q)
        history.append((q.data, is_accepted.mean().item()))
    draws, rates = map(np.array, zip(*history[-options.draws :]))
    mean, spread, effects = unpack(draws)

    grid = np.linspace(0, 60, 601)
    density = exact_density(grid)
    print(f"accepted: {rates.mean():.2f}")
    print(f"mean effect: {mean.mean():.2f} ± {mean.std():.2f}")
    print(f"sampled spread: {spread.mean():.2f}, exact spread: {np.trapezoid(grid * density, grid):.2f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    schools, (low, middle, high) = np.arange(len(EFFECTS)), np.quantile(effects, [0.16, 0.5, 0.84], axis=(0, 1))
    left.errorbar(schools - 0.15, EFFECTS, ERRORS, fmt="o", color="gray", label="each alone")
    left.errorbar(schools + 0.15, middle, [middle - low, high - middle], fmt="o", label="posterior")
    left.set(xticks=schools, xticklabels="ABCDEFGH", xlabel="school", ylabel="effect, with a 68% interval")
    left.legend(loc="upper center", ncols=2)
    right.hist(spread.ravel(), grid[::5], density=True, alpha=0.6, label="HMC")
    right.plot(grid, density, color="black", label="exact")
    right.set(xlim=(0, 20), xlabel="spread between schools", ylabel="posterior density")
    right.legend()
    figure.savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
