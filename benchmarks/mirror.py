"""Times each workload's PyTorch version through kaiten.torch, against kaiten's own."""

import argparse

from . import report
from .worker import paired_ratio, take_turns
from .workloads import WORKLOADS


def row(name, options):
    jobs = [(framework, name, options.scale) for framework in ("kaiten", "kaiten.torch")]
    own, mirrored = take_turns(jobs, options.turns, options.seconds, same_losses=True)
    return [name, f"{own.milliseconds:.2f}", f"{mirrored.milliseconds:.2f}", f"{paired_ratio(mirrored, own):.2f}"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mirror", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of: {'; '.join(WORKLOADS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each batch size")
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.12, help="the length of a turn")
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"there is no workload called {unknown.pop()!r}")
    rows = [row(name, options) for name in options.names or WORKLOADS]
    print(report.table(["Workload", "kaiten, ms", "kaiten.torch, ms", "Time over kaiten's"], rows))


if __name__ == "__main__":
    main()
