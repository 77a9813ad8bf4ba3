"""Times each workload on kaiten and on PyTorch, each in a process of its own, in turns."""

import argparse
import time

import numpy as np

from . import report
from .worker import take_turns
from .workloads import WORKLOADS


def sgemm_rate(size=2048):
    """The best rate of NumPy's float32 matrix product on all cores, in floating-point operations a second."""
    a, times = np.ones((size, size), np.float32), []
    for _ in range(15):
        start = time.perf_counter()
        a @ a
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def measure(name, options):
    for framework in ["kaiten", "kaiten-cl"][: 1 + WORKLOADS[name].images]:
        take_turns([(framework, name, options.scale)], 1, 0.001)  # so that no compile counts towards the memory
    frameworks = ["kaiten", "torch", "kaiten-cl", "torch-cl"][: 4 if WORKLOADS[name].images else 2]
    results = dict(
        zip(
            frameworks,
            take_turns(
                [(f, name, options.scale) for f in frameworks], options.turns, options.seconds, same_losses=True
            ),
        )
    )
    print(f"{name}: " + ", ".join(f"{f} {result.milliseconds:.2f} ms" for f, result in results.items()), flush=True)
    return results


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of: {'; '.join(WORKLOADS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each batch size")
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.12, help="the length of a turn")
    parser.add_argument("--chart", help="a file to draw the ratios in")
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"there is no workload called {unknown.pop()!r}")

    rate = sgemm_rate()
    results = {name: measure(name, options) for name in options.names or WORKLOADS}
    print(report.tables(results, rate, options.scale))
    if options.chart:
        report.draw(results, options.chart)


if __name__ == "__main__":
    main()
