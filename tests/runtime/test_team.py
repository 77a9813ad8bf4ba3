"""The team of threads, and the plans that it runs."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from kaiten.runtime import listing, planning, team
from kaiten.runtime.jit import kernel
from kaiten.runtime.planning import Declined, PerPart, empty, launch, planned
from tests.helpers import run_python
from tests.runtime.interrupting import at_every_step


@kernel
def _count(start, stop, x, limit):
    for i in range(start, stop):
        if x[i] >= limit:
            return True
        x[i] += 1
    return False


@kernel
def _reverse(start, stop, x, y, scratch):
    for i in range(start, stop):
        scratch[0] = x[x.size - 1 - i]
        y[i] = scratch[0] + 1


@kernel
def _fail(start, stop, failing):
    if start == failing:
        raise IndexError


@planned
def count(x, times, limit):
    for _ in range(times):
        launch(_count, x.size, 1e9, x, limit)


@planned
def reverse(x, times):
    for _ in range(times):
        launch(_reverse, x.size, 1e9, x, x := empty(x.shape, x.dtype), PerPart([1], x.dtype))
    return x


def test_each_part_runs_once_and_each_launch_sees_the_last(kernels):
    for size in (1, 2, 3, 1000):
        for _ in range(50):
            np.testing.assert_array_equal(reverse(np.arange(size), 101), np.arange(size)[::-1] + 101)


def test_a_plan_is_made_once_for_each_signature(kernels):
    made = []

    @planned
    def twice(x):
        made.append(x.shape)
        return reverse(x, 2)

    for size in (5, 6, 5, 6, 5):
        np.testing.assert_array_equal(twice(np.arange(size)), np.arange(size) + 2)
    assert made == [(5,), (6,)]


def test_no_launch_runs_after_one_that_declines(kernels):
    x = np.array([0, 0, 3])
    with pytest.raises(Declined):
        count(x, 10, 5)
    assert x.tolist() == [3, 3, 5]


def test_an_error_in_any_part_reaches_the_caller(kernels):
    fail = planned(lambda failing: launch(_fail, 3, 1e9, failing))
    for failing in (0, 1, 2) * 10:
        with pytest.raises(RuntimeError, match="fault in kaiten"):
            fail(failing)
    assert fail(3) is None


def test_numbers_that_numpy_computed_cannot_enter_a_plan(kernels):
    with pytest.raises(AssertionError, match="never update"):
        planned(lambda x: reverse(x.copy(), 1))(np.arange(3))


def test_python_threads_share_the_team(kernels):
    def work(seed):
        x = np.arange(500) * seed
        return all(np.array_equal(reverse(x, 20), x + 20) for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_a_plan_runs_whole_or_not_at_all_wherever_an_interrupt_lands(kernels):
    count(x := np.zeros(300, int), 7, 10**9)
    for _ in at_every_step(lambda: count(x, 7, 10**9), planning, listing, team):
        assert len(set(x)) == 1
        assert x[0] % 7 == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_go_to_sleep_and_wake_again(kernels):
    def states():
        paths = [f"/proc/self/task/{worker.native_id}/stat" for worker in team._team.workers]
        return {Path(path).read_text().rpartition(")")[2].split()[0] for path in paths}

    for _ in range(2):
        np.testing.assert_array_equal(reverse(np.arange(9), 2), np.arange(9) + 2)
        deadline = time.monotonic() + 60
        while states() != {"S"} and time.monotonic() < deadline:
            time.sleep(0.01)
        assert states() == {"S"}


def test_kernels_still_run_while_python_shuts_down():
    code = """
        import atexit, numpy as np
        atexit.register(lambda: print(product()))
        import kaiten as kt
        kt.set_num_threads(2)
        def product():
            return (kt.array(np.ones((300, 300))) @ np.ones((300, 300))).sum().item()
        print(product())
    """
    assert run_python(code).split() == ["27000000.0"] * 2
