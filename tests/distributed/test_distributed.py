"""These start real ranks, on this host."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kaiten as kt
from kaiten import nn, optimizers
from tests.distributed import programs
from tests.helpers import ROOT, close, run_python

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")


def launch(folder, ranks, *arguments, succeeds=True):
    if MPIEXEC is None or importlib.util.find_spec("mpi4py") is None:
        pytest.skip("needs mpi4py and mpiexec")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPIEXEC_TIMEOUT": "200"}
    # Open MPI otherwise refuses to start more ranks than there are cores.
    environment |= {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=240)
    assert "timed out" not in result.stdout.lower() + result.stderr.lower()
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result.stdout + result.stderr


def run(folder, ranks, *names, succeeds=True):
    """Returns what was printed, and a function that gives every rank's result of a program."""
    printed = launch(folder, ranks, "-m", programs.__name__, *names, succeeds=succeeds)
    return printed, lambda name: [kt.load(folder / f"{name}.{rank}") for rank in range(ranks)]


@pytest.fixture(scope="module", params=[2, 3])
def job(request, tmp_path_factory):
    names = *programs.SAME_AS_ALONE, "facts", "straight", "interrupted", "mistakes"
    return run(tmp_path_factory.mktemp("job"), request.param, *names)


@pytest.mark.parametrize("name", programs.SAME_AS_ALONE)
def test_the_ranks_agree_with_each_other_and_with_one_process(job, name):
    (first, *others), expected = job[1](name), programs.SAME_AS_ALONE[name]()
    np.testing.assert_equal(others, [first] * len(others))
    assert list(first) == list(expected)
    for key, value in expected.items():
        assert np.isfinite(value).all()
        close(first[key], value, 1e-5)


def test_the_parts_are_even_and_make_up_the_batches_of_one_process(job):
    facts = job[1]("facts")
    for i, (whole,) in enumerate(kt.data.Batches(np.arange(15), batch_size=7, shuffle=True)):
        parts = [each["parts"][i] for each in facts]
        np.testing.assert_equal(np.concatenate(parts), whole)
        assert np.ptp([len(part) for part in parts]) <= 1
    assert [np.concatenate(each["whole"]).tolist() for each in facts] == [list(range(15))] * len(facts)


def test_dropout_differs_while_buffers_and_frozen_layers_agree(job):
    facts = job[1]("facts")
    for masks in zip(*(each["masks"] for each in facts)):
        assert len({mask.tobytes() for mask in masks}) == len(facts)
    np.testing.assert_equal([each["model"] for each in facts], [facts[0]["model"]] * len(facts))
    assert facts[0]["model"]["3.running_mean"].all()


def test_the_cores_are_shared_and_one_rank_prints(job):
    threads = [each["threads"] for each in job[1]("facts")]
    assert sum(threads) <= max(len(threads), os.cpu_count())
    assert job[0].count(" 0%|") == 1


def test_ctrl_c_on_one_rank_stops_all_after_the_same_step(job):
    first, *others = job[1]("interrupted")
    assert (first["interrupted"], len(first["history"]["loss"]), first["calls"]) == (True, 2, 13)
    np.testing.assert_equal(others, [first] * len(others))


@pytest.mark.slow
def test_a_killed_run_resumes_with_the_same_bits_or_on_other_ranks(tmp_path, monkeypatch):
    run(tmp_path, 2, "straight", "killed", succeeds=False)
    assert len(kt.load(tmp_path / "run")["history"]["loss"]) == 2
    shutil.copy(tmp_path / "run", tmp_path / "copy")
    _, results = run(tmp_path, 2, "resumed")
    np.testing.assert_equal(results("resumed"), [each | {"calls": 10} for each in results("straight")])

    monkeypatch.chdir(tmp_path)
    alone = programs.resumable("copy", epochs=3)
    assert (alone["calls"], alone["history"]["loss"][:2]) == (5, results("straight")[0]["history"]["loss"][:2])
    (tmp_path / "run").unlink()
    alone = programs.resumable("run", epochs=1)
    for each in run(tmp_path, 2, "resumed")[1]("resumed"):
        assert (each["calls"], each["history"]["loss"][:1]) == (15, alone["history"]["loss"])


@pytest.mark.parametrize(
    ("name", "message"),
    [("raising", "ZeroDivisionError"), ("raising_early", "ZeroDivisionError"), ("exiting", "1 is leaving")],
)
def test_one_rank_ends_them_all(tmp_path, name, message):
    assert message in run(tmp_path, 2, name, succeeds=False)[0]


def test_under_mpiexec_a_missing_mpi4py_is_an_error(tmp_path):
    code = "import sys; sys.modules['mpi4py'] = None; import kaiten; kaiten.distributed.rank()"
    assert 'pip install ".[mpi]"' in launch(tmp_path, 2, "-c", code, succeeds=False)


def test_a_launcher_that_mpi_does_not_see_is_named():
    pytest.importorskip("mpi4py")
    code = """
        import os, pytest, kaiten
        os.environ["SLURM_STEP_NUM_TASKS"] = "4"
        print(pytest.raises(RuntimeError, kaiten.distributed.rank).value)
    """
    assert "unset SLURM_STEP_NUM_TASKS" in run_python(code)


def test_the_example(tmp_path):
    printed = launch(tmp_path, 2, ROOT / "examples/data_parallel.py", "--epochs", 4)
    assert printed.count("test accuracy on 2 ranks: 0.9") == 1


def test_alone_or_unused_it_needs_no_mpi():
    code = """
        import os, sys
        import kaiten as kt
        assert "mpi4py" not in sys.modules
        sys.modules["mpi4py"] = None
        os.environ["PMI_SIZE"] = "2"
        print(*next(iter(kt.data.Batches([1, 2], batch_size=2))))
        del os.environ["PMI_SIZE"]
        kt.distributed.DataParallel(kt.optimizers.SGD([kt.nn.Parameter(1.0)])).step()
        print(kt.distributed.rank(), kt.distributed.size())
    """
    assert run_python(code).splitlines() == ["[1 2]", "0 1"]


def test_refusals():
    model = nn.Linear(2, 2)
    optimizer = kt.distributed.DataParallel(optimizers.SGD(model.parameters()))
    for wrong in (model, optimizer):
        with pytest.raises(TypeError, match="wraps an optimizer"):
            kt.distributed.DataParallel(wrong)
    with pytest.raises(TypeError, match="LBFGS chooses its steps by the loss"):
        kt.distributed.DataParallel(optimizers.LBFGS(model.parameters()))
    with pytest.raises(ValueError, match="weight must be"):
        optimizer.average_gradients(-1)
