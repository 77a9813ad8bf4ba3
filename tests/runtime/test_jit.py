import os
import sys

import pytest
from numba.core.codegen import get_host_cpu_features

from kaiten.runtime import vectors
from tests.helpers import ROOT, run_python

HAS_AVX2 = "+avx2" in get_host_cpu_features()

POOL = """
    import contextlib, io, numpy as np, kaiten.functions as F
    with contextlib.redirect_stderr(io.StringIO()) as messages:
        print(F.relu(np.ones(100_000)).sum(), messages.getvalue().count("compiling"))
"""


@pytest.mark.slow
def test_kernels_are_cached_and_a_damaged_cache_only_costs_a_compile(tmp_path):
    def compiles():
        total, count = run_python(POOL, NUMBA_CACHE_DIR=str(tmp_path)).split()
        assert total == "100000.0"
        return int(count)

    assert [compiles(), compiles()] == [1, 0]
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert [compiles(), compiles()] == [1, 0]


@pytest.mark.slow
def test_kernels_run_where_no_folder_is_writable():
    # Permissions do not bind root, so make the attempt to write fail as it would on a read-only disk.
    read_only = """
    import os
    def refuse(*args, **kwargs):
        raise PermissionError("read-only file system")
    os.makedirs = refuse
    """
    assert run_python(read_only + POOL).split() == ["100000.0", "1"]


@pytest.mark.parametrize("module", ["runtime.vectors", "runtime.tile", "runtime.special", "compiler.loop"])
@pytest.mark.slow
def test_numba_is_imported_where_ctrl_c_cannot_land(module):
    code = f"""
        import sys, threading
        class Watch:
            def find_spec(self, name, *_):
                if name in ("numba", "llvmlite", "numpy.ma"):
                    print(threading.get_ident() == threading.main_thread().ident)
        sys.meta_path.insert(0, Watch())
        import kaiten.{module}, numpy.ma
    """
    assert set(run_python(code).split()) == {"False"}


@pytest.mark.skipif(sys.platform == "win32", reason="has no interval timer")
def test_ctrl_c_during_the_first_import_and_compile_does_no_harm(tmp_path):
    code = """
        import faulthandler, signal, sys, numpy as np, kaiten.functions as F
        faulthandler.dump_traceback_later(300, exit=True)
        def press(*_):
            raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, press)
        sys.unraisablehook = lambda _: None
        x, y, presses = np.ones(100_000), None, 0
        while y is None:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.01 * 1.1**presses)
                y = F.relu(x)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                presses += 1
        print(presses > 0, y.sum(), F.relu(x.astype("f")).sum())
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["True", "100000.0", "100000.0"]


def test_a_kernel_compiles_after_an_interrupted_import_has_kept_its_lock():
    code = """
        import _imp, faulthandler, numpy as np, kaiten.functions as F
        faulthandler.dump_traceback_later(300, exit=True)
        _imp.acquire_lock()
        print(F.relu(np.ones(100_000)).sum())
    """
    assert run_python(code).strip() == "100000.0"


def test_a_kernel_compiles_after_an_interrupted_call_of_llvm_has_kept_its_lock():
    code = """
        import faulthandler, numpy as np, kaiten.functions as F
        from kaiten.runtime import jit
        from llvmlite.binding import ffi
        faulthandler.dump_traceback_later(300, exit=True)
        ffi.lib._lock.__enter__()
        print(F.relu(np.ones(100_000)).sum())
    """
    assert run_python(code).strip() == "100000.0"


def test_apple_silicon_has_32_vector_registers(monkeypatch):
    monkeypatch.setattr(vectors.numba.config, "CPU_FEATURES", "")
    monkeypatch.setattr(vectors.binding, "get_process_triple", lambda: "arm64-apple-darwin24.3.0")
    assert vectors._vector_unit() == (16, 32)


def test_textbook_work_imports_nothing_heavy():
    code = """
        import sys, numpy as np, kaiten as kt, kaiten.functions as F
        x = kt.array(np.ones((1, 1, 6, 6)), requires_grad=True)
        F.max_pool2d(F.relu(F.conv2d(x * x, np.ones((2, 1, 3, 3)))), 2).sum().backward()
        print([name for name in ("numba", "matplotlib", "scipy", "pooch", "tqdm", "safetensors") if name in
        sys.modules])
    """
    assert run_python(code).strip() == "[]"


@pytest.mark.skipif(
    not os.environ.get("KAITEN_TEST_TARGETS"), reason="set KAITEN_TEST_TARGETS=1; it compiles for minutes"
)
@pytest.mark.parametrize(
    "cpu", ["generic", pytest.param("haswell", marks=pytest.mark.skipif(not HAS_AVX2, reason="needs AVX2"))]
)
def test_kernels_on_other_vector_widths_with_bounds_checked(cpu):
    """Every kernel's comparison with its reference again, for 128-bit and 256-bit vectors."""
    target = dict(NUMBA_CPU_NAME=cpu) | (dict(NUMBA_CPU_FEATURES="+avx,+avx2,+fma") if cpu == "haswell" else {})
    files = [f"tests/functions/test_{name}.py" for name in ("convolution", "pooling", "fused_kernels")]
    arguments = [*files, "tests/runtime/test_gemm.py", "tests/optimizers", "tests/compiler/test_compile.py"]
    arguments += ["-q", "-x", "-p", "no:cacheprovider", "-k"]
    arguments.append(
        "(kernels or gemm or blocks or updates_and) and not (pytorch or float64 or third_order or error_b)"
    )
    code = f"import pytest; raise SystemExit(pytest.main({arguments}))"
    assert " passed" in run_python(code, ROOT, NUMBA_BOUNDSCHECK="1", **target)
