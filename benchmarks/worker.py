"""Runs workloads in processes of their own, which step only when it is their turn."""

import multiprocessing
import resource
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .frameworks import FRAMEWORKS
from .workloads import WORKLOADS

CHECKED_STEPS = 3
_imported = 0.0  # the peak of memory once the framework was imported


class Result(NamedTuple):
    turns: list[float]  # the median step of each turn, in milliseconds
    first_seconds: float  # until the first result
    second_seconds: float  # and from then until the second
    added_megabytes: float  # the peak of resident memory, above that after the import
    megabytes: float

    @property
    def milliseconds(self):
        return statistics.median(self.turns)


def paired_ratio(slow, fast):
    """The median ratio of neighbouring turns, which a machine whose speed drifts upsets least."""
    return statistics.median(a / b for a, b in zip(slow.turns, fast.turns))


def peak_megabytes():
    if sys.platform == "linux":  # there `ru_maxrss` starts from the parent's peak
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _workload(framework, workload, scale, threads=None):
    global _imported
    lib = FRAMEWORKS[framework]()
    if threads:
        lib.kt.set_num_threads(threads)
    _imported = peak_megabytes()
    return WORKLOADS[workload].build(lib, scale)


def _serve(pipe, build, *args):
    step, start = build(*args), time.perf_counter()
    losses, first_seconds, turns = [step()], time.perf_counter() - start, []
    losses.append(step())
    second_seconds = time.perf_counter() - start - first_seconds
    pipe.send(losses + [step() for _ in range(CHECKED_STEPS - 2)])
    while seconds := pipe.recv():
        step()  # the caches are cold after the other processes' turns
        times, end = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or not times:
            step()
            times.append(time.perf_counter() - start)
        turns.append(1000 * statistics.median(times))
        pipe.send(None)
    pipe.send(Result(turns, first_seconds, second_seconds, peak_megabytes() - _imported, peak_megabytes()))


def _ask(pipe, message):
    pipe.send(message)
    return pipe.recv()


def race(jobs, turns, seconds, same_losses=False):
    """A `Result` for each job `(build, *args)`, where `build(*args)` gives a function that makes one step."""
    context, pipes, losses = multiprocessing.get_context("spawn"), [], []
    for job in jobs:
        ours, theirs = context.Pipe()
        context.Process(target=_serve, args=(theirs, *job), daemon=True).start()
        theirs.close()
        pipes.append(ours)
        losses.append(ours.recv())
        if same_losses:
            np.testing.assert_allclose(losses[-1], losses[0], 1e-3, err_msg=f"the losses of {job} and {jobs[0]} differ")
    for pipe in pipes * turns:
        time.sleep(0.05)  # for the last process's threads to stop spinning
        _ask(pipe, seconds)
    return [_ask(pipe, None) for pipe in pipes]


def take_turns(jobs, turns, seconds, same_losses=False):
    """`race` for jobs `(framework, workload, scale[, threads])`."""
    return race([(_workload, *job) for job in jobs], turns, seconds, same_losses)
