import math
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from kaiten.runtime import cores, threads
from tests.helpers import normal, run_python


def test_ranges_cover_everything_in_order(kernels):
    assert threads.edges(10, 1e9) == [0, 3, 7, 10]
    assert threads.edges(1000, 1e9) == [0, 336, 672, 1000]
    assert threads.edges(2, 1e9) == [0, 1, 2]


def test_the_thread_count_is_checked_and_follows_the_environment():
    with pytest.raises(ValueError, match="at least 1"):
        kt.set_num_threads(0)
    code = """
        import threading, numpy as np, kaiten as kt
        kt.array(np.ones((400, 400))) @ np.ones((400, 400))
        print(kt.get_num_threads(), threading.active_count())
    """
    assert run_python(code, OMP_NUM_THREADS="1").split() == ["1", "1"]


V1 = "sys/fs/cgroup/cpu/"
V2 = "sys/fs/cgroup/"


@pytest.mark.parametrize(
    "groups, files, expected",
    [
        ("0::/", {V2 + "cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {V2 + "cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b", {V2 + "a/cpu.max": "200000 100000", V2 + "a/b/cpu.max": "400000 100000"}, 2),
        ("3:cpu,cpuacct:/docker/a", {V1 + "cpu.cfs_quota_us": "50000", V1 + "cpu.cfs_period_us": "100000"}, 0.5),
        ("3:cpu:/a", {V1 + "a/cpu.cfs_quota_us": "-1", V1 + "a/cpu.cfs_period_us": "100000"}, math.inf),
        ("3:cpuset:/a", {V1 + "a/cpu.cfs_quota_us": "1", V1 + "a/cpu.cfs_period_us": "1"}, math.inf),
        ("nonsense", {V2 + "cpu.max": ""}, math.inf),
    ],
)
def test_the_cpu_quota_is_read(tmp_path, groups, files, expected):
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.quota(tmp_path) == expected


@pytest.mark.parametrize("quota, expected", [(0.5, 1), (2.5, 3), (20, 8), (math.inf, 8)])
def test_the_default_thread_count_keeps_within_the_quota(monkeypatch, quota, expected):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(cores, "allowed", lambda: set(range(8)))
    monkeypatch.setattr(cores, "quota", lambda: quota)
    assert cores.default_threads() == expected


def test_another_thread_can_limit_blas_after_the_cores_are_shared():
    code = """
        import concurrent.futures, threadpoolctl, kaiten as kt
        from kaiten.runtime import threads
        def counts():
            return {library["num_threads"] for library in threadpoolctl.threadpool_info()}
        def limited():
            with threadpoolctl.threadpool_limits(2):
                return counts()
        threads.share_cores(lambda mine: [mine] * len(mine))
        elsewhere = concurrent.futures.ThreadPoolExecutor().submit(limited).result()
        print(kt.get_num_threads(), counts() <= {1}, elsewhere <= {2})
    """
    assert run_python(code).split() == ["1", "True", "True"]


def test_python_threads_train_as_they_would_alone():
    def train(model):
        x, optimizer = normal(16, 3, 20, 20, dtype=np.float32), optimizers.Adam(model.parameters())
        for _ in range(10):
            optimizer.zero_grad()
            F.cross_entropy(model(x), np.arange(16)).backward()
            optimizer.step()
        return model.state_dict()

    def models():
        kt.seed(0)
        return [
            nn.Sequential(nn.Conv2d(3, 20, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1620, 16))
            for _ in range(4)
        ]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(train, models()))
    np.testing.assert_equal(together, [train(model) for model in models()])


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_computes_the_same():
    code = """
        import os, numpy as np, kaiten as kt, kaiten.functions as F
        kt.set_num_threads(2)
        x, w = np.random.rand(8, 16, 32, 32).astype("f"), np.random.rand(16, 16, 3, 3).astype("f")
        def run():
            return F.max_pool2d(F.conv2d(x, w), 2).data
        expected = run()
        if not (child := os.fork()):
            os._exit(int(not np.array_equal(run(), expected)))
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(code).strip() == "0"
