"""Find a plate's conductivity at each of 10,000 points, from noisy temperatures at a few hundred sensors.

The temperatures solve a sparse system. Its gradient costs one more solve, with the same factors. Needs SciPy.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import kaiten as kt
from kaiten.scipy import ndimage, sparse

NOISE = 0.002  # as a share of the highest temperature


class Plate:
    """A unit square of `size` by `size` points, whose edges are held at 0. It is heated in four ways."""

    def __init__(self, size):
        self.size = size
        self.y, self.x = np.mgrid[1 : size + 1, 1 : size + 1] / (size + 1)
        step = sparse.diags_array([1.0, -1.0], offsets=[0, -1], shape=(size + 1, size)) * (size + 1)
        same = sparse.eye_array(size)
        self.slopes = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)], "csr")  # a row for each link
        self.means = sparse.diags_array(1 / abs(self.slopes).sum(1)) @ abs(self.slopes)
        self.heating = np.stack([self.spot(x, y, 0.3).ravel() for x in (0.2, 0.8) for y in (0.2, 0.8)], 1)

    def spot(self, x, y, radius):
        return np.exp(-((self.x - x) ** 2 + (self.y - y) ** 2) / radius**2)

    def temperatures(self, log_conductivity):
        """The u of -div(k grad u) = heating."""
        links = sparse.diags_array(np.exp(self.means @ log_conductivity.ravel()))
        u = sparse.linalg.spsolve(self.slopes.T @ links @ self.slopes, self.heating)
        return u.reshape(self.size, self.size, -1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100, help="points along each side")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("-o", "--output", default="inverse-problem.png")
    options = parser.parse_args()
    plate, rng = Plate(options.size), np.random.default_rng(0)
    truth = plate.spot(0.3, 0.65, 0.15) - plate.spot(0.68, 0.35, 0.13) + 0.6 * plate.spot(0.72, 0.75, 0.1)
    sensors = tuple(rng.integers(options.size, size=(2, 300)))
    exact = plate.temperatures(truth)
    spread = NOISE * exact.max()
    readings = rng.normal(exact[sensors], spread)

    def field(white):  # the prior is white noise, blurred
        width = 0.06 * options.size
        return width * ndimage.gaussian_filter(white.reshape(truth.shape), width)

    def loss(white):
        errors = (plate.temperatures(field(white))[sensors] - readings) / spread
        return (np.sum(errors**2) + np.sum(white**2)) / 2

    start, limits = np.zeros(truth.size), {"maxiter": options.steps}
    result = minimize(kt.value_and_grad(loss), start, jac=True, method="L-BFGS-B", options=limits)
    found = field(result.x)
    print(f"{truth.size} unknowns, {readings.size} readings, {result.nfev} gradients")
    print(f"relative error of the log conductivity: {np.linalg.norm(found - truth) / np.linalg.norm(truth):.3f}")

    figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.2), layout="constrained", sharey=True)
    square = dict(origin="lower", extent=(0, 1, 0, 1))
    figure.colorbar(axes[0].imshow(exact[..., 0], cmap="inferno", **square), ax=axes[0])
    axes[0].plot(plate.x[sensors], plate.y[sensors], ".", color="cyan", markersize=2)
    axes[0].set_title("one heating, and the sensors")
    for ax, image, title in zip(axes[1:], [truth, found], ["true log conductivity", "recovered"]):
        shown = ax.imshow(image, cmap="RdBu_r", vmin=-1, vmax=1, **square)
        ax.set_title(title)
    figure.colorbar(shown, ax=axes[1:])
    figure.savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
