"""Learn the law behind a noisy pendulum: a small network is the right-hand side of an ODE, trained through `solve_ivp`.

SciPy integrates, and kaiten differentiates the solution in the network's weights. Needs SciPy.
"""

import argparse

import matplotlib.pyplot as plt

import kaiten as kt
import kaiten.numpy as np
from kaiten import nn, optimizers
from kaiten.scipy.integrate import solve_ivp

TIMES = np.linspace(0, 12, 61)
PIECE = 10  # intervals. Long stretches would give the loss many local minima


def pendulum(t, state):
    angle, speed = state
    return np.array([speed, -np.sin(angle) - 0.2 * speed])


def flow(network, starts, times):
    """The paths from several starts, which the solver takes for one system."""
    solution = solve_ivp(lambda t, y: network(y.reshape(-1, 2)).ravel(), times[[0, -1]], starts.ravel(), t_eval=times)
    return solution.y.T.reshape(len(times), -1, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("-o", "--output", default="neural-ode.png")
    options = parser.parse_args()
    truth = solve_ivp(pendulum, TIMES[[0, -1]], [2.6, 0.0], t_eval=TIMES, rtol=1e-8).y.T
    seen = truth + np.random.default_rng(0).normal(0, 0.03, truth.shape)
    pieces = np.stack([seen[i : i + PIECE + 1] for i in range(0, len(seen) - PIECE, 2)], 1)

    kt.seed(0)
    network = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2)).astype(np.float64)
    for p in network[0].parameters():  # the default is so narrow that the field would stay nearly linear
        nn.init.normal_(p)
    starts = nn.Parameter(pieces[0])  # they are as noisy as the rest, so they are fitted too
    optimizer = optimizers.Adam([*network.parameters(), starts], 0.03, betas=(0.9, 0.95))
    schedule = optimizers.CosineAnnealingLR(optimizer, options.steps)
    for step in range(options.steps):
        optimizer.zero_grad()
        loss = np.mean((flow(network, starts, TIMES[: PIECE + 1]) - pieces) ** 2)
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 0 or step == options.steps - 1:
            print(f"step {step:3}: misfit {loss.item() ** 0.5:.3f}")

    with kt.no_grad():
        learned = flow(network, starts[:1], TIMES)[:, 0]
        grid = np.stack(np.meshgrid(np.linspace(-2, 3, 30), np.linspace(-2, 1.6, 30)), -1)
        field = network(grid).data
    print(f"error along the whole path: {np.sqrt(np.mean((learned - truth) ** 2)):.3f}, with noise of 0.03")

    figure, (plane, series) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    plane.streamplot(*grid.transpose(2, 0, 1), *field.transpose(2, 0, 1), color="lightgray", density=0.8, zorder=0)
    plane.plot(*seen.T, ".", color="black", label="measured")
    plane.plot(*learned.T, label="learned")
    plane.set(xlabel="angle", ylabel="speed", title="The learned field")
    plane.legend(loc="upper right")
    series.plot(TIMES, seen, ".", color="black")
    series.plot(TIMES, learned, label=["angle", "speed"])
    series.set(xlabel="time", title="One solve from the first point")
    series.legend()
    figure.savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
