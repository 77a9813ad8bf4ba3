"""Times each workload on kaiten and on PyTorch, each in a process of its own, in turns."""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from . import report
from .worker import take_turns
from .workloads import WORKLOADS


def sgemm_rate(threads, size=1536):
    """The best rate of NumPy's float32 matrix product, in floating-point operations a second."""
    a, times = np.ones((size, size), np.float32), []
    with threadpool_limits(threads):
        for _ in range(15):
            start = time.perf_counter()
            a @ a
            times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def measure(name, options):
    images = WORKLOADS[name].images
    ours = ["kaiten", *["kt.compile"] * (not name.startswith("tiny ops")), *["kaiten-cl"] * images]
    for framework in ours:
        take_turns([(framework, name, options.scale)], 1, 0.001)  # so that no compile counts towards the memory
    frameworks = [ours[0], "torch", *ours[1:], *["torch-cl"] * images]
    jobs = [(framework, name, options.scale) for framework in frameworks]
    results = dict(zip(frameworks, take_turns(jobs, options.turns, options.seconds, same_losses=True)))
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

    print(f"sgemm: {sgemm_rate(1) / 1e9:.0f} GFLOP/s on one thread, and {sgemm_rate(None) / 1e9:.0f} on all")
    results = {name: measure(name, options) for name in options.names or WORKLOADS}
    print(report.tables(results))
    if options.chart:
        report.draw(results, options.chart)


if __name__ == "__main__":
    main()
