"""However a loop ends, it does not hang and no worker is left."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import traceback

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten.data import DataLoader, TensorDataset, get_worker_info, workers
from tests.helpers import ROOT, close, normal, run_python, tracked

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and sends signals")


@pytest.fixture(autouse=True)
def _no_worker_is_left(monkeypatch):
    monkeypatch.setattr(workers, "SECONDS_TO_FINISH", 0.3)
    yield
    assert [child for child in multiprocessing.active_children() if child.name == "kaiten-loader"] == []


class Calling:
    """Each sample is `function(index)`."""

    def __init__(self, function, length=20):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, i):
        return self.function(i)


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (lambda: ValueError("bad row"), ValueError),
        (lambda: KeyError("bad row"), KeyError),
        (lambda: FileNotFoundError(2, "bad row", "file"), FileNotFoundError),
        (lambda: Unpicklable("bad", "row"), (Unpicklable, RuntimeError)),
        (lambda: StopIteration("bad row"), (StopIteration, RuntimeError)),
    ],
)
def test_an_error_arrives_in_its_turn_with_its_traceback_and_index(error, kind, count):
    def faulty_reader(i):
        if i == 13:
            raise error()
        return i

    seen = []
    with pytest.raises(kind) as caught:
        for batch in DataLoader(Calling(faulty_reader), 4, num_workers=count):
            seen += batch.tolist()
    text = "".join(traceback.format_exception(caught.value))
    assert seen == list(range(12))
    assert all(words in text for words in ("bad row", "while loading sample 13", "in faulty_reader"))


@pytest.mark.parametrize(
    ("fate", "message"),
    [
        (lambda: os._exit(3), "exited with code 3"),
        (sys.exit, "exited with code 0"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "died of signal 9 .* lack of memory"),
        (lambda: time.sleep(600), "timed out after 0.1 s"),
    ],
)
def test_a_worker_that_dies_or_sticks(fate, message):
    dataset = Calling(lambda i: i or fate())
    with pytest.raises(RuntimeError, match=rf"{message}.* batch 0 \(samples \[0, 1\]\)"):
        list(DataLoader(dataset, 2, num_workers=2, timeout=0.1 * ("timed" in message)))


def test_a_worker_that_is_killed_in_the_middle_of_an_answer():
    batches = iter(DataLoader(Calling(lambda i: np.full(1 << 20, os.getpid())), num_workers=1))
    pid = next(batches)[0, 0]
    time.sleep(0.1)
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(RuntimeError, match="died of signal 9"):
        list(batches)


def test_requests_and_answers_that_are_larger_than_a_pipe():
    large = [bytes([i]) * (1 << 21) for i in range(5)]
    assert list(DataLoader(Calling(lambda index: index), None, sampler=large, num_workers=2)) == large


def test_loops_that_are_left_nested_or_fail():
    loader = DataLoader(range(6), 2, num_workers=2)
    for _ in loader:
        assert len(list(loader)) == 3
        break
    with pytest.raises(ZeroDivisionError):
        for _ in loader:
            _ = 1 / 0
    next(iter(DataLoader(Calling(lambda i: i and time.sleep(600)), num_workers=2)))


def test_persistent_workers_start_once_and_go_with_their_loader():
    starts = []

    def sample(i):
        info = get_worker_info()
        return os.getpid(), info.id, info.num_workers, len(info.dataset), *starts

    loader = DataLoader(Calling(sample, 2), None, num_workers=2, worker_init_fn=starts.append, persistent_workers=True)
    first = list(loader)
    assert list(loader) == first and [each[1:] for each in first] == [(0, 2, 2, 0), (1, 2, 2, 1)]
    assert get_worker_info() is None


def test_what_cannot_leave_a_worker():
    with pytest.raises(TypeError, match="no gradient can flow back into a worker"):
        list(DataLoader(TensorDataset(tracked([1, 2])), num_workers=1))
    with pytest.raises(TypeError, match="cannot pickle"):
        list(DataLoader(range(2), collate_fn=lambda _: threading.Lock(), num_workers=1))
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(range(2), worker_init_fn=lambda i: 1 / i, num_workers=2))


def test_workers_run_kernels_beside_the_programs_threads(kernels):
    x = normal(6, 50, dtype=np.float32)
    close(F.relu(x), np.maximum(x, 0))  # which starts the threads
    for i, y in enumerate(DataLoader(Calling(lambda i: F.relu(x * i), 4), None, num_workers=2)):
        close(y, F.relu(x) * i, 1e-6)


def test_spawned_workers_give_the_same_batches():
    def run(**options):
        kt.seed(0)
        return np.concatenate([x for (x,) in DataLoader(TensorDataset(np.arange(9)), 2, True, **options)])

    close(run(num_workers=1, multiprocessing_context="spawn"), run())
    with pytest.raises(Exception, match="can be pickled and imported"):
        run(num_workers=1, multiprocessing_context="spawn", collate_fn=lambda batch: batch)


def test_without_workers_there_are_no_threads_or_processes():
    code = """
        import _thread, os, sys, threading
        sys.modules["multiprocessing"] = os.fork = threading.Thread.start = _thread.start_new_thread = None
        import kaiten as kt
        print(sum(kt.data.DataLoader(range(4), 2, shuffle=True)).sum())
    """
    assert run_python(code).split() == ["6"]


SCRIPT = """
    import os, sys, time
    import kaiten as kt

    class Slow:  # and there is no main guard
        def __len__(self):
            return 100
        def __getitem__(self, i):
            time.sleep(0 if i < 2 else 600)
            return os.getpid()

    batches = iter(kt.data.DataLoader(Slow(), None, num_workers=2))
    print(next(batches), next(batches), flush=True)
    if sys.argv[1] != "exit":
        next(batches)
"""


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill", "exit"])
def test_the_workers_end_with_the_program(ending, tmp_path):
    (tmp_path / "script.py").write_text(textwrap.dedent(SCRIPT), "utf-8")
    command, environment = [sys.executable, tmp_path / "script.py", ending], os.environ | {"PYTHONPATH": str(ROOT)}
    options = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)
    with subprocess.Popen(command, env=environment, **options) as program:
        try:
            assert len(set(program.stdout.readline().split())) == 2
            if ending == "Ctrl-C":
                os.killpg(program.pid, signal.SIGINT)
            elif ending == "kill":
                program.kill()
            errors = program.communicate(timeout=120)[1]  # which waits for the workers too, since they share the pipes
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)
            raise
    assert errors.count("Traceback") == errors.count("KeyboardInterrupt") == (ending == "Ctrl-C")
