"""Times `kt.compile` beside eager kaiten, eager PyTorch, `torch.compile` and `jax.jit`."""

import argparse
import os
import tempfile

import numpy as np

from .frameworks import FRAMEWORKS
from .report import table
from .worker import paired_ratio, race, take_turns
from .workloads import WORKLOADS, normal


def gradient_step(lib, loss, x, scans=False):
    both, x = lib.value_and_grad(loss, scans), lib.array(x)

    def step():
        value, grad = both(x)
        return float(value) + float(np.asarray(grad).flat[0])

    return step


def tiny_ops(lib):
    def loss(arrays):
        w, x = arrays[0], arrays[1]
        y = x
        for _ in range(300):
            y = lib.math.tanh(y * w + x)
        return y.sum()

    return gradient_step(lib, loss, normal(2, 16) / 2)


def rk4_fit(lib):
    """The loss of `examples/ode_fit.py` and its gradient: 48 Runge-Kutta steps of a predator-prey model."""
    math, h = lib.math, 0.25
    start, counts = lib.array(np.array([10.0, 4.0])), lib.array(np.random.default_rng(0).uniform(1, 9, (48, 2)))

    def loss(log_rates):
        birth, predation, growth, death = math.exp(log_rates)

        def slope(state):
            prey, predators = state
            return math.stack([prey * (birth - predation * predators), predators * (growth * prey - death)])

        def advance(state):
            k1 = slope(state)
            k2 = slope(state + h / 2 * k1)
            k3 = slope(state + h / 2 * k2)
            k4 = slope(state + h * k3)
            return state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

        return (math.log(lib.scan(advance, start, 48) / counts) ** 2).mean()

    return gradient_step(lib, loss, np.log([0.8, 0.3, 0.15, 0.5]), scans=True)


def kalman_filter(lib):
    """The negative log-likelihood of 100 positions in a plane under a constant-velocity model, and its gradient."""
    math, identity = lib.math, lib.array(np.eye(4))
    motion, sensor = lib.array(np.eye(4) + np.eye(4, k=2)), lib.array(np.eye(2, 4))
    positions = lib.array(np.random.default_rng(0).normal(size=(100, 2)).cumsum(0))
    start = lib.array(np.zeros(4)), identity, lib.array(np.zeros(()))

    def loss(log_variances):
        drift, noise = math.diag(math.exp(log_variances[:4])), math.diag(math.exp(log_variances[4:]))

        def update(state, position):
            mean, covariance, total = state
            mean, covariance = motion @ mean, motion @ covariance @ motion.T + drift
            error, spread = position - sensor @ mean, sensor @ covariance @ sensor.T + noise
            gain = math.linalg.solve(spread, sensor @ covariance).T
            total = total + (error @ math.linalg.solve(spread, error) + math.linalg.slogdet(spread)[1]) / 2
            return mean + gain @ error, (identity - gain @ sensor) @ covariance, total

        return lib.fold(update, start, positions)[2]

    return gradient_step(lib, loss, np.zeros(6), scans=True)


def small_mlp(lib):
    return WORKLOADS["small MLP"].build(lib, 1)


def _build(framework, workload):
    return workload(FRAMEWORKS[framework]())


def beside_the_peers(options):
    rows = []
    workloads = {"tiny ops": tiny_ops, "RK4 fit": rk4_fit, "Kalman filter": kalman_filter, "small MLP": small_mlp}
    for name, workload in workloads.items():
        race([(_build, "kt.compile", workload)], 1, 0.001)  # fills the kernel cache
        frameworks = ["kt.compile", "kaiten", "torch", "torch.compile", "jax.jit"][: 4 if workload is small_mlp else 5]
        frameworks = [framework for framework in frameworks if framework not in options.without]
        results = race([(_build, framework, workload) for framework in frameworks], options.turns, 0.12, True)
        for framework, r in zip(frameworks, results):
            numbers = r.milliseconds, paired_ratio(r, results[0]), r.first_seconds, r.second_seconds
            rows.append([name, framework, *(f"{number:.3g}" for number in numbers)])
    return table(["Workload", "", "Step, ms", "Over kt.compile's", "First result, s", "Second, s"], rows)


def beside_eager(options):
    rows = []
    for name in [name for name, workload in WORKLOADS.items() if workload.core][2:]:
        results = take_turns([(framework, name, 1) for framework in ("kaiten", "kt.compile")], options.turns, 0.1, True)
        rows.append([name, f"{paired_ratio(*results):.2f}"])
    return table(["Workload", "Eager time over compiled"], rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compiling", description=__doc__)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--without", nargs="*", default=[], choices=["torch.compile", "jax.jit"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:  # a new model has no entry in PyTorch's cache
        os.environ |= {"TORCHINDUCTOR_CACHE_DIR": folder, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        print(beside_the_peers(options), flush=True)
    print(beside_eager(options))


if __name__ == "__main__":
    main()
