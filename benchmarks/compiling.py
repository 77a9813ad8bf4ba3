"""Times `kt.compile` beside eager kaiten, eager PyTorch, `torch.compile` and `jax.jit`."""

import argparse
import os
import tempfile

import numpy as np

from .frameworks import FRAMEWORKS, Jax
from .report import table
from .worker import paired_ratio, race, take_turns
from .workloads import WORKLOADS, normal

PEERS = "torch.compile", "jax.jit"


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


def _build(framework, workload):
    return workload(Jax(double=True) if framework == "jax.jit" else FRAMEWORKS[framework]())


FUNCTIONS = {"tiny ops": tiny_ops, "RK4 fit": rk4_fit, "Kalman filter": kalman_filter}
MODELS = [name for name, workload in WORKLOADS.items() if workload.size and not name.startswith("tiny ops")]


def small_arrays(names, peers, turns):
    rows, frameworks = [], ["kt.compile", "kaiten", "torch", *peers]
    for name in names:
        race([(_build, "kt.compile", FUNCTIONS[name])], 1, 0.001)  # fills the kernel cache
        results = race([(_build, framework, FUNCTIONS[name]) for framework in frameworks], turns, 0.12, True)
        for framework, r in zip(frameworks, results):
            numbers = r.milliseconds, paired_ratio(r, results[0]), r.first_seconds, r.second_seconds
            rows.append([name, framework, *(f"{number:.3g}" for number in numbers)])
    return table(["Workload", "Run by", "Step, ms", "Over kt.compile's", "First result, s", "Second, s"], rows)


def model(name, peers, turns):
    take_turns([("kt.compile", name, 1)], 1, 0.001)
    ours, *others = results = take_turns([(each, name, 1) for each in ("kt.compile", *peers)], turns, 0.12, True)
    ratios = [f"{paired_ratio(other, ours):.2f}" for other in others]
    row = [name, f"{ours.milliseconds:.2f}", *ratios, *(f"{r.first_seconds + r.second_seconds:.1f}" for r in results)]
    print(*row, sep=", ", flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compiling", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of: {'; '.join([*FUNCTIONS, *MODELS])}")
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--without", nargs="*", default=[], choices=PEERS)
    options = parser.parse_args()
    if unknown := set(options.names) - {*FUNCTIONS, *MODELS}:
        parser.error(f"there is no workload called {unknown.pop()!r}")
    names, peers = options.names or [*FUNCTIONS, *MODELS], [peer for peer in PEERS if peer not in options.without]
    with tempfile.TemporaryDirectory() as folder:  # a new model has no entry in PyTorch's cache
        os.environ |= {"TORCHINDUCTOR_CACHE_DIR": folder, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        print(small_arrays([name for name in names if name in FUNCTIONS], peers, options.turns), flush=True)
        rows = [model(name, peers, options.turns) for name in names if name in MODELS]
    waits = [f"Two steps of {each}, s" for each in ("kt.compile", *peers)]
    print(table(["Step", "kt.compile, ms", *(f"Ratio to {peer}" for peer in peers), *waits], rows))


if __name__ == "__main__":
    main()
