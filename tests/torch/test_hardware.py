"""The lines that ask for accelerators and processes run as they do under PyTorch on a CPU."""

import importlib

import pytest

import kaiten as kt
import kaiten.torch as torch
from tests.torch.both import same
from tests.torch.test_tensor import python


def test_the_usual_device_lines():
    same("""
        cuda, backends = torch.cuda, torch.backends
        cuda.manual_seed_all(0); cuda.manual_seed(0); cuda.empty_cache()
        with backends.cudnn.flags(enabled=False), torch.device('cpu'):
            torch.set_default_device(None)
        (cuda.is_available(), cuda.device_count(), cuda.memory_allocated(), cuda.get_rng_state_all(), \
            torch.version.cuda,
         backends.mps.is_available(), backends.cudnn.benchmark, backends.cudnn.version(), \
             backends.cuda.matmul.allow_tf32,
         torch.accelerator.is_available(), torch.accelerator.current_accelerator(), torch.xpu.is_available(),
         torch.distributed.is_initialized(), torch.is_autocast_enabled(), torch.device('cuda', 1), \
             torch.cpu.is_available())
    """)


@pytest.mark.parametrize(
    ("autocast", "scaler"),
    [
        ("torch.autocast('cuda', torch.bfloat16)", "torch.amp.GradScaler('cuda')"),
        ("torch.cuda.amp.autocast()", "torch.cuda.amp.GradScaler(enabled=True)"),
        ("torch.amp.autocast('cpu', enabled=False)", "torch.GradScaler('cpu', enabled=False)"),
    ],
)
def test_mixed_precision_is_off(autocast, scaler):
    same(f"""
        w, s, optimizer = g(2, 2), {scaler}, type('Optimizer', (), dict(step=lambda self: 'stepped'))()
        with {autocast}:
            y = w @ w
        s.scale(y).backward(r(2, 2)); s.unscale_(optimizer); s.update(); s.load_state_dict({{}})
        y, w.grad, s.step(optimizer), s.get_scale(), s.is_enabled(), s.state_dict()
    """)


@pytest.mark.parametrize(
    "line",
    """
    torch.ones(1).cuda(); torch.ones(1).to("mps"); torch.cuda.FloatTensor([1]); torch.cuda.current_device()
    torch.autocast("cpu"); torch.GradScaler("cpu"); torch.distributed.init_process_group(); torch.ones(1).bfloat16()
    """.strip()
    .replace("\n", ";")
    .split(";"),
)
def test_what_would_change_results_is_refused(line):
    with pytest.raises(RuntimeError, match=r"kaiten\.torch"):
        eval(line.strip())


def test_settings_can_be_read_back():
    same("""
        torch.use_deterministic_algorithms(True, warn_only=True); torch.set_float32_matmul_precision('high')
        seen = torch.are_deterministic_algorithms_enabled(), torch.get_float32_matmul_precision()
        torch.use_deterministic_algorithms(False); torch.set_float32_matmul_precision('highest')
        seen
    """)
    torch.set_num_interop_threads(2)
    assert torch.get_num_interop_threads() == 2
    assert not torch.set_flush_denormal(True)  # PyTorch's answer where that cannot be done
    before = torch.get_num_threads()
    torch.set_num_threads(before + 1)
    assert kt.get_num_threads() == before + 1
    torch.set_num_threads(before)


def test_the_version_compares_by_its_numbers():
    same("v = torch.__version__; v >= '2.2', v > (1, 9), v < '2.100.0', v <= '2.0.1', v.split('.')[0]")


def test_paths_with_no_file():
    assert importlib.import_module("kaiten.torch.cuda.amp") is torch.cuda.amp
    with pytest.raises(AttributeError, match=r"kaiten\.torch\.cuda has no 'graph'"):
        _ = torch.cuda.graph


SCRIPT = """
import torch, torch.multiprocessing as mp, torch.backends.cudnn as cudnn
from torch.cuda.amp import GradScaler

def work(rank, shared, own):
    assert torch.__name__ == "kaiten.torch" and shared.requires_grad and isinstance(shared, torch.nn.Parameter)
    shared.data[rank] = own[rank] = rank + 1

if __name__ == "__main__":
    shared, own = torch.nn.Parameter(torch.zeros(2)).share_memory_(), torch.zeros(2)
    mp.spawn(work, (shared, own), nprocs=2)
    print(shared.tolist(), own.tolist(), shared.is_shared(), own.is_shared(), mp.cpu_count() > 0)
"""


def test_spawned_processes_get_the_mirror_and_shared_memory(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    done = python("-m", "kaiten.torch", tmp_path / "train.py")
    assert done.stdout == "[1.0, 2.0] [0.0, 0.0] True False True\n", done.stderr
