"""Fit a spectrum of three peaks with `scipy.optimize.least_squares`, and put standard errors on the result.

kaiten gives SciPy the exact Jacobian. That also gives the errors, and a band around the curve. Needs SciPy.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import least_squares

import kaiten as kt

NAMES = "height", "centre", "width"
TRUTH = np.array([[3.0, 2.5, 0.5], [2.0, 4.0, 0.8], [1.0, 7.5, 0.4]])
X = np.linspace(0, 10, 200)


def spectrum(parameters):
    """Plain NumPy, with nothing of kaiten in it."""
    height, centre, width = parameters.reshape(-1, 3).T
    return (height * np.exp(-0.5 * ((X[:, None] - centre) / width) ** 2)).sum(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default="curve-fit.png")
    options = parser.parse_args()
    observed = spectrum(TRUTH) + np.random.default_rng(0).normal(0, 0.3, len(X))

    def residuals(parameters):
        return spectrum(parameters) - observed

    fit = least_squares(residuals, [1, 2, 1, 1, 5, 1, 1, 7, 1], jac=kt.jacobian(residuals))
    variance = 2 * fit.cost / (len(X) - len(fit.x))
    covariance = variance * np.linalg.inv(fit.jac.T @ fit.jac)
    errors = np.sqrt(np.diag(covariance))
    for i, (value, error, truth) in enumerate(zip(fit.x, errors, TRUTH.flat)):
        print(f"peak {i // 3 + 1} {NAMES[i % 3]:6} {value:6.3f} ± {error:.3f}   (truth {truth})")
    print(f"largest miss, in standard errors: {np.abs((fit.x - TRUTH.ravel()) / errors).max():.2f}")

    curve, band = spectrum(fit.x), 2 * np.sqrt(np.einsum("ij,jk,ik->i", fit.jac, covariance, fit.jac))
    figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
    ax.plot(X, observed, ".", color="gray", markersize=4, label="observed")
    ax.fill_between(X, curve - band, curve + band, alpha=0.35, label="two standard errors")
    ax.plot(X, curve, label="fit")
    ax.plot(X, spectrum(TRUTH), "--", color="black", linewidth=1, label="truth")
    ax.set(xlabel="position", ylabel="intensity")
    ax.legend()
    figure.savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
