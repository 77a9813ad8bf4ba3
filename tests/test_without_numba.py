"""Each feature gives on the NumPy references what it gives on the kernels, in a process that can start no other."""

import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import ROOT

NO_THREADS = """
import _thread, os, sys, threading

def refuse(*_):
    raise RuntimeError("can't start new thread")

_thread.start_new_thread = threading.Thread.start = os.fork = refuse
"""
ABSENCES = {
    "is not installed": "sys.modules['numba'] = None",
    "is disabled": "os.environ['NUMBA_DISABLE_JIT'] = '1'",
    "cannot be imported (needs an older NumPy)": "sys.path.insert(0, 'broken')",
}


def features(folder):
    """All are large enough for the kernels."""
    import numpy as np

    import kaiten as kt
    import kaiten.functions as F
    import kaiten.torch as torch
    from kaiten import nn
    from kaiten.formats import kmodel

    kt.seed(0)
    x, labels = kt.random.random((16, 3, 16, 16), np.float32).data, np.arange(16) % 4
    exact = [F.pooling_sequence(3000, 1900, pseudo_random) for pseudo_random in (False, True)]
    exact += [F.fractional_max_pool2d(x, 1.4, overlapping=True).data, F.stochastic_pool2d(x, 2).data]
    exact += kmodel.load(folder / "model.kmodel").run(np.uint8(255 * x[0]))

    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.GELU(), nn.Flatten(), nn.Linear(16 * 196, 4))
    optimizer = kt.optimizers.SGD(model.parameters(), lr=0.001, momentum=0.9)

    @kt.compile
    def step(x, labels):
        optimizer.zero_grad()
        (loss := F.cross_entropy(model(x), labels)).backward()
        optimizer.step()
        return loss

    near = [step(x, labels).item() for _ in range(4)]
    chain = kt.compile(lambda y: np.tanh(np.sin(y) * y + 1).sum())
    near += [kt.grad(chain)(np.full(3, value)) for value in (0.5, 1.0, 2.0)]
    lstm = torch.nn.LSTM(48, 32)
    states = lstm(torch.from_numpy(x).view(16, 16, 48))[0]
    states.square().mean().backward()
    return exact, [*near, states.detach().numpy(), lstm.weight_hh_l0.grad.numpy()]


def run(code, folder):
    command = sys.executable, "-W", "error", "-c", NO_THREADS + code
    environment = os.environ | dict(PYTHONPATH=str(ROOT), OMP_NUM_THREADS="1")
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result


@pytest.mark.parametrize("why", ABSENCES)
def test_the_results_are_the_same_and_one_line_says_why(why, tmp_path):
    from kaiten import formats, nn

    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/numba.py").write_text("raise ImportError('needs an older NumPy')", "utf-8")
    model = nn.Sequential(nn.Conv2d(3, 40, 3, padding=1), nn.LeakyReLU(0.1))
    formats.kmodel.export(model, tmp_path / "model.kmodel", np.random.default_rng(0).random((4, 3, 16, 16)))
    show = "import pathlib, pickle; sys.stdout.buffer.write(pickle.dumps(features(pathlib.Path())))"
    result = run("\n".join([ABSENCES[why], inspect.getsource(features), show]), tmp_path)
    assert result.stderr.decode().strip() == f"kaiten: Numba {why}, so everything runs on plain NumPy, more slowly"
    (exact, near), expected = pickle.loads(result.stdout), features(tmp_path)
    np.testing.assert_equal(exact, expected[0])
    for got, wanted in zip(near, expected[1], strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_the_demo(tmp_path):
    result = run(f"{ABSENCES['is not installed']}\nfrom kaiten.cli import main; main(['demo'])", tmp_path)
    assert any(tmp_path.glob("*.png")) and b"Numba is not installed" in result.stderr
    assert float(result.stdout.split()[-1]) >= 0.97
