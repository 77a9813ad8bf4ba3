"""How kaiten's time and memory grow, and how long it takes to start: `python -m benchmarks.scaling`."""

import os
import subprocess
import sys
import tempfile

from .report import table
from .worker import paired_ratio, take_turns
from .workloads import WORKLOADS

PRELUDE = """
import time
from benchmarks.frameworks import Kaiten
from benchmarks.worker import peak_megabytes
from benchmarks.workloads import WORKLOADS
"""
FIRST_STEP = """
step, start = WORKLOADS[{!r}].build(Kaiten(compiled=True), 0.25), time.perf_counter()
step(), step()
print(f"{{time.perf_counter() - start:.1f}} s")
"""
MANY_STEPS = """
step = WORKLOADS["LeNet"].build(Kaiten(compiled=True), 0.125)
print(*[f"{[step() for _ in range(steps)] and peak_megabytes():.0f} MB" for steps in (100, 9900)], sep=", then ")
"""
CHANGING_SHAPES = """
import numpy as np
lib, rng = Kaiten(), np.random.default_rng(0)
model = lib.nn.Sequential(lib.nn.Conv2d(3, 24, 3), lib.nn.ReLU(), lib.nn.Conv2d(24, 24, 3), lib.nn.MaxPool2d(2))
def step():
    model(np.ones((rng.integers(1, 9), 3, *rng.integers(16, 80, 2)), np.float32)).sum().backward()
print(*[f"{[step() for _ in range(steps)] and peak_megabytes():.0f} MB" for steps in (500, 2500)], sep=", then ")
"""
IMPORT = "import time; start = time.perf_counter(); import {}; print(f'{{time.perf_counter() - start:.2f}} s')"


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout.strip()


def import_time(package):
    """With Python's bytecode cached, as it is after an install."""
    return min(python(IMPORT.format(package), PYTHONDONTWRITEBYTECODE="") for _ in range(4))


def start_up(name):
    with tempfile.TemporaryDirectory() as cache:
        return ", then ".join(python(PRELUDE + FIRST_STEP.format(name), NUMBA_CACHE_DIR=cache) for _ in range(2))


def main():
    rows = []
    for name in (name for name, workload in WORKLOADS.items() if workload.size == 1):
        jobs = [("kaiten", name, 1), ("kaiten", name, 10), ("kaiten", name, 1, 1)]
        usual, *others, compiled, alone = take_turns(
            [*jobs, ("kt.compile", name, 1), ("kt.compile", name, 1, 1)], 6, 0.15
        )
        ratios = *(paired_ratio(result, usual) for result in others), paired_ratio(alone, compiled)
        rows.append([name, *(f"{ratio:.2f}" for ratio in ratios)])
    print(
        table(["Workload", "Time at ten times the size", "On one thread", "Compiled, on one thread"], rows), flush=True
    )
    figures = {
        "`import kaiten`": import_time("kaiten"),
        "`import torch`": import_time("torch"),
        "Two compiled steps of the CNN, from an empty kernel cache and a full one": start_up("CNN, 32 and 64 filters"),
        "The same for ResNet-20": start_up("ResNet-20"),
        "Peak memory after 100 and 10,000 compiled LeNet steps": python(PRELUDE + MANY_STEPS),
        "Peak memory after 500 and 3,000 steps on random shapes": python(PRELUDE + CHANGING_SHAPES),
    }
    print(table(["What", "Measured"], figures.items()))


if __name__ == "__main__":
    main()
