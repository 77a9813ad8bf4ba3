"""The efficiency of two ranks, measured, and a model of the cost on 64: `python -m benchmarks.distributed`.

Each rank has one thread, and the same batch size in every case. Three cases take turns in one run: rank 0 steps while
rank 1 sleeps; both step without talking; both step through `DataParallel`.
"""

import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from kaiten import distributed, optimizers
from kaiten.distributed.job import BUFFER_BYTES, join

from .frameworks import Kaiten
from .report import table
from .workloads import WORKLOADS

NAMES = "small MLP", "MLP", "LeNet", "ResNet-20"
SECONDS_EACH = 5
SECONDS_A_TURN = 0.1
MODELLED_RANKS = 64
NETWORKS = {"10 Gb/s, 30 µs": (10e9 / 8, 30e-6), "100 Gb/s, 2 µs": (100e9 / 8, 2e-6)}  # assumed, not measured


def build(name, wrap):
    """A workload's step, and the bytes of its gradients."""
    lib, made = Kaiten(), []

    def wrapping(kind):
        return lambda *args, **kwargs: made.append(wrap(kind(*args, **kwargs))) or made[-1]

    lib.optimizers = SimpleNamespace(SGD=wrapping(optimizers.SGD), Adam=wrapping(optimizers.Adam))
    step = WORKLOADS[name].build(lib, 1)
    step()  # compiles
    return step, sum(p.data.nbytes for group in made[0].param_groups for p in group["params"])


def seconds_a_step(job, step, steps):
    """Of the slower rank. Without a `step`, this rank waits."""
    job.meet("starting a turn")
    job.shares.note_averaging()  # or else DataParallel would weigh the losses of the turns before
    start = time.perf_counter()
    for _ in range(steps if step else 0):
        step()
    return job.meet("ending a turn", time.perf_counter() - start).max() / steps


def measure(job, name):
    """The median seconds of a step alone, the two efficiencies, and the bytes of the gradients."""
    (plain, size), (parallel, _) = build(name, lambda optimizer: optimizer), build(name, distributed.DataParallel)
    steps = math.ceil(SECONDS_A_TURN / seconds_a_step(job, plain, 2))
    turns, end = [], time.perf_counter() + SECONDS_EACH
    while job.broadcast("going on", len(turns) < 3 or time.perf_counter() < end):
        turns.append([seconds_a_step(job, step, steps) for step in (None if job.rank else plain, plain, parallel)])
    ratios = (statistics.median(turn[0] / turn[case] for turn in turns) for case in (1, 2))
    return statistics.median(turn[0] for turn in turns), *ratios, size


def network_seconds(size, bandwidth, latency, count=MODELLED_RANKS):
    """A step's meeting, and then for each buffer a reduce-scatter and an allgather by halving and doubling."""
    messages = math.log2(count) * (1 + 2 * math.ceil(size / BUFFER_BYTES))
    return messages * latency + 2 * (count - 1) / count * size / bandwidth


def report():
    job, measured, modelled = join(), [], []
    for name in NAMES:
        alone, silent, together, size = measure(job, name)
        measured.append([name, f"{size / 1e6:.2f}", f"{1000 * alone:.2f}", f"{silent:.0%}", f"{together:.0%}"])
        steps = (alone / together + network_seconds(size, *network) for network in NETWORKS.values())
        modelled.append([name, *(f"{1000 * step:.1f} ms, {alone / step:.0%}" for step in steps)])
    if not job.rank:
        print(
            f"Measured on {job.size} ranks of one thread. Efficiency is the time of a step alone over that in the job."
        )
        print(table(["Workload", "Gradients, MB", "Step alone, ms", "Without talking", "DataParallel"], measured))
        print(f"A model, not a measurement: the step and the efficiency on {MODELLED_RANKS} ranks, each with a link.")
        print(table(["Workload", *NETWORKS], modelled))


def main():
    if sys.argv[1:] == ["--rank"]:
        return report()
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if mpiexec is None:
        sys.exit('there is no mpiexec; run: pip install ".[mpi]"')
    command = [mpiexec, "-n", "2", sys.executable, "-m", "benchmarks.distributed", "--rank"]
    sys.exit(subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}).returncode)


if __name__ == "__main__":
    main()
